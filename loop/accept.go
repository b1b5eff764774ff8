package loop

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"xtomp/conf"
	"xtomp/frame"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/reactor"
)

// A gate holds what stands between a listener and the loops. Each channel is a
// semaphore for goroutines that hold a descriptor.
type gate struct {
	next       atomic.Uint64 // loops take connections in turn
	enrolling  chan struct{} // handing over, which takes a second descriptor
	refusing   chan struct{}
	handshakes *handshakes
}

const (
	maxEnrolling, maxRefusing = 16, 16
	// spareDescriptors are left for logs, certificates and the admin listener.
	spareDescriptors = 16
)

// openGate sets the limits on connections, once the broker has its own descriptors.
func (b *Broker) openGate(cfg *conf.Config) {
	b.gate.enrolling, b.gate.refusing = make(chan struct{}, maxEnrolling), make(chan struct{}, maxRefusing)
	b.gate.handshakes = newHandshakes()

	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // accept copes if this is wrong
	inUse, _ := os.ReadDir("/proc/self/fd")
	free := int(min(limit.Cur, math.MaxInt32)) - len(inUse)
	b.group.Sockets.SetLimit(max(free/2, free-maxEnrolling-maxRefusing-spareDescriptors))
	b.limitSessions(cfg)
}

func (b *Broker) limitSessions(cfg *conf.Config) {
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
		case b.takeSeat() == nil:
			pause = shortest
			b.admit(l, c)
		default:
			b.turnAway(l, c)
		}
	}
}

// takeSeat counts one more connection, or says which limit is in the way.
func (b *Broker) takeSeat() *limits.Error {
	g := b.group
	if !g.Sockets.Take() {
		return limits.ConnectionsFull.Errorf("the broker has the %d connections that its descriptors allow; see worker_rlimit_nofile", g.Sockets.Limit())
	}
	if !g.Sessions.Take() {
		g.Sockets.Add(-1)
		return limits.ConnectionsFull.Errorf("the broker has the %d connections of worker_connections", g.Sessions.Limit())
	}
	return nil
}

func (b *Broker) leaveSeat() {
	b.group.Sockets.Add(-1)
	b.group.Sessions.Add(-1)
}

// admit takes a connection that has a seat to a loop. A busy loop takes a
// moment to answer, so several are handed over at once.
func (b *Broker) admit(l *listener, c net.Conn) {
	if l.ssl {
		b.admitTLS(l, c)
		return
	}
	b.enroll(c, func(r *reactor.Reactor, d *dispatch.Dispatcher) error {
		return r.Enroll(c, func(s *reactor.Socket) reactor.Peer { return d.Open(s, l.web) })
	})
}

func (b *Broker) enroll(c net.Conn, handOver func(*reactor.Reactor, *dispatch.Dispatcher) error) {
	i := b.gate.next.Add(1) % uint64(len(b.reactors))
	b.gate.enrolling <- struct{}{}
	b.workers.Go(func() {
		defer func() { <-b.gate.enrolling }()
		if err := handOver(b.reactors[i], b.group.Loops()[i]); err != nil {
			b.leaveSeat()
			b.journal.refused(c.RemoteAddr(), limits.ConnectionsFull.Errorf("cannot serve the connection: %v", err))
		}
	})
}

// turnAway refuses a connection in a way that lets it read why. When too many
// are being refused for that, it only tries.
func (b *Broker) turnAway(l *listener, c net.Conn) {
	select {
	case b.gate.refusing <- struct{}{}:
		b.workers.Go(func() {
			defer func() { <-b.gate.refusing }()
			// A client that has just closed one connection may be ahead of the news.
			b.sleep(20 * time.Millisecond)
			b.admitOrRefuse(l, c, time.Second)
		})
	default:
		b.admitOrRefuse(l, c, 0)
	}
}

func (b *Broker) admitOrRefuse(l *listener, c net.Conn, patience time.Duration) {
	why := b.takeSeat()
	if why == nil {
		b.admit(l, c)
		return
	}
	b.journal.refused(c.RemoteAddr(), why)
	reply := dispatch.ErrorFrame(why).Append(nil, frame.V12)
	defer c.Close()
	if patience == 0 {
		if !l.ssl {
			_, _ = c.Write(reply) // a new socket always has room
			_ = c.(halfCloser).CloseWrite()
		}
		return
	}

	raw := c
	defer context.AfterFunc(b.stopping, func() { _ = raw.Close() })()
	if l.ssl {
		c = tls.Server(c, b.tls.Load())
	}
	var first [1]byte
	_ = c.SetDeadline(time.Now().Add(patience / 4))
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
