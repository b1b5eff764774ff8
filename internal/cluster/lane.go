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

	"xtomp/internal/uplink"
)

// A lane is an [uplink.Lane]: a goroutine that pulls from one JetStream
// consumer, keeps the loans alive and settles them.
type lane struct {
	*link
	queue  uplink.Queue
	filter string
	pulled func(loans []uplink.Loan, ended bool)

	ordersMu sync.Mutex
	orders   []func()
	ordered  chan struct{}

	// The rest is the goroutine's own.
	on     *session             // nil while NATS is away
	held   map[string]time.Time // when JetStream last heard of each loan, by token
	unsent []uplink.Outcome     // decided while NATS was away
	// doubtful is set while those two may name messages that JetStream has lost.
	doubtful bool
	pull     pull
	closed   bool
}

func (l *link) Open(q uplink.Queue, filter string, pulled func([]uplink.Loan, bool)) uplink.Lane {
	n := &lane{link: l, queue: q, filter: filter, pulled: pulled, ordered: make(chan struct{}, 1), held: map[string]time.Time{}}
	l.users.Go(n.run)
	return n
}

func (n *lane) order(do func()) {
	n.ordersMu.Lock()
	n.orders = append(n.orders, do)
	n.ordersMu.Unlock()
	signal(n.ordered)
}

func (n *lane) Pull(messages, bytes int) {
	n.order(func() {
		p := &n.pull
		p.wanted, p.brought, p.messages, p.bytes = true, false, messages, bytes
	})
}

func (n *lane) Interrupt() { n.order(n.interrupt) }

func (n *lane) Settle(outcomes []uplink.Outcome, done func()) {
	n.order(func() { n.settle(outcomes, done) })
}

func (n *lane) Close() { n.order(func() { n.closed = true }) }

func (n *lane) obey() {
	n.ordersMu.Lock()
	orders := n.orders
	n.orders = nil
	n.ordersMu.Unlock()
	callAll(orders)
}

func (n *lane) run() {
	renew := time.NewTicker(n.ackWait / 4)
	defer renew.Stop()
	n.pull.timer = time.NewTimer(0)
	defer n.pull.timer.Stop()

	// A closed lane stays until NATS is back, if it has outcomes to tell.
	for !n.closed || len(n.unsent) > 0 {
		s, changed := n.current()
		if s != n.on {
			n.on, n.doubtful = s, true
			n.forgetPull()
			n.settle(nil, nil)
			continue
		}
		n.request()
		select {
		case <-n.ordered:
			n.obey()
		case m := <-n.pull.arrivals:
			n.take(m, false)
		case <-n.pull.timer.C:
			n.expire()
		case <-renew.C:
			n.settle(nil, nil)
			n.renew()
		case <-changed:
		case <-n.closing.Done():
			n.obey()
			n.handBack()
			return
		}
	}
	n.handBack()
}

// renew tells JetStream that consumers are still at work, however long they take.
func (n *lane) renew() {
	now := time.Now()
	for token, heard := range n.held {
		if n.on != nil && !n.doubtful && now.Sub(heard) >= n.ackWait/4 && n.on.conn.Publish(token, []byte("+WPI")) == nil {
			n.held[token] = now
		}
	}
}

func (n *lane) handBack() {
	n.interrupt()
	n.unsubscribe()
	var outcomes []uplink.Outcome
	for token := range n.held {
		outcomes = append(outcomes, uplink.Outcome{Token: token, Returned: true})
	}
	slices.SortFunc(outcomes, func(a, b uplink.Outcome) int { return position(a.Token) - position(b.Token) })
	n.settle(outcomes, func() {})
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
func (n *lane) settle(outcomes []uplink.Outcome, done func()) {
	for _, o := range outcomes {
		if _, held := n.held[o.Token]; held {
			delete(n.held, o.Token)
			n.unsent = append(n.unsent, o)
		}
	}
	if n.doubtful {
		n.forgetLost()
	}
	returns := slices.ContainsFunc(n.unsent, func(o uplink.Outcome) bool { return o.Returned })
	if returns {
		n.sweep()
	}
	for s := n.on; s != nil && !n.doubtful && len(n.unsent) > 0 && !s.conn.IsClosed(); n.unsent = n.unsent[1:] {
		o := n.unsent[0]
		switch last := len(n.unsent) == 1; {
		case last && returns:
			confirm(s, o) // before the next pull, which should find them at the front
		case last && done != nil:
			n.users.Go(func() { confirm(s, o); done() })
			n.unsent = nil
			return
		default:
			_ = s.conn.Publish(o.Token, verdict(o))
		}
	}
	if done != nil {
		done()
	}
}

// forgetLost drops the tokens of messages that are older than all in the stream.
// A stream that is made again numbers from 1, so they would settle other messages.
func (n *lane) forgetLost() {
	if n.doubtful = len(n.held)+len(n.unsent) > 0; !n.doubtful || n.on == nil {
		return
	}
	ctx, cancel := context.WithTimeout(n.on.alive, time.Second)
	defer cancel()
	var state jetstream.StreamState
	if stream, err := n.on.jetStream.Stream(ctx, n.names.stream(n.queue.Name)); err == nil {
		state = stream.CachedInfo().State
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return
	}
	lost := func(token string) bool {
		meta, _ := metadata(token)
		return state.Msgs == 0 || meta.Timestamp.Before(state.FirstTime)
	}
	maps.DeleteFunc(n.held, func(token string, _ time.Time) bool { return lost(token) })
	n.unsent = slices.DeleteFunc(n.unsent, func(o uplink.Outcome) bool { return lost(o.Token) })
	n.doubtful = false
}

func confirm(s *session, o uplink.Outcome) {
	ctx, cancel := context.WithTimeout(s.alive, patience)
	defer cancel()
	_, _ = s.conn.RequestWithContext(ctx, o.Token, verdict(o))
}

func verdict(o uplink.Outcome) []byte {
	switch {
	case !o.Returned:
		return nil
	case o.Delay == 0:
		return []byte("-NAK")
	default:
		return fmt.Appendf(nil, `-NAK {"delay":%d}`, o.Delay)
	}
}
