// Package link moves bytes between sockets and wire sessions.
//
// A [Loop] reads thousands of plain connections on one thread, into one
// buffer. A connection under TLS gets a goroutine instead, since crypto/tls
// must do its own reading.
package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"xtomp/bench/internal/wire"
	"xtomp/internal/client"
)

// An Endpoint is a broker's address and the way to talk to it.
type Endpoint struct {
	Address  client.Address
	TLS      *tls.Config
	Protocol wire.Protocol
	// Timeout bounds each wait for an answer.
	Timeout time.Duration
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
	stream  net.Conn // nil once a loop has taken the descriptor
	scratch []byte

	// These belong to the loop.
	loop      *Loop
	fd        int
	unsent    []byte
	blocked   bool // waiting for room to write
	hangingUp bool // once all is sent
}

// Dial connects without greeting the broker.
func Dial(ctx context.Context, e Endpoint, expect *wire.Expectation, h Handler) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	stream, err := client.DialRaw(ctx, e.Address, e.TLS)
	if err != nil {
		return nil, err
	}
	return &Conn{Session: wire.NewSession(expect, h, e.Address.WebSocket()), handler: h, timeout: e.Timeout, stream: stream, fd: -1}, nil
}

// Ask sends frames and reads until answered returns true. It is for a
// connection that no loop reads.
func (c *Conn) Ask(ctx context.Context, frames []byte, answered func() bool) error {
	_ = c.stream.SetDeadline(time.Now().Add(c.timeout))
	defer func() { _ = c.stream.SetDeadline(time.Time{}) }()
	defer context.AfterFunc(ctx, func() { _ = c.stream.SetDeadline(time.Now()) })()

	_, err := c.stream.Write(c.Session.Wrap(&c.scratch, frames))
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

// Send writes frames, from outside the handler and one call at a time. On a
// loop's thread it never blocks; on a goroutine it waits up to the timeout.
func (c *Conn) Send(frames []byte) error {
	data := c.Session.Wrap(&c.scratch, frames)
	if c.stream != nil {
		return c.write(data)
	}
	c.loop.mu.Lock()
	defer c.loop.mu.Unlock()
	if c.fd < 0 {
		return ErrClosed
	}
	c.unsent = append(c.unsent, data...)
	c.loop.flush(c)
	return nil
}

// Publish is Send for a connection given to [Loop.Watch]. It waits for as long
// as the broker pushes back, or until the loop is closed.
func (c *Conn) Publish(frames []byte) error {
	_, err := c.stream.Write(c.Session.Wrap(&c.scratch, frames))
	return plain(err)
}

func (c *Conn) write(data []byte) error {
	timer := time.AfterFunc(c.timeout, func() { _ = c.stream.SetWriteDeadline(time.Now()) })
	defer timer.Stop()
	_, err := c.stream.Write(data)
	return plain(err)
}

// HangUp closes the sending half after any replies, which makes a broker close the rest.
func (c *Conn) HangUp() {
	if c.stream == nil {
		c.loop.mu.Lock()
		defer c.loop.mu.Unlock()
		if c.hangingUp = true; c.fd >= 0 {
			c.loop.flush(c)
		}
	} else if half, ok := socket(c.stream).(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	} else {
		c.stream.Close()
	}
}

// Close ends a connection that no loop reads. It resets rather than lingers,
// so that churn does not use up the machine's ports.
func (c *Conn) Close() {
	s := socket(c.stream)
	if tcp, ok := s.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	s.Close()
}

// socket returns what lies beneath any TLS.
func socket(c net.Conn) net.Conn {
	for {
		wrapper, ok := c.(interface{ NetConn() net.Conn })
		if !ok {
			return c
		}
		c = wrapper.NetConn()
	}
}

// plain gives the many ways of hanging up one name.
func plain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
		return ErrClosed
	}
	return err
}
