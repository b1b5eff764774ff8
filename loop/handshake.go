package loop

import (
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/reactor"
)

// handshakes bounds TLS handshakes twice over. Many may wait for their clients,
// which costs only memory, but few may compute at once, so that a flood of
// them leaves the cores to the loops.
type handshakes struct {
	waiting   atomic.Int32
	computing chan struct{}
}

const (
	maxHandshakes    = 4096
	handshakeTimeout = 10 * time.Second
)

func newHandshakes() *handshakes { return &handshakes{computing: make(chan struct{}, slowWorkers())} }

func (b *Broker) admitTLS(l *listener, c net.Conn) {
	h := b.gate.handshakes
	fail := func(word limits.Word, cause error) {
		_ = c.Close()
		b.leaveSeat()
		if !errors.Is(cause, io.EOF) && b.stopping.Err() == nil { // a port check is no news
			b.journal.refused(c.RemoteAddr(), word.Errorf("%q", cause))
		}
	}
	if h.waiting.Add(1) > maxHandshakes {
		h.waiting.Add(-1)
		fail(limits.ConnectionsFull, errors.New("too many TLS handshakes are under way"))
		return
	}
	b.workers.Go(func() {
		defer h.waiting.Add(-1)
		ctx, cancel := context.WithTimeout(b.stopping, min(handshakeTimeout, b.settings.Load().Timeout))
		defer cancel()
		secured, err := reactor.Handshake(ctx, c, b.tls.Load(), h.computing)
		if err != nil {
			fail(reasonTLS, err)
			return
		}
		b.enroll(c, func(r *reactor.Reactor, d *dispatch.Dispatcher) error {
			return r.EnrollTLS(secured, func(s *reactor.TLSSocket) reactor.Peer { return d.Open(s, l.web) })
		})
	})
}

// reasonTLS is logged for a failed handshake, which leaves no way to send an ERROR.
const reasonTLS = "tls"
