package load

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/wire"
)

// A caller is the part that every connection has. By itself it expects no messages.
type caller struct {
	run       *run
	conn      *link.Conn
	role      string
	number    int
	confirmed atomic.Int32
	leaving   atomic.Bool   // its end is expected
	overslept time.Duration // is taken off its next thought
}

// A party is a caller with the handler built on it.
type party interface {
	link.Handler
	base() *caller
}

func (c *caller) base() *caller                           { return c }
func (c *caller) Reading()                                {}
func (c *caller) Read()                                   {}
func (c *caller) Delivered(_ wire.Stamp, n int, _ []byte) { c.run.damaged.Add(uint64(n)) }
func (c *caller) Damaged()                                { c.run.damaged.Add(1) }
func (c *caller) Foreign(n int, _ []byte)                 { c.run.foreign.Add(uint64(n)) }

func (c *caller) Confirmed() {
	c.confirmed.Add(1)
	c.run.confirmed.Add(1)
}

func (c *caller) Ended(err error) {
	if c.leaving.Load() {
		c.run.left.Add(1)
	} else {
		c.run.fail(c.blame(err))
	}
}

func (c *caller) blame(err error) error { return fmt.Errorf("%s %d: %w", c.role, c.number+1, err) }

// listen has a loop read the connection. One that thinks needs a goroutine to do it on.
func (c *caller) listen(loop *link.Loop) error {
	if c.run.Think == 0 {
		return loop.Add(c.conn)
	}
	loop.Watch(c.conn)
	return nil
}

// think spends the scenario's time on a message, on average, since timers are
// coarse. It stops with the measured time, so that a backlog drains quickly.
func (c *caller) think() {
	r := c.run
	if r.Think > 0 && !r.measured.Load() {
		start, wait := r.now(), r.Think-c.overslept
		c.conn.Pause(wait)
		c.overslept = r.now() - start - wait
	}
}

// ask sends frames on a connection that no loop reads, and waits for their confirmation.
func (c *caller) ask(ctx context.Context, frames []byte) error {
	before := c.confirmed.Load()
	return c.conn.Ask(ctx, frames, func() bool { return c.confirmed.Load() > before })
}

func (r *run) expect(token wire.Token) *wire.Expectation {
	return wire.Expect(r.Protocol, r.mark, r.body, token)
}

// subscribe returns the frame for a subscription, with the scenario's headers.
func (r *run) subscribe(s wire.Subscription) []byte {
	s.Headers = slices.Concat(s.Headers, r.subscribeHeaders)
	return r.Protocol.AppendSubscribe(nil, s)
}

// greet connects p to one of the endpoints and logs it in.
func (r *run) greet(ctx context.Context, endpoints []link.Endpoint, expect *wire.Expectation, p party) error {
	c := p.base()
	e := endpoints[c.number%len(endpoints)]
	e.Dialer.Deflate = r.Compress
	conn, err := link.Dial(ctx, e, r.Timeout, expect, p)
	if err != nil {
		return c.blame(fmt.Errorf("cannot reach %s: %w", e.Address, err))
	}
	c.conn = conn
	greeting := r.Greetings[(r.greeted.Add(1)-1)%uint64(len(r.Greetings))]
	greeting.HeartBeat = r.HeartBeat
	if err := c.ask(ctx, r.Protocol.Hello(greeting)); err != nil {
		conn.Close()
		return c.blame(fmt.Errorf("cannot log in to %s: %w", e.Address, err))
	}
	if r.HeartBeat > 0 {
		conn.Beat(r.ctx, r.HeartBeat)
	}
	return nil
}

// connect greets the broker as each of parties, and passes each to then.
func connect[P party](r *run, endpoints []link.Endpoint, token wire.Token, parties []P, then func(P) error) error {
	// More at once would overflow the shorter listen queues, at a second a time.
	const atOnce = 32
	expect := r.expect(token)
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(atOnce)
	for _, p := range parties {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			if err := r.greet(ctx, endpoints, expect, p); err != nil {
				return err
			}
			return then(p)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(r.ctx)
}

// ask has all parties, which loops read, send their frames at once. It waits
// for a confirmation each.
func ask[P party](r *run, parties []P, frames func(P) []byte) error {
	want := r.confirmed.Load() + uint64(len(parties))
	for _, p := range parties {
		if err := p.base().conn.Send(frames(p)); err != nil {
			return p.base().blame(err)
		}
	}
	return r.await("receipts", r.confirmed.Load, want)
}
