package link

import (
	"sync"
	"sync/atomic"
	"time"
)

// A Loop reads connections and calls their handlers.
type Loop struct {
	// Received counts the bytes that its sockets have given.
	Received atomic.Uint64

	running sync.WaitGroup
	done    chan struct{}

	mu      sync.Mutex // held while handlers run
	poller  *poller    // started when first needed
	watched []*Conn
	closed  bool
}

// NewLoop returns a loop with no connections.
func NewLoop() *Loop { return &Loop{done: make(chan struct{})} }

// Watch gives c to the loop, to be read by a goroutine of its own. That costs
// more than [Loop.Add], but lets writers wait and the handler pause.
func (l *Loop) Watch(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.loop, c.socket.received, l.watched = l, &l.Received, append(l.watched, c)
	l.running.Go(func() {
		err := c.follow()
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.closed {
			c.handler.Ended(plain(err))
		}
	})
}

func (c *Conn) follow() error {
	const largestTLSRecord = 16 << 10
	buf := make([]byte, largestTLSRecord)
	for {
		n, err := c.stream.Read(buf)
		if n > 0 {
			c.loop.mu.Lock()
			c.setBusy(true)
			err = c.feed(buf[:n])
			c.loop.mu.Unlock()
		}
		if err == nil {
			err = c.reply()
		}
		if err != nil {
			return err
		}
		c.loop.mu.Lock()
		c.setBusy(false)
		c.loop.mu.Unlock()
	}
}

func (c *Conn) feed(in []byte) error {
	c.handler.Reading()
	err := c.Session.Feed(in)
	c.handler.Read()
	return err
}

func (c *Conn) reply() (err error) {
	if c.replies = c.Session.TakeReplies(c.replies[:0]); len(c.replies) > 0 {
		_, err = c.stream.Write(c.replies)
	}
	return err
}

// Pause is for the handler of a watched connection. It sends the replies so
// far, and lets other handlers run while this one does nothing for a time.
func (c *Conn) Pause(d time.Duration) {
	c.loop.mu.Unlock()
	defer c.loop.mu.Lock()
	_ = c.reply() // the next read finds the failure
	select {
	case <-time.After(d):
	case <-c.loop.done:
	}
}

// Close ends the loop and its connections. No handler runs after it returns.
func (l *Loop) Close() {
	l.mu.Lock()
	again := l.closed
	l.closed = true
	l.mu.Unlock()
	if again {
		return
	}
	close(l.done)
	for _, c := range l.watched {
		c.socket.Close()
	}
	if l.poller != nil {
		l.poller.stop()
	}
	l.running.Wait()
}
