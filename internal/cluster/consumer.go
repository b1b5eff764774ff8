package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"xtomp/internal/timers"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

// A consumer is an [uplink.Consumer]: a goroutine that pulls from one [durable],
// keeps the leases alive and settles them.
type consumer struct {
	*link
	queue  uplink.Queue
	filter string
	pulled func(leases []uplink.Lease, ended bool)

	ordersMu sync.Mutex
	orders   []func()
	ordered  chan struct{}

	// The rest is the goroutine's own.
	on     *session             // nil while NATS is away
	held   map[string]time.Time // when JetStream last heard of each lease, by token
	unsent []uplink.Outcome     // decided while NATS was away
	// doubtful is set while those two may name messages that JetStream has lost.
	doubtful   bool
	pull       pull
	renewals   *time.Ticker
	renewEvery time.Duration
	closed     bool
}

func (l *link) Open(q uplink.Queue, filter string, pulled func([]uplink.Lease, bool)) uplink.Consumer {
	c := &consumer{link: l, queue: q, filter: filter, pulled: pulled, ordered: make(chan struct{}, 1), held: map[string]time.Time{}}
	l.use(c.durable(), 1)
	l.users.Go(c.run)
	return c
}

func (c *consumer) order(do func()) {
	c.ordersMu.Lock()
	c.orders = append(c.orders, do)
	c.ordersMu.Unlock()
	signal(c.ordered)
}

func (c *consumer) Check(done func(*limits.Error)) {
	c.order(func() {
		var refusal *limits.Error
		if c.on != nil {
			refusal = refusedConsumer(c.queue, c.prepare())
		}
		done(refusal)
	})
}

func (c *consumer) Pull(messages, bytes int) {
	c.order(func() {
		p := &c.pull
		p.wanted, p.brought, p.messages, p.bytes = true, false, messages, bytes
	})
}

func (c *consumer) Interrupt() { c.order(c.interrupt) }

func (c *consumer) Settle(outcomes []uplink.Outcome, done func()) {
	c.order(func() { c.settle(outcomes, done) })
}

func (c *consumer) Close() {
	c.use(c.durable(), -1)
	c.order(func() { c.closed = true })
}

func (c *consumer) obey() {
	c.ordersMu.Lock()
	orders := c.orders
	c.orders = nil
	c.ordersMu.Unlock()
	for _, do := range orders {
		do()
	}
}

func (c *consumer) run() {
	c.renewEvery = c.ackWait / 4
	c.renewals = time.NewTicker(c.renewEvery)
	defer c.renewals.Stop()
	c.pull.timer = time.NewTimer(0)
	defer c.pull.timer.Stop()
	defer c.troubles.end(c)

	// A closed consumer stays until NATS is back, if it has outcomes to tell.
	for !c.closed || len(c.unsent) > 0 {
		s, changed := c.current()
		if s != c.on {
			c.on, c.doubtful = s, true
			c.forgetPull()
			c.settle(nil, nil)
			continue
		}
		c.request()
		select {
		case <-c.ordered:
			c.obey()
		case m := <-c.pull.arrivals:
			c.take(m, false)
		case <-c.pull.timer.C:
			c.expire()
		case <-c.renewals.C:
			c.settle(nil, nil)
			c.renew()
		case <-changed:
		case <-c.closing.Done():
			c.obey()
			c.handBack()
			return
		}
	}
	c.handBack()
}

// paceRenewals keeps them well within both of a durable's time limits. NATS 2.9
// and 2.10 remove a durable that has been quiet for its InactiveThreshold even
// while a job is out, and the job's ACK is then lost.
func (c *consumer) paceRenewals(cfg jetstream.ConsumerConfig) {
	const shortest = 10 * time.Millisecond
	every := max(shortest, timers.Earliest(c.ackWait, cfg.AckWait, cfg.InactiveThreshold)/4)
	if every != c.renewEvery {
		c.renewEvery = every
		c.renewals.Reset(every)
	}
}

// renew tells JetStream that consumers are still at work, however long they take.
func (c *consumer) renew() {
	now := time.Now()
	for token, heard := range c.held {
		if c.on != nil && !c.doubtful && now.Sub(heard) >= c.renewEvery && c.on.conn.Publish(token, []byte("+WPI")) == nil {
			c.held[token] = now
		}
	}
}

func (c *consumer) handBack() {
	c.interrupt()
	c.unsubscribe()
	var outcomes []uplink.Outcome
	for token := range c.held {
		outcomes = append(outcomes, uplink.Outcome{Token: token, Returned: true})
	}
	slices.SortFunc(outcomes, func(a, b uplink.Outcome) int { return position(a.Token) - position(b.Token) })
	c.settle(outcomes, func() {})
}

// position returns the place in its stream of the message with this token.
func position(token string) int {
	meta, _ := metadata(token)
	return int(meta.Sequence.Stream)
}

func metadata(token string) (nats.MsgMetadata, error) {
	meta, err := (&nats.Msg{Reply: token, Sub: new(nats.Subscription)}).Metadata()
	if err != nil {
		return nats.MsgMetadata{}, err
	}
	return *meta, nil
}

// settle has only the last outcome confirmed, since a consumer takes them in
// order. One that is lost costs a redelivery, and no more.
func (c *consumer) settle(outcomes []uplink.Outcome, done func()) {
	for _, o := range outcomes {
		if _, held := c.held[o.Token]; held {
			delete(c.held, o.Token)
			c.unsent = append(c.unsent, o)
		}
	}
	if c.doubtful {
		c.forgetLost()
	}
	returns := slices.ContainsFunc(c.unsent, func(o uplink.Outcome) bool { return o.Returned })
	if returns {
		c.sweep()
	}
	for s := c.on; s != nil && !c.doubtful && len(c.unsent) > 0 && !s.conn.IsClosed(); c.unsent = c.unsent[1:] {
		o := c.unsent[0]
		switch last := len(c.unsent) == 1; {
		case last && returns:
			confirm(s, o) // before the next pull, which should find them at the front
		case last && done != nil:
			c.users.Go(func() { confirm(s, o); done() })
			c.unsent = nil
			return
		default:
			_ = s.conn.Publish(o.Token, acknowledgement(o))
		}
	}
	if done != nil {
		done()
	}
}

// forgetLost drops the tokens of messages that are older than all in the stream.
// A stream that is made again numbers from 1, so they would settle other messages.
func (c *consumer) forgetLost() {
	if c.doubtful = len(c.held)+len(c.unsent) > 0; !c.doubtful || c.on == nil {
		return
	}
	ctx, cancel := context.WithTimeout(c.on.alive, time.Second)
	defer cancel()
	var state jetstream.StreamState
	if stream, err := c.on.jetStream.Stream(ctx, c.names.stream(c.queue.Name)); err == nil {
		state = stream.CachedInfo().State
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return
	}
	lost := func(token string) bool {
		meta, _ := metadata(token)
		return state.Msgs == 0 || meta.Timestamp.Before(state.FirstTime)
	}
	maps.DeleteFunc(c.held, func(token string, _ time.Time) bool { return lost(token) })
	c.unsent = slices.DeleteFunc(c.unsent, func(o uplink.Outcome) bool { return lost(o.Token) })
	c.doubtful = false
}

func confirm(s *session, o uplink.Outcome) {
	ctx, cancel := context.WithTimeout(s.alive, patience)
	defer cancel()
	_, _ = s.conn.RequestWithContext(ctx, o.Token, acknowledgement(o))
}

func acknowledgement(o uplink.Outcome) []byte {
	switch {
	case !o.Returned:
		return nil
	case o.Delay == 0:
		return []byte("-NAK")
	default:
		return fmt.Appendf(nil, `-NAK {"delay":%d}`, o.Delay)
	}
}
