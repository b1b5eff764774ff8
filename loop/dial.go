package loop

import (
	"net"

	"xtomp/loop/internal/reactor"
)

// Dial connects to the broker from within its process, through no listener.
// The connection is a client like any other: it starts with CONNECT, and
// credentials, rules and limits apply.
func (b *Broker) Dial() (net.Conn, error) {
	if err := b.hold(); err != nil {
		return nil, err
	}
	defer b.running.RUnlock()
	if why := b.takeSeat(); why != nil {
		b.journal.refused(nil, why)
		return nil, why
	}
	near, far, err := reactor.Pipe()
	if err != nil {
		b.leaveSeat()
		return nil, err
	}
	b.admit(new(listener), far)
	return near, nil
}
