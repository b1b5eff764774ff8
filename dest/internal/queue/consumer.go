package queue

import (
	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/internal/fifo"
	"xtomp/internal/selector"
)

// An AckMode says when a consumer is done with a message.
type AckMode uint8

// The modes of the ack header.
const (
	AckAuto       AckMode = iota // once it is wholly written to the socket
	AckClient                    // on an ACK for it or for a later delivery
	AckIndividual                // on an ACK for it
)

// Options say which messages a consumer gets, and how. They are those of a dest.Consumer.
type Options struct {
	Connection uint64
	Ack        AckMode
	Prefetch   int
	// Window may change between events.
	Window   *int
	Selector *selector.Selector
	// Screen, if set, says which messages it has the right to.
	Screen func(*message.Message) bool

	NoLocal, NackOne, Exclusive, Browse bool
	// Pattern says that [Queue.Reseat] gives it its seats.
	Pattern bool
}

// NeedsPolicy reports whether the consumer does more than take its turn.
func (o *Options) NeedsPolicy() bool {
	return o.Selector != nil || o.needsOwnView()
}

// needsOwnView reports whether what the consumer is given depends on who it is.
func (o *Options) needsOwnView() bool { return o.NoLocal || o.Exclusive || o.Browse || o.Screen != nil }

// A Consumer is one subscription. Set the exported fields before [Engine.Enlist].
type Consumer struct {
	Options
	// Owner belongs to the caller.
	Owner any

	seat    seat                 // at its queue, unless it has a pattern
	resting list.List[*seat]     // its seats that wait for it to have room
	node    list.Node[*Consumer] // in Engine.consumers

	held        list.List[entry] // in delivery order
	holds       int
	settlements fifo.Queue[*settlement] // the oldest is under way
	given       uint32                  // deliveries ever; it may wrap
	written     uint32                  // how many of those reached the socket
	unwritten   int                     // the bytes of the rest
	orphaned    int                     // how many of those bytes it does not hold
	lastTaken   int                     // a guess at how large the next outbox will be
	outbox      []message.Message
	cancelled   bool
}

// A seat is a consumer's place at one queue.
type seat struct {
	consumer *Consumer
	queue    *Queue
	node     list.Node[*seat] // in the queue's seats
	turn     list.Node[*seat] // among the ready, or else in the consumer's resting
	special  *special         // its part in the queue's policy, if there is one
}

// Take returns the messages that the consumer was given since the last call.
func (c *Consumer) Take() []message.Message {
	msgs := c.outbox
	if msgs != nil {
		c.outbox, c.lastTaken = nil, len(msgs)
	}
	return msgs
}

// Cancelled reports whether [Engine.Cancel] has ended the subscription.
func (c *Consumer) Cancelled() bool { return c.cancelled }

// Rescreen looks again at the messages that the consumer's screen has held back.
func (c *Consumer) Rescreen() {
	if s := &c.seat; c.Screen != nil && !c.Browse {
		s.queue.policy.rewind(s.special.view)
		s.queue.serve()
	}
}

// Consume seats a consumer that named the queue, and serves it.
func (q *Queue) Consume(c *Consumer) {
	q.named++
	q.engine.Enlist(c)
	q.sit(&c.seat, c)
	q.engine.offer(c)
}

// Enlist starts a consumer that has no seat yet.
func (en *Engine) Enlist(c *Consumer) {
	c.node.Value = c
	en.consumers.PushBack(&c.node)
}

// sit gives a consumer a seat, which rests until the consumer is next offered.
func (q *Queue) sit(s *seat, c *Consumer) {
	s.consumer, s.queue, s.node.Value, s.turn.Value = c, q, s, s
	if q.policy != nil || c.NeedsPolicy() {
		q.openPolicy().seat(s)
	}
	q.seats.PushBack(&s.node)
	c.resting.PushBack(&s.turn)
}

// unseat undoes sit. The caller must serve the queue.
func (s *seat) unseat() {
	s.node.Unlink()
	s.turn.Unlink()
	if s.special != nil {
		s.queue.policy.unseat(s)
	}
}

// rest takes a seat out of turn until its consumer has room.
func (s *seat) rest() {
	s.turn.Unlink()
	s.consumer.resting.PushBack(&s.turn)
}

// offer ends every event that may have made room at a consumer.
func (en *Engine) offer(c *Consumer) {
	if c.cancelled && c.holds == 0 {
		c.node.Unlink()
	}
	for steps := 0; !c.resting.Empty() && c.hasRoom(); steps++ {
		if en.Overrun(steps) || en.Overdrawn() {
			en.Later(func() { en.offer(c) })
			return
		}
		s := c.resting.Front().Value
		q := s.queue
		en.Spend(3)
		if s.turn.Unlink(); s.special == nil {
			q.ready.PushBack(&s.turn)
		} else {
			q.policy.ready(s)
		}
		if q.serve(); c.Pattern {
			q.stock.Owner.ForgetIfUnused() // all its messages may have expired
		}
	}
}

// Written reports that a consumer's socket has taken so many more messages,
// with so many bytes of Data.
func (en *Engine) Written(c *Consumer, messages, bytes int) {
	c.written += uint32(messages)
	if c.unwritten -= bytes; c.orphaned > c.unwritten {
		en.setOrphaned(c, c.unwritten)
	}
	for c.Ack == AckAuto && !c.held.Empty() && c.saw(c.held.Front()) {
		en.complete(c.held.Front())
	}
	en.freed.Close()
	en.offer(c)
}

// give delivers a waiting message.
func (en *Engine) give(c *Consumer, n *queued) {
	e := &n.Value
	if e.queue.shared.Unreported > 0 {
		e.queue.report(e)
	}
	en.lend(c, n)
	if c.Ack != AckAuto {
		en.unacked.add(n)
	}
	e.Deliveries++
	e.queue.send(c, &e.Message)
}

// lend makes a consumer the holder of a waiting message.
func (en *Engine) lend(c *Consumer, n *queued) {
	en.detach(n)
	n.Value.holder, n.Value.ordinal = c, c.given
	n.Value.queue.shared.Out++
	c.held.PushBack(n)
	c.holds++
}

// send puts a message in a consumer's outbox.
func (q *Queue) send(c *Consumer, m *message.Message) {
	q.engine.Spend(8)
	c.given++
	c.unwritten += len(m.Data)
	if c.outbox == nil {
		q.host.Served(c)
		c.outbox = make([]message.Message, 0, c.lastTaken)
	}
	c.outbox = append(c.outbox, *m)
}

// setOrphaned counts messages that the consumer's output keeps alive though it does not
// hold them: a browser's, and those acknowledged or refused before they were written.
func (en *Engine) setOrphaned(c *Consumer, bytes int) {
	en.orphans.Add(bytes - c.orphaned)
	c.orphaned = bytes
}

func (c *Consumer) hasRoom() bool {
	return !c.cancelled && c.unwritten < *c.Window && (c.Ack == AckAuto || c.holds < c.Prefetch || c.Browse)
}

// saw reports whether a message that the consumer holds has been wholly written.
func (c *Consumer) saw(n *queued) bool { return n.Value.before(c.written) }

// before reports whether a held message was delivered before the one with this ordinal.
func (e *entry) before(ordinal uint32) bool { return int32(ordinal-e.ordinal) > 0 }
