package dest

import (
	"cmp"

	"xtomp/dest/internal/list"
	"xtomp/internal/fifo"
	"xtomp/internal/selector"
	"xtomp/limits"
)

// An AckMode says when a consumer is done with a message.
type AckMode uint8

// The modes of the ack header.
const (
	AckAuto       AckMode = iota // once it is wholly written to the socket
	AckClient                    // on an ACK for it or for a later delivery
	AckIndividual                // on an ACK for it
)

// A Consumer is one subscription to a queue. Set the exported fields and pass
// it to [Table.Consume]. Only Window may be changed afterwards, between events.
type Consumer struct {
	// Connection is who may acknowledge its messages.
	Connection uint64
	// Ack is the subscription's ack mode.
	Ack AckMode
	// Prefetch bounds its unacknowledged messages, except under [AckAuto].
	Prefetch int
	// Window bounds the bytes of Data that it has been given and has not
	// reported as [Table.Written]. One message always fits.
	Window int
	// Local belongs to the caller. The table never looks at it.
	Local any

	// Selector, if set, picks its messages. The others keep their order.
	Selector *selector.Selector
	// NoLocal leaves out the messages that Connection sent.
	NoLocal bool
	// NackOne makes a NACK cover one message, even under [AckClient].
	NackOne bool
	// Exclusive consumers shut out the others: the oldest gets every message.
	Exclusive bool
	// Browse gives it copies of the waiting messages, and then an empty one with
	// the header browser:end. It holds none of them.
	Browse bool
	// Pattern makes the name a wildcard. It stands for every unfiltered queue of
	// this table, present or future, that [Table.MayRead] shows to Viewer.
	Pattern bool
	// Viewer and User say who it is. They must be allowed all that feeds the
	// queue, and the queue itself if that is [Declaration.Private].
	Viewer any
	User   string
	// Declaration, if set, is made first. If the consumer is refused, a queue
	// that the declaration made is deleted.
	Declaration *Declaration

	seat    seat                 // at its queue, unless it has a pattern
	watch   *watch               // if it has
	resting list.List[*seat]     // its seats that wait for it to have room
	node    list.Node[*Consumer] // in Table.consumers

	held        list.List[entry] // in delivery order
	holds       int
	settlements fifo.Queue[*settlement] // the oldest is under way
	given       uint32                  // deliveries ever; it may wrap
	written     uint32                  // how many of those reached the socket
	unwritten   int                     // the bytes of the rest
	orphaned    int                     // how many of those bytes it does not hold
	lastTaken   int                     // a guess at how large the next outbox will be
	outbox      []Message
	cancelled   bool
}

// A seat is a consumer's place at one queue.
type seat struct {
	consumer  *Consumer
	partition *partition
	node      list.Node[*seat] // in the queue's seats
	turn      list.Node[*seat] // among the ready, or else in the consumer's resting
	special   *special         // its part in the queue's policy, if there is one
}

// Take returns the messages that the consumer was given since the last call.
func (c *Consumer) Take() []Message {
	msgs := c.outbox
	if msgs != nil {
		c.outbox, c.lastTaken = nil, len(msgs)
	}
	return msgs
}

// Consume adds a consumer to a queue.
func (t *Table) Consume(name, filter string, c *Consumer) (err *limits.Error) {
	if c.Pattern {
		return t.consumePattern(name, c)
	}
	var d *destination
	existed := t.byName[name] != nil
	if c.Declaration != nil {
		d, err = t.declare(c.Declaration)
	} else {
		d, err = t.open([]byte(name))
	}
	if err != nil {
		return err
	}
	var p *partition
	if err = t.mayConsume(d, c); err == nil {
		p, err = t.addSubscriber(d, filter)
	}
	if err != nil {
		if !existed && d.declared != nil {
			t.deleteQueue(d)
		}
		t.forgetIfUnused(d)
		return err
	}
	t.enlist(c)
	t.sit(&c.seat, c, p)
	t.offer(c)
	return nil
}

func (t *Table) mayConsume(d *destination, c *Consumer) *limits.Error {
	if d.rule.Borrowed && c.needsPolicy() {
		return limits.Syntax.Errorf("%q is shared, so its consumers take its messages as they come: none can select, browse or be exclusive", d.name)
	}
	if d.declared == nil {
		return nil
	}
	return cmp.Or(d.checkLock(c.Connection), d.checkUser(c.User), t.checkFeeds(d, c.Viewer, c.feed()))
}

// Recheck gives a consumer a new viewer, and says why it may no longer consume, if so.
// The caller must then cancel it. A pattern's consumer only gains and loses queues.
func (t *Table) Recheck(c *Consumer, viewer any) *limits.Error {
	was := c.Viewer
	switch c.Viewer = viewer; {
	case c.cancelled:
	case c.Pattern:
		if viewer != was {
			t.reseatAll()
		}
	case c.seat.partition != nil:
		return t.mayConsume(c.seat.partition.of, c)
	}
	return nil
}

func (c *Consumer) needsPolicy() bool {
	return c.Selector != nil || c.needsOwnView()
}

// needsOwnView reports whether what the consumer is given depends on who it is.
func (c *Consumer) needsOwnView() bool { return c.NoLocal || c.Exclusive || c.Browse || c.screened() }

func (t *Table) enlist(c *Consumer) {
	c.node.Value = c
	t.consumers.PushBack(&c.node)
}

// sit gives a consumer a seat, which rests until the consumer is next offered.
func (t *Table) sit(s *seat, c *Consumer, p *partition) {
	q := p.openQueue()
	s.consumer, s.partition, s.node.Value, s.turn.Value = c, p, s, s
	if q.policy != nil || c.needsPolicy() {
		t.openPolicy(p).seat(s)
	}
	q.seats.PushBack(&s.node)
	c.resting.PushBack(&s.turn)
}

// unseat undoes sit. The caller must serve the queue.
func (s *seat) unseat() {
	s.node.Unlink()
	s.turn.Unlink()
	if s.special != nil {
		s.partition.queue.policy.unseat(s)
	}
}

// rest takes a seat out of turn until its consumer has room.
func (s *seat) rest() {
	s.turn.Unlink()
	s.consumer.resting.PushBack(&s.turn)
}

// offer ends every event that may have made room at a consumer.
func (t *Table) offer(c *Consumer) {
	if c.cancelled && c.holds == 0 {
		c.node.Unlink()
	}
	for steps := 0; !c.resting.Empty() && c.hasRoom(); steps++ {
		if t.overrun(steps) {
			t.later(func() { t.offer(c) })
			return
		}
		s := c.resting.Front().Value
		p := s.partition
		t.Work.Spend(3)
		if s.turn.Unlink(); s.special == nil {
			p.queue.ready.PushBack(&s.turn)
		} else {
			p.queue.policy.ready(s)
		}
		if t.serve(p); c.Pattern {
			t.forgetIfUnused(p.of) // all its messages may have expired
		}
	}
}

// Written reports that a consumer's socket has taken so many more messages,
// with so many bytes of Data.
func (t *Table) Written(c *Consumer, messages, bytes int) {
	c.written += uint32(messages)
	if c.unwritten -= bytes; c.orphaned > c.unwritten {
		t.setOrphaned(c, c.unwritten)
	}
	for c.Ack == AckAuto && !c.held.Empty() && c.saw(c.held.Front()) {
		t.complete(c.held.Front())
	}
	t.freed.Close()
	t.offer(c)
}

// give delivers a waiting message.
func (t *Table) give(c *Consumer, n *queued) {
	e := &n.Value
	if declared := e.partition.of.declared; declared != nil && declared.unreported > 0 {
		declared.report(e)
	}
	t.lend(c, n)
	if c.Ack != AckAuto {
		t.unacked.add(n)
	}
	e.Deliveries++
	t.send(c, &e.Message)
}

// lend makes a consumer the holder of a waiting message.
func (t *Table) lend(c *Consumer, n *queued) {
	t.detach(n)
	n.Value.holder, n.Value.ordinal = c, c.given
	n.Value.partition.of.out++
	c.held.PushBack(n)
	c.holds++
}

// send puts a message in a consumer's outbox.
func (t *Table) send(c *Consumer, m *Message) {
	t.Work.Spend(8)
	c.given++
	c.unwritten += len(m.Data)
	if c.outbox == nil {
		t.Effects.Served = append(t.Effects.Served, c)
		c.outbox = make([]Message, 0, c.lastTaken)
	}
	c.outbox = append(c.outbox, *m)
}

// setOrphaned counts messages that the consumer's output keeps alive though it does not
// hold them: a browser's, and those acknowledged or refused before they were written.
func (t *Table) setOrphaned(c *Consumer, bytes int) {
	t.orphans.Add(bytes - c.orphaned)
	c.orphaned = bytes
}

func (c *Consumer) hasRoom() bool {
	return !c.cancelled && c.unwritten < c.Window && (c.Ack == AckAuto || c.holds < c.Prefetch || c.Browse)
}

// saw reports whether a message that the consumer holds has been wholly written.
func (c *Consumer) saw(n *queued) bool { return n.Value.before(c.written) }

// before reports whether a held message was delivered before the one with this ordinal.
func (e *entry) before(ordinal uint32) bool { return int32(ordinal-e.ordinal) > 0 }
