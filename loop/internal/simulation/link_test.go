package simulation

import (
	"slices"
	"time"

	"xtomp/frame"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

// A link is an [uplink.Link] and the whole cluster behind it. It answers late
// and in any order, refuses what a full queue would, and breaks.
type link struct {
	uplink.Link // what only a running broker calls is left out

	w        *world
	node     uplink.Node
	broken   bool
	trusting bool // it takes topics' messages unread, since the model does not know them

	answers []func()         // work for NATS, of which any may be next
	watches map[string]watch // by pattern
	changes []func()         // to the watches, which NATS takes in order

	jobs      []*job // what the shared queues hold, oldest first
	consumers []*pullConsumer
}

// keptWatch is the one that a node has for the sake of its latest values.
const keptWatch = "/board/>"

type watch struct {
	users   int
	inForce bool // NATS has not refused it
}

// join makes the link's work part of the world's.
func (l *link) join() {
	w := l.w
	w.add(nil, func() bool { return len(l.answers) > 0 }, func() { takeAt(&l.answers, w.IntN(len(l.answers)))() })
	w.add(nil, func() bool { return len(l.changes) > 0 }, func() { takeAt(&l.changes, 0)() })
	w.add(nil, func() bool { return l.next() != nil }, func() { l.next().step() })
	w.add(nil, func() bool { return l.broken }, l.mend)
	w.add(nil, func() bool { return w.stormy }, l.stir)
}

func takeAt[T any](list *[]T, i int) T {
	v := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	return v
}

// stir does one thing that the rest of the cluster might.
func (l *link) stir() {
	w := l.w
	switch name := pick(w, w.plan.names...); {
	case w.plan.outages && w.oneIn(40):
		l.breakOff()
	case w.oneIn(20) && len(l.consumers) > 0:
		pick(w, l.consumers...).expirePull()
	case !isShared(name) || !w.oneIn(3):
	case !isQueue(name):
		l.broadcast(w.remoteMessage(name))
	case w.oneIn(4):
		l.consumeElsewhere(name)
	default:
		m := w.remoteMessage(name)
		l.store(m, m.remote())
	}
}

// close forgets the node, and hands back what it had leased.
func (l *link) close() {
	for _, j := range l.jobs {
		j.holder = nil
	}
	l.consumers, l.watches = nil, map[string]watch{}
}

func (l *link) breakOff() {
	l.w.tell("the link breaks")
	l.broken = true
	if l.w.oneIn(2) {
		l.lapse()
	}
}

func (l *link) mend() {
	if l.w.stormy && !l.w.oneIn(10) {
		return
	}
	l.w.tell("the link is back")
	l.broken = false
	l.node.Gap("")
}

var errAway = limits.General.Errorf("NATS is away")

func (l *link) Send(shipments []uplink.Shipment, done func(int, *limits.Error)) {
	if l.broken {
		done(0, errAway)
		return
	}
	l.answers = append(l.answers, func() {
		taken, err := l.take(shipments)
		if l.broken { // some have arrived, but not all their confirmations
			taken, err = l.w.IntN(taken+1), errAway
		}
		l.answers = append(l.answers, func() { done(taken, err) })
	})
}

// take stops at the first message that is refused, or lost with the link.
func (l *link) take(shipments []uplink.Shipment) (taken int, err *limits.Error) {
	for _, out := range shipments {
		if l.trusting {
			taken += len(out.Messages)
			continue
		}
		for _, text := range out.Messages {
			var f frame.Frame
			text.Parse(&f)
			m := l.w.messages[numberIn(&f, "key")]
			if m.to != out.Name || isQueue(m.to) != (out.Kind == uplink.ToQueue) || m.shipped {
				l.w.failf("%v was shipped twice, or to %s", m, out.Name)
			}
			if l.broken && l.w.oneIn(3) {
				return taken, errAway
			}
			if out.MaxMessages > 0 && l.depth(m.to) >= out.MaxMessages {
				return taken, limits.QueueFull.Errorf("the stream is full")
			}
			if out.Kind == uplink.ToQueue {
				l.w.checkTurn(m)
				text.Text = slices.Clone(text.Text)
				l.store(m, text)
			}
			m.shipped = true
			taken++
		}
	}
	return taken, nil
}

// refusal sometimes turns a subscription away.
func (l *link) refusal() *limits.Error {
	if l.w.stormy && l.w.plan.outages && l.w.oneIn(8) {
		l.w.tell("NATS refuses a subscription")
		return limits.SubscriptionsFull.Errorf("NATS has no room")
	}
	return nil
}

func (l *link) Watch(pattern string, done func(*limits.Error)) {
	l.changes = append(l.changes, func() {
		var refusal *limits.Error
		if !l.watches[pattern].inForce && pattern != keptWatch {
			refusal = l.refusal()
		}
		l.watches[pattern] = watch{l.watches[pattern].users + 1, refusal == nil}
		l.answers = append(l.answers, func() { done(refusal) })
	})
}

func (l *link) Unwatch(pattern string) {
	l.changes = append(l.changes, func() {
		left := l.watches[pattern]
		left.users--
		if l.watches[pattern] = left; left.users == 0 {
			delete(l.watches, pattern)
		}
	})
}

func (l *link) Measure() {}

// broadcast offers the node another node's message, if NATS would.
func (l *link) broadcast(m *message) {
	watched := false
	for pattern, watch := range l.watches {
		watched = watched || watch.inForce && matches(pattern, m.to)
	}
	l.w.tell("another node publishes %v; watched: %v", m, watched)
	if watched && !l.broken && !l.node.Publish(m.to, []uplink.Message{m.remote()}, false) {
		l.node.Gap(m.to)
	}
}

// due returns when a job's delay next ends, or else the limit.
func (l *link) due(limit time.Duration) time.Duration {
	for _, j := range l.jobs {
		if j.notBefore > l.w.now {
			limit = min(limit, j.notBefore)
		}
	}
	return limit
}
