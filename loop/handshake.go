package loop

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"xtomp/internal/reason"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/reactor"
	"xtomp/loop/internal/realip"
)

// handshakes bounds TLS handshakes and PROXY headers twice over. Many may wait for their clients,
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

func (b *Broker) admitTLS(a *arrival) {
	b.shakeHands(a, "TLS handshake", reason.TLS, func(ctx context.Context) error {
		secured, err := reactor.Handshake(ctx, a.Conn, b.tls.Load(), b.gate.handshakes.computing)
		if err != nil {
			return err
		}
		b.enroll(a, func(r *reactor.Reactor, d *dispatch.Dispatcher) error {
			return r.EnrollTLS(secured, func(s *reactor.TLSSocket) reactor.Peer { return b.open(d, s, a) })
		})
		return nil
	})
}

// admitProxied reads the PROXY header, and has the connection arrive again from
// the address that it names.
func (b *Broker) admitProxied(a *arrival) {
	if _, overTCP := a.remote.(*net.TCPAddr); overTCP && !b.gate.addresses.Trusts(a.remote) {
		b.dismiss(a, limits.Word(reason.Proxy).Errorf("this listener has proxy_protocol, and set_real_ip_from does not name this address"))
		return
	}
	b.shakeHands(a, "PROXY header", reason.Proxy, func(ctx context.Context) error {
		stop := context.AfterFunc(ctx, func() { _ = a.Close() })
		client, err := realip.ReadProxyHeader(a.Conn)
		if !stop() {
			return ctx.Err()
		} else if err != nil {
			return err
		}
		b.leaveSeat(a)
		a.remote, a.proxied, a.relayed = cmp.Or(client, a.remote), false, true
		b.arrive(a)
		return nil
	})
}

// shakeHands runs an exchange on a goroutine, for a limited time. Unless it
// fails, the exchange must pass the connection on.
func (b *Broker) shakeHands(a *arrival, what string, word limits.Word, exchange func(context.Context) error) {
	h := b.gate.handshakes
	if h.waiting.Add(1) > maxHandshakes {
		h.waiting.Add(-1)
		b.dismiss(a, limits.ConnectionsFull.Errorf("%d handshakes are under way already", maxHandshakes))
		return
	}
	b.workers.Go(func() {
		defer h.waiting.Add(-1)
		patience := min(handshakeTimeout, b.settings.Load().Timeout)
		ctx, cancel := context.WithTimeout(b.stopping, patience)
		defer cancel()
		err := exchange(ctx)
		switch {
		case err == nil:
		case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET): // a check of the port
			b.dismiss(a, nil)
		case errors.Is(err, context.DeadlineExceeded):
			b.dismiss(a, limits.Timeout.Errorf("the %s was not completed within %v", what, patience))
		default:
			// The text can list all the versions or ciphers that the client offered.
			b.dismiss(a, word.Errorf("%.200q", err))
		}
	})
}

// dismiss closes a connection that has a seat and cannot be sent an ERROR, and logs why.
func (b *Broker) dismiss(a *arrival, why *limits.Error) {
	_ = a.Close()
	b.leaveSeat(a)
	if why != nil && b.stopping.Err() == nil {
		b.journal.refused(a.remote, why)
	}
}
