package queue

import (
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/turn"
)

// A verdict says what becomes of the messages that a settlement covers.
type verdict uint8

const (
	acknowledge verdict = iota
	reject              // they become dead letters
	requeue             // after a NACK
	reclaim             // from a consumer that has left
)

// A settlement disposes of a run of one consumer's messages. The run may be of any
// length, so it is a job. Meanwhile its messages stay in the consumer's list, but
// no ACK can reach them, and the queues that they return to are paused.
//
// It first goes forward, so that dead letters keep their order, and passes over
// the messages that return. Then it goes back over those, putting each first.
type settlement struct {
	consumer *Consumer
	verdict  verdict
	start    *queued // the message before the run, or nil
	end      uint32  // the ordinal after the run
	// For reclaim: the deliveries that reached the socket, and whether the next was begun.
	written            uint32
	partial, finishing bool

	at        *queued // the last message that was passed over, or start
	returning bool
	paused    []*Queue
	done      func() // may be nil
}

// Holds reports whether a connection has been given the message with this id,
// and has yet to acknowledge or refuse it.
func (en *Engine) Holds(connection, id uint64) bool { return en.holding(connection, id) != nil }

func (en *Engine) holding(connection, id uint64) *queued {
	n := en.unacked.find(id)
	if n == nil || n.Value.holder.Connection != connection || n.Value.isSettled() {
		return nil
	}
	return n
}

// isSettled reports whether a held message is only waiting for its settlement to come to it.
func (e *entry) isSettled() bool {
	pending := &e.holder.settlements
	return pending.Len() > 0 && e.before((*pending.At(pending.Len() - 1)).end)
}

// Ack removes messages from their queues, and under [AckClient] the earlier
// deliveries too. An id that the connection does not hold is ignored.
func (en *Engine) Ack(connection uint64, ids ...uint64) {
	for _, id := range ids {
		n := en.holding(connection, id)
		if n == nil {
			continue
		}
		c := n.Value.holder
		if c.Ack == AckClient && !en.coversFew(n) {
			en.settle(&settlement{consumer: c, verdict: acknowledge, end: n.Value.ordinal + 1})
			continue
		}
		for c.Ack == AckClient && c.held.Front() != n {
			en.complete(c.held.Front())
		}
		if en.complete(n); !c.resting.Empty() {
			en.offer(c)
		}
	}
	en.freed.Close()
}

// coversFew reports whether a cumulative ACK can be done at once, without a settlement.
func (en *Engine) coversFew(n *queued) bool {
	c := n.Value.holder
	covered := n.Value.ordinal - c.held.Front().Value.ordinal
	return c.settlements.Len() == 0 && covered <= turn.MostSteps && !en.Overrun(int(covered))
}

// Nack covers the same messages as [Engine.Ack] of that id, and returns them to the queue
// or, without again, makes them dead letters.
func (en *Engine) Nack(connection, id uint64, again bool) {
	n := en.holding(connection, id)
	if n == nil {
		return
	}
	verdict := reject
	if again {
		verdict = requeue
	}
	if c := n.Value.holder; c.Ack == AckClient && !c.NackOne {
		en.settle(&settlement{consumer: c, verdict: verdict, end: n.Value.ordinal + 1})
	} else {
		en.settleOne(n, verdict)
	}
}

// Withhold takes back a message that a consumer was given and will never see,
// whatever its ack mode. That counts as a NACK, so a message that is withheld
// again and again backs off. [Engine.Written] must still be told of it.
func (en *Engine) Withhold(c *Consumer, id uint64) {
	n := en.unacked.find(id)
	if c.Ack == AckAuto {
		for n = c.held.Front(); n != nil && n.Value.ID != id; n = n.Next() {
			en.Spend(1)
		}
	}
	if n != nil && n.Value.holder == c && !n.Value.isSettled() {
		en.settleOne(n, requeue)
	}
}

// Cancel ends a subscription and returns its messages to the front of the
// queue. Those that never reached the socket do not count as delivered.
//
// If partial is set, the first unwritten message is on its way out. It counts
// as delivered, and with finishing an [AckAuto] consumer also keeps it, until
// [Engine.Written] or a second Cancel says how that went.
//
// Once the messages are back it calls returned, unless that is nil.
func (en *Engine) Cancel(c *Consumer, partial, finishing bool, returned func()) {
	s := &settlement{consumer: c, verdict: reclaim, end: c.given, written: c.written, partial: partial, finishing: finishing && c.Ack == AckAuto, done: returned}
	active := !c.cancelled
	c.cancelled, c.outbox = true, nil
	en.setOrphaned(c, 0)
	if q := c.seat.queue; active && q != nil {
		s.pause(q) // its groups must not move on ahead of their messages
		c.seat.unseat()
		q.named--
		q.host.Left()
	}
	if c.Ack == AckAuto {
		en.settleNow(s) // its window bounds what it holds
	} else {
		en.settle(s)
	}
}

// settle starts a settlement of a consumer's oldest messages, after those that it has already.
func (en *Engine) settle(s *settlement) {
	c := s.consumer
	if c.settlements.Push(s); c.settlements.Len() > 1 {
		return
	}
	step := func() bool {
		for range 8 {
			if en.stepSettlement(*c.settlements.At(0)) {
				continue
			}
			if c.settlements.Pop(); c.settlements.Len() == 0 {
				break
			}
		}
		en.freed.Close()
		return c.settlements.Len() > 0
	}
	en.Start(step)
}

func (en *Engine) settleOne(n *queued, v verdict) {
	en.settleNow(&settlement{consumer: n.Value.holder, verdict: v, start: n.Prev(), at: n.Prev(), end: n.Value.ordinal + 1})
}

func (en *Engine) settleNow(s *settlement) {
	for en.stepSettlement(s) {
	}
	en.freed.Close()
}

func (en *Engine) stepSettlement(s *settlement) (more bool) {
	c := s.consumer
	en.Spend(8)
	if !s.returning {
		if n := c.held.After(s.at); n != nil && n.Value.before(s.end) {
			en.judge(s, n)
		} else {
			s.returning = true
		}
		return true
	}
	if n := s.at; n != s.start {
		s.at = n.Prev()
		en.putFirst(n)
		return true
	}
	// The consumer takes its turn before the messages are served, and may get them again.
	if en.offer(c); len(s.paused) == 0 {
		if s.done != nil {
			s.done()
		}
		return false
	}
	q := s.paused[0]
	if s.verdict == requeue && q.shorten() { // what a NACK returns counts as waiting, if only for a moment
		return true
	}
	s.paused = s.paused[1:]
	q.pauses--
	q.stock.Pins--
	q.serve()
	q.host.Tidy(true)
	return len(s.paused) > 0 || s.done != nil
}

// judge disposes of one message, or passes over it if it is to go back first.
func (en *Engine) judge(s *settlement, n *queued) {
	e := &n.Value
	if s.verdict == acknowledge {
		en.complete(n)
		return
	}
	started := s.partial && e.ordinal == s.written
	if started && s.finishing { // it is the first, since all before it are written and done with
		s.start, s.at = n, n
		return
	}
	s.pause(e.queue)
	seen := s.verdict != reclaim || e.before(s.written)
	if seen && e.report == unseenReport {
		e.report = seenReport
	}
	delivered := seen || started
	if !delivered {
		e.Deliveries--
	}
	switch q := e.queue; {
	case s.verdict == reject:
		en.abandon(n, message.Rejected)
	case delivered && !en.Stopped && q.shared.MaxDeliveries > 0 && int(e.Deliveries) >= q.shared.MaxDeliveries:
		en.abandon(n, message.Exhausted)
	case q.shared.Borrowed:
		en.giveBack(n, s.verdict == requeue)
	case s.verdict == requeue && !q.stock.Gone:
		en.backOff(n)
	}
	if e.holder != nil {
		s.at = n
	}
}

// pause keeps a queue from serving, or being forgotten, until the settlement ends.
func (s *settlement) pause(q *Queue) {
	if last := len(s.paused) - 1; last < 0 || s.paused[last] != q {
		s.paused = append(s.paused, q)
		q.pauses++
		q.stock.Pins++
	}
}
