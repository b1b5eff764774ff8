package loop

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"xtomp/conf"
	"xtomp/frame"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/faults"
	"xtomp/loop/internal/reactor"
	"xtomp/loop/internal/realip"
)

// A gate holds what stands between a listener and the loops. Each channel is a
// semaphore for goroutines that hold a descriptor.
type gate struct {
	next       atomic.Uint64 // loops take connections in turn
	enrolling  chan struct{} // handing over, which takes a second descriptor
	refusing   chan struct{}
	handshakes *handshakes
	addresses  realip.Registry
}

const (
	maxEnrolling, maxRefusing = 16, 16
	// spareDescriptors are left for logs, certificates and the admin listener.
	spareDescriptors = 16
	// secondChance is the wait before a connection that found no seat looks again.
	// A client that has just closed another may be ahead of the news.
	secondChance = 20 * time.Millisecond
)

// openGate sets the limits on connections, once the broker has its own descriptors.
func (b *Broker) openGate(cfg *conf.Config) {
	b.gate.enrolling, b.gate.refusing = make(chan struct{}, maxEnrolling), make(chan struct{}, maxRefusing)
	b.gate.handshakes = newHandshakes()

	free := freeDescriptors()
	b.group.Sockets.SetLimit(max(free/2, free-maxEnrolling-maxRefusing-spareDescriptors))
	b.limitSessions(cfg)
}

// limitSessions applies what a configuration says about who may connect.
func (b *Broker) limitSessions(cfg *conf.Config) {
	b.gate.addresses.Configure(realip.Rules{Proxies: cfg.SetRealIPFrom, Limit: cfg.MaxAddressConnections})
	allowed := b.group.Sockets.Limit()
	if cfg.WorkerConnections > allowed {
		b.log.Warn().Int("worker_connections", cfg.WorkerConnections).Int("allowed", allowed).
			Msg("the descriptor limit allows fewer connections; raise worker_rlimit_nofile")
	} else if cfg.WorkerConnections > 0 {
		allowed = cfg.WorkerConnections
	}
	b.group.Sessions.SetLimit(allowed)
}

func (b *Broker) accept(l *listener) {
	const shortest, longest = 5 * time.Millisecond, 500 * time.Millisecond
	for pause := shortest; ; {
		c, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			b.journal.refused(nil, limits.ConnectionsFull.Errorf("cannot accept: %v", err))
			b.sleep(pause)
			pause = min(2*pause, longest)
		default:
			pause = shortest
			b.arrive(&arrival{Conn: c, remote: c.RemoteAddr(), web: l.web, ssl: l.conf.SSL, proxied: l.conf.ProxyProtocol})
		}
	}
}

// An arrival is a connection on its way to a loop.
type arrival struct {
	net.Conn
	remote     net.Addr // the client's real address, as far as it is known
	web, ssl   bool
	proxied    bool           // its PROXY header has yet to be read
	unscreened bool           // faults leave it alone
	relayed    bool           // remote is not the socket's own address
	origin     *realip.Origin // nil unless it has a seat, and is relayed or under rules about addresses
}

func (b *Broker) arrive(a *arrival) {
	if b.takeSeat(a) == nil {
		b.admit(a)
	} else {
		b.turnAway(a)
	}
}

// takeSeat counts one more connection, or says which limit is in the way.
func (b *Broker) takeSeat(a *arrival) (why *limits.Error) {
	g := b.group
	if !g.Sockets.Take() {
		return limits.ConnectionsFull.Errorf("the broker has the %d connections that its descriptors allow; see worker_rlimit_nofile", g.Sockets.Limit())
	}
	if !g.Sessions.Take() {
		g.Sockets.Add(-1)
		return limits.ConnectionsFull.Errorf("the broker has the %d connections of worker_connections", g.Sessions.Limit())
	}
	if !a.proxied && (a.relayed || !b.gate.addresses.Unused()) {
		if a.origin, why = b.gate.addresses.Open(a.remote); why != nil {
			b.leaveSeat(a)
		}
	}
	return why
}

func (b *Broker) leaveSeat(a *arrival) {
	a.origin.Close()
	b.group.Sockets.Add(-1)
	b.group.Sessions.Add(-1)
}

// admit takes a connection that has a seat to a loop. A busy loop takes a
// moment to answer, so several are handed over at once.
func (b *Broker) admit(a *arrival) {
	switch {
	case a.proxied:
		b.admitProxied(a)
	case a.ssl:
		b.admitTLS(a)
	default:
		b.enroll(a, func(r *reactor.Reactor, d *dispatch.Dispatcher) error {
			return r.Enroll(a.Conn, func(s *reactor.Socket) reactor.Peer { return b.open(d, s, a) })
		})
	}
}

// open makes a client of a socket. It runs on the loop.
func (b *Broker) open(d *dispatch.Dispatcher, s faults.Socket, a *arrival) (peer reactor.Peer) {
	if a.origin != nil {
		s = addressed{s, a.origin}
	}
	var conn *dispatch.Conn
	if b.faults != nil && !a.unscreened {
		peer, conn = b.faults.Open(d, s, a.web)
	} else {
		conn = d.Open(s, a.web)
		peer = conn
	}
	if a.origin != nil {
		conn.SetOrigin(a.origin)
	}
	return peer
}

// An addressed socket has the client's real address, and gives up its place in the count when it closes.
type addressed struct {
	faults.Socket
	origin *realip.Origin
}

func (s addressed) RemoteAddr() net.Addr { return s.origin.Addr() }

func (s addressed) Close() {
	s.origin.Close()
	s.Socket.Close()
}

func (s addressed) Reset() {
	s.origin.Close()
	s.Socket.Reset()
}

func (b *Broker) enroll(a *arrival, handOver func(*reactor.Reactor, *dispatch.Dispatcher) error) {
	i := b.gate.next.Add(1) % uint64(len(b.reactors))
	b.gate.enrolling <- struct{}{}
	b.workers.Go(func() {
		defer func() { <-b.gate.enrolling }()
		if err := handOver(b.reactors[i], b.group.Loops()[i]); err != nil {
			b.leaveSeat(a)
			b.journal.refused(a.remote, limits.ConnectionsFull.Errorf("cannot serve the connection: %v", err))
		}
	})
}

// turnAway refuses a connection in a way that lets it read why. When too many
// are being refused for that, it only tries.
func (b *Broker) turnAway(a *arrival) {
	select {
	case b.gate.refusing <- struct{}{}:
		b.workers.Go(func() {
			defer func() { <-b.gate.refusing }()
			b.sleep(secondChance)
			b.admitOrRefuse(a, time.Second)
		})
	default:
		b.admitOrRefuse(a, 0)
	}
}

func (b *Broker) admitOrRefuse(a *arrival, patience time.Duration) {
	why := b.takeSeat(a)
	if why == nil {
		b.admit(a)
		return
	}
	b.journal.refused(a.remote, why)
	reply := dispatch.ErrorFrame(why).Append(nil, frame.V12)
	c := a.Conn
	defer c.Close()
	if patience == 0 {
		if !a.ssl {
			_, _ = c.Write(reply) // a new socket always has room
			_ = c.(halfCloser).CloseWrite()
		}
		return
	}

	defer context.AfterFunc(b.stopping, func() { _ = a.Close() })()
	_ = c.SetDeadline(time.Now().Add(patience / 4))
	if a.proxied {
		_, _ = realip.ReadProxyHeader(c) // it is only in the way of what follows
	}
	if a.ssl {
		c = tls.Server(c, b.tls.Load())
	}
	var first [1]byte
	if n, _ := c.Read(first[:]); n > 0 && b.settings.Load().Websockets && ws.LooksLikeHTTP(first[0]) {
		reply = fmt.Appendf(nil, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Type: text/plain\r\n\r\n%v\n", why)
	}
	_ = c.SetDeadline(time.Now().Add(patience))
	_, _ = c.Write(reply)
	_ = c.(halfCloser).CloseWrite()
	_, _ = io.Copy(io.Discard, c)
}

type halfCloser interface{ CloseWrite() error }

// sleep ends early if the broker stops.
func (b *Broker) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-b.stopping.Done():
	}
}
