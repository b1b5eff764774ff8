package loop

import (
	"net"
	"strings"

	"xtomp/limits"
	"xtomp/loop/internal/reactor"
)

// Dial connects to the broker from within its process, through no listener.
// The connection is a client like any other: it starts with CONNECT, and
// credentials, rules and limits apply.
func (b *Broker) Dial() (net.Conn, error) { return b.dial(&arrival{}, "") }

// DialFor is [Broker.Dial] on behalf of a client that reached the program by
// other means, such as HTTP. Its address is the one that is logged, listed and
// limited. If set_real_ip_from names it, the lines of X-Forwarded-For are
// believed. With web set, it is a web client. A refusal is a [*limits.Error].
func (b *Broker) DialFor(remote net.Addr, forwardedFor []string, web bool) (net.Conn, error) {
	return b.dial(&arrival{remote: remote, relayed: remote != nil, web: web}, strings.Join(forwardedFor, ","))
}

func (b *Broker) dial(a *arrival, forwardedFor string) (net.Conn, error) {
	if err := b.hold(); err != nil {
		return nil, err
	}
	defer b.running.RUnlock()
	near, far, err := reactor.Pipe()
	if err != nil {
		return nil, err
	}
	if a.Conn = far; a.remote == nil {
		a.remote = &net.UnixAddr{Name: "@", Net: "unix"}
	}
	peer := a.remote // X-Forwarded-For may replace it
	why := b.seatDialed(a, forwardedFor)
	if why != nil {
		b.sleep(secondChance)
		a.remote = peer
		why = b.seatDialed(a, forwardedFor)
	}
	if why != nil {
		_, _ = near.Close(), far.Close()
		b.journal.refused(a.remote, why)
		return nil, why
	}
	b.admit(a)
	return near, nil
}

func (b *Broker) seatDialed(a *arrival, forwardedFor string) *limits.Error {
	why := b.takeSeat(a)
	if why != nil || !a.relayed {
		return why
	}
	if why = a.origin.Forward(forwardedFor); why != nil {
		a.remote = a.origin.Addr()
		b.leaveSeat(a)
	}
	return why
}
