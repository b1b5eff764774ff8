package stomptest

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// A Cable forwards TCP connections from an address of its own, which stays the
// same however often it is cut and plugged in again.
type Cable struct {
	listener net.Listener
	mu       sync.Mutex
	to       string
	ends     []net.Conn
	deaf     atomic.Bool
}

// NewCable returns a cable that is not plugged in, and lasts as long as the test.
func NewCable(t testing.TB) *Cable {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	c := &Cable{listener: listener}
	t.Cleanup(func() { _ = listener.Close(); c.Cut() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			c.connect(near)
		}
	}()
	return c
}

// Addr returns the address for clients.
func (c *Cable) Addr() string { return c.listener.Addr().String() }

func (c *Cable) connect(near net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.to == "" {
		_ = near.Close()
		return
	}
	far, err := net.Dial("tcp", c.to)
	if err != nil {
		_ = near.Close()
		return
	}
	c.ends = append(c.ends, near, far)
	go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
	go func() { _, _ = io.Copy(ear{near, &c.deaf}, far); _ = near.Close() }()
}

// An ear is a client's end of a cable.
type ear struct {
	io.Writer
	deaf *atomic.Bool
}

func (e ear) Write(p []byte) (int, error) {
	if e.deaf.Load() {
		return len(p), nil
	}
	return e.Writer.Write(p)
}

// Deafen loses all that is sent to clients until the next Plug, and closes nothing.
func (c *Cable) Deafen() { c.deaf.Store(true) }

// Plug takes new connections to an address.
func (c *Cable) Plug(to string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.to = to
	c.deaf.Store(false)
}

// Cut ends every connection, and each new one until the next Plug.
func (c *Cable) Cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, end := range c.ends {
		_ = end.Close()
	}
	c.to, c.ends = "", nil
}
