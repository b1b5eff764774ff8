// Package client reaches a STOMP broker over TCP, TLS, WebSocket or a unix
// socket. [Dial] gives a stream of bytes, and [Connect] a session of frames.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"xtomp/frame"
	"xtomp/limits"
)

// bufferSize is how much is read at once, and how much output waits for Flush.
const bufferSize = 64 << 10

// ErrClosed reports that the broker ended the connection without an ERROR.
var ErrClosed = errors.New("the broker closed the connection")

// Options say how to log in. The zero value is an anonymous client.
type Options struct {
	Login, Passcode string
	// Host is the host header; empty is the address's own host.
	Host string
	// TLS is for tls and wss addresses; nil trusts the system's roots.
	TLS *tls.Config
}

// Check refuses what CONNECT cannot carry. It has no escapes, so a line break
// would start another header.
func (o Options) Check() error {
	if strings.ContainsAny(o.Login+o.Passcode+o.Host, "\r\n\x00") {
		return errors.New("a login, passcode or host cannot hold a line break or NUL")
	}
	return nil
}

// A Client is one STOMP 1.2 session. One goroutine may read while another
// writes, and any may close it.
type Client struct {
	// Connected is the broker's CONNECTED frame.
	Connected *frame.Frame

	conn   net.Conn
	parser frame.Parser
	buf    []byte
	unread []byte // the part of buf that the parser has not seen
	out    []byte
}

// Connect dials the broker and logs in. The context bounds only that.
func Connect(ctx context.Context, a Address, o Options) (*Client, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	conn, err := Dial(ctx, a, o.TLS)
	if err != nil {
		return nil, err
	}
	o.Host = cmp.Or(o.Host, a.hostname())
	return Open(ctx, conn, o)
}

// Open is [Connect] on a connection that is made already, with options that
// have passed [Options.Check]. If it fails, it closes the connection.
func Open(ctx context.Context, conn net.Conn, o Options) (*Client, error) {
	hello := (&frame.Frame{Command: frame.Connect}).Add("accept-version", "1.2")
	if o.Host != "" {
		hello.Add("host", o.Host)
	}
	if o.Login != "" || o.Passcode != "" {
		hello.Add("login", o.Login).Add("passcode", o.Passcode)
	}
	c := &Client{conn: conn, buf: make([]byte, bufferSize)}
	if err := handshake(ctx, conn, func() error { return c.logIn(hello) }); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) logIn(hello *frame.Frame) error {
	if err := c.Send(hello); err != nil {
		return err
	}
	reply, err := c.Read()
	if err != nil {
		return err
	}
	if reply.Command != frame.Connected {
		return fmt.Errorf("the broker answered CONNECT with %s", reply.Command)
	}
	c.Connected = reply.Clone()
	return nil
}

// Read returns the next frame, which is valid until the next Read. An ERROR
// frame comes back as a [*limits.Error].
func (c *Client) Read() (*frame.Frame, error) {
	for {
		if f, err := c.ReadBuffered(); f != nil || err != nil {
			return f, err
		}
		n, err := c.conn.Read(c.buf)
		switch c.unread = c.buf[:n]; {
		case n > 0:
		case errors.Is(err, io.EOF):
			return nil, ErrClosed
		case err != nil:
			return nil, err
		}
	}
}

// ReadBuffered is [Client.Read], but returns no frame where that would wait.
func (c *Client) ReadBuffered() (*frame.Frame, error) {
	f, n, fault := c.parser.Next(c.unread)
	c.unread = c.unread[n:]
	switch {
	case fault != nil:
		return nil, fmt.Errorf("the server's reply is not STOMP: %s", fault.Cause)
	case f != nil && f.Command == frame.Error:
		word, _ := f.Get("message")
		return nil, &limits.Error{Word: limits.Word(word), Cause: string(bytes.TrimSpace(f.Body))}
	}
	return f, nil
}

// InFrame reports whether a frame has begun to arrive and not ended.
func (c *Client) InFrame() bool { return c.parser.InFrame() }

// SetReadDeadline makes Read fail with [os.ErrDeadlineExceeded] from time t.
// The session survives that. The zero time is no deadline.
func (c *Client) SetReadDeadline(t time.Time) error { return c.conn.SetReadDeadline(t) }

// Write buffers a frame, and flushes if the buffer is full.
func (c *Client) Write(f *frame.Frame) error {
	if c.out = f.Append(c.out, frame.V12); len(c.out) < bufferSize {
		return nil
	}
	return c.Flush()
}

// Flush writes the buffered frames to the broker.
func (c *Client) Flush() error {
	if len(c.out) == 0 {
		return nil
	}
	_, err := c.conn.Write(c.out)
	c.out = c.out[:0]
	return err
}

// Send writes a frame and flushes.
func (c *Client) Send(f *frame.Frame) error {
	if err := c.Write(f); err != nil {
		return err
	}
	return c.Flush()
}

// Close ends the connection, without a DISCONNECT and without flushing.
func (c *Client) Close() error { return c.conn.Close() }
