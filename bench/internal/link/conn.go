// Package link moves bytes between sockets and wire sessions.
//
// On Linux, a [Loop] reads thousands of connections on one thread, into one
// buffer. Elsewhere each connection gets a goroutine.
package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"xtomp/bench/internal/wire"
	"xtomp/internal/client"
)

// An Endpoint is a broker's address and the way to reach it.
type Endpoint struct {
	Address client.Address
	Dialer  client.RawDialer
}

// A Handler is told what happens on a connection that a loop reads. A loop
// never calls two of its handlers at once.
type Handler interface {
	wire.Receiver
	// Reading and Read come before and after the contents of one read.
	Reading()
	Read()
	// Ended comes last, unless the loop is closed first.
	Ended(err error)
}

// ErrClosed says that the broker hung up.
var ErrClosed = errors.New("the broker closed the connection")

// A Conn is one connection to a broker.
type Conn struct {
	// Session is for the handler, which may append to its replies.
	Session *wire.Session

	handler Handler
	timeout time.Duration
	socket  socket
	stream  net.Conn // the socket, or the TLS on top of it
	loop    *Loop
	replies []byte // belongs to whoever reads
	busy    bool   // under the loop's lock

	writing sync.Mutex // is taken before the loop's lock
	scratch []byte
	beat    *time.Timer
}

// A socket is what TLS takes for the network. That is the real connection until
// a loop takes its descriptor, and from then on two buffers, under the loop's lock.
type socket struct {
	net.Conn
	// received, if set, counts the bytes that come.
	received *atomic.Uint64

	// flush is set by the loop that took the descriptor. It writes what the kernel will take.
	flush      func()
	in, unsent []byte
	hangingUp  bool // once all is sent
}

// errDrained says that the input at hand is used up. crypto/tls keeps its
// place after an error only if it is a temporary one, as this is.
var errDrained = os.ErrDeadlineExceeded

func (s *socket) Read(p []byte) (n int, err error) {
	switch {
	case s.flush == nil:
		if n, err = s.Conn.Read(p); s.received != nil {
			s.received.Add(uint64(n))
		}
	case len(s.in) == 0:
		err = errDrained
	default:
		n = copy(p, s.in)
		s.in = s.in[n:]
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	const mostUnsent = 256 << 20
	if s.flush == nil {
		return s.Conn.Write(p)
	}
	if len(s.unsent) > mostUnsent {
		return 0, errors.New("the broker has stopped reading replies")
	}
	s.unsent = append(s.unsent, p...)
	return len(p), nil
}

// Dial connects without greeting the broker. The timeout bounds that, and each later wait for an answer.
func Dial(ctx context.Context, e Endpoint, timeout time.Duration, expect *wire.Expectation, h Handler) (c *Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	c = &Conn{Session: wire.NewSession(expect, h, e.Address.WebSocket()), handler: h, timeout: timeout}
	e.Dialer.Wrap = func(raw net.Conn) net.Conn {
		c.socket.Conn = raw
		return &c.socket
	}
	if c.stream, err = e.Dialer.Dial(ctx, e.Address); err != nil {
		return nil, err
	}
	return c, nil
}

// Ask sends frames and reads until answered returns true. It is for a
// connection that no loop reads.
func (c *Conn) Ask(ctx context.Context, frames []byte, answered func() bool) error {
	_ = c.stream.SetDeadline(time.Now().Add(c.timeout))
	defer func() { _ = c.stream.SetDeadline(time.Time{}) }()
	defer context.AfterFunc(ctx, func() { _ = c.stream.SetDeadline(time.Now()) })()

	err := c.Publish(frames)
	var buf [1024]byte
	for err == nil && !answered() {
		var n int
		n, err = c.stream.Read(buf[:])
		if fault := c.Session.Feed(buf[:n]); fault != nil {
			err = fault
		}
	}
	switch {
	case answered():
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the broker did not answer within %v", c.timeout)
	}
	return plain(err)
}

// Send is [Conn.Publish], but waits no longer than the timeout.
func (c *Conn) Send(frames []byte) error {
	timer := time.AfterFunc(c.timeout, func() { _ = c.stream.SetWriteDeadline(time.Now()) })
	defer timer.Stop()
	return c.Publish(frames)
}

// Publish writes frames, from outside the connection's handler. If a loop has
// taken the descriptor it never blocks. Otherwise it waits for as long as the
// broker pushes back, or until the connection is closed.
func (c *Conn) Publish(frames []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.socket.flush != nil {
		c.loop.mu.Lock()
		defer c.loop.mu.Unlock()
		defer c.socket.flush()
	}
	_, err := c.stream.Write(c.Session.Wrap(&c.scratch, frames))
	return plain(err)
}

// Beat sends a STOMP heart-beat at this interval, until ctx or the connection ends.
func (c *Conn) Beat(ctx context.Context, interval time.Duration) {
	c.beat = time.AfterFunc(math.MaxInt64, func() {
		if ctx.Err() != nil {
			return
		}
		if err := c.Publish([]byte("\n")); err == nil {
			c.beat.Reset(interval)
		}
	})
	c.beat.Reset(interval)
}

// HangUp closes the sending half after any replies, which makes a broker close the rest.
func (c *Conn) HangUp() {
	c.loop.mu.Lock()
	defer c.loop.mu.Unlock()
	if c.socket.hangingUp = true; c.socket.flush != nil {
		c.socket.flush()
	} else {
		c.setBusy(c.busy)
	}
}

// setBusy says whether a watched connection's handler may still owe replies. A hang-up waits for those.
func (c *Conn) setBusy(busy bool) {
	if c.busy = busy; !busy && c.socket.hangingUp {
		_ = c.socket.Conn.(interface{ CloseWrite() error }).CloseWrite() // fails only if it has ended already
	}
}

// Close ends a connection that no loop reads. It resets rather than lingers,
// so that churn does not use up the machine's ports.
func (c *Conn) Close() {
	if c.beat != nil {
		c.beat.Stop()
	}
	if tcp, ok := c.socket.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	c.socket.Close()
}

// plain gives the many ways of hanging up one name.
func plain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return ErrClosed
	}
	return err
}
