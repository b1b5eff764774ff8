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
	fail := func(why *limits.Error) {
		_ = c.Close()
		b.leaveSeat()
		if why != nil && b.stopping.Err() == nil {
			b.journal.refused(c.RemoteAddr(), why)
		}
	}
	if h.waiting.Add(1) > maxHandshakes {
		h.waiting.Add(-1)
		fail(limits.ConnectionsFull.Errorf("%d TLS handshakes are under way already", maxHandshakes))
		return
	}
	b.workers.Go(func() {
		defer h.waiting.Add(-1)
		patience := min(handshakeTimeout, b.settings.Load().Timeout)
		ctx, cancel := context.WithTimeout(b.stopping, patience)
		defer cancel()
		secured, err := reactor.Handshake(ctx, c, b.tls.Load(), h.computing)
		if err != nil {
			fail(explainHandshake(err, patience))
			return
		}
		b.enroll(c, func(r *reactor.Reactor, d *dispatch.Dispatcher) error {
			return r.EnrollTLS(secured, func(s *reactor.TLSSocket) reactor.Peer { return d.Open(s, l.web) })
		})
	})
}

// explainHandshake returns what to log about a failure, or nil for a port check.
func explainHandshake(err error, patience time.Duration) *limits.Error {
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return limits.Timeout.Errorf("the TLS handshake was not completed within %v", patience)
	default:
		// The text can list all the versions or ciphers that the client offered.
		return limits.Word(reasonTLS).Errorf("%.200q", err)
	}
}

// reasonTLS is logged for a failed handshake, which leaves no way to send an ERROR.
const reasonTLS = "tls"
