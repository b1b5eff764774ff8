package dest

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
	paused    []*partition
}

// Holds reports whether a connection has been given the message with this id,
// and has yet to acknowledge or refuse it.
func (t *Table) Holds(connection, id uint64) bool { return t.holding(connection, id) != nil }

func (t *Table) holding(connection, id uint64) *queued {
	n := t.unacked.find(id)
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
func (t *Table) Ack(connection uint64, ids ...uint64) {
	for _, id := range ids {
		n := t.holding(connection, id)
		if n == nil {
			continue
		}
		c := n.Value.holder
		if c.Ack == AckClient && (c.settlements.Len() > 0 || n.Value.ordinal-c.held.Front().Value.ordinal > mostSteps) {
			t.settle(&settlement{consumer: c, verdict: acknowledge, end: n.Value.ordinal + 1})
			continue
		}
		for c.Ack == AckClient && c.held.Front() != n {
			t.complete(c.held.Front())
		}
		if t.complete(n); !c.resting.Empty() {
			t.offer(c)
		}
	}
	t.freed.Close()
}

// Nack covers the same messages as [Table.Ack] of that id, and returns them to the queue
// or, without again, makes them dead letters.
func (t *Table) Nack(connection, id uint64, again bool) {
	n := t.holding(connection, id)
	if n == nil {
		return
	}
	verdict := reject
	if again {
		verdict = requeue
	}
	if c := n.Value.holder; c.Ack == AckClient && !c.NackOne {
		t.settle(&settlement{consumer: c, verdict: verdict, end: n.Value.ordinal + 1})
	} else {
		t.settleOne(n, verdict)
	}
}

// Withhold takes back a message that a consumer was given and will never see,
// whatever its ack mode. That counts as a NACK, so a message that is withheld
// again and again backs off. [Table.Written] must still be told of it.
func (t *Table) Withhold(c *Consumer, id uint64) {
	n := t.unacked.find(id)
	if c.Ack == AckAuto {
		for n = c.held.Front(); n != nil && n.Value.ID != id; n = n.Next() {
			t.Work.Spend(1)
		}
	}
	if n != nil && n.Value.holder == c && !n.Value.isSettled() {
		t.settleOne(n, requeue)
	}
}

// Cancel ends a subscription and returns its messages to the front of the
// queue. Those that never reached the socket do not count as delivered.
//
// If partial is set, the first unwritten message is on its way out. It counts
// as delivered, and with finishing an [AckAuto] consumer also keeps it, until
// [Table.Written] or a second Cancel says how that went.
func (t *Table) Cancel(c *Consumer, partial, finishing bool) {
	s := &settlement{consumer: c, verdict: reclaim, end: c.given, written: c.written, partial: partial, finishing: finishing && c.Ack == AckAuto}
	wasActive := !c.cancelled
	c.cancelled, c.outbox = true, nil
	t.setOrphaned(c, 0)
	if p := c.seat.partition; wasActive && p != nil {
		s.pause(p) // its groups must not move on ahead of their messages
		c.seat.unseat()
		t.removeSubscriber(p)
	}
	if c.Ack == AckAuto {
		t.settleNow(s) // its window bounds what it holds
	} else {
		t.settle(s)
	}
	if wasActive && c.Pattern {
		t.unwatch(c)
	}
}

// settle starts a settlement of a consumer's oldest messages, after those that it has already.
func (t *Table) settle(s *settlement) {
	c := s.consumer
	if c.settlements.Push(s); c.settlements.Len() > 1 {
		return
	}
	step := func() bool {
		for range 8 {
			if t.stepSettlement(*c.settlements.At(0)) {
				continue
			}
			if c.settlements.Pop(); c.settlements.Len() == 0 {
				break
			}
		}
		t.freed.Close()
		return c.settlements.Len() > 0
	}
	t.jobs.Start(t.Work, step)
}

func (t *Table) settleOne(n *queued, v verdict) {
	t.settleNow(&settlement{consumer: n.Value.holder, verdict: v, start: n.Prev(), at: n.Prev(), end: n.Value.ordinal + 1})
}

func (t *Table) settleNow(s *settlement) {
	for t.stepSettlement(s) {
	}
	t.freed.Close()
}

func (t *Table) stepSettlement(s *settlement) (more bool) {
	c := s.consumer
	t.Work.Spend(8)
	if !s.returning {
		if n := c.held.After(s.at); n != nil && n.Value.before(s.end) {
			t.judge(s, n)
		} else {
			s.returning = true
		}
		return true
	}
	if n := s.at; n != s.start {
		s.at = n.Prev()
		t.putFirst(n)
		return true
	}
	// The consumer takes its turn before the messages are served, and may get them again.
	if t.offer(c); len(s.paused) == 0 {
		return false
	}
	p := s.paused[0]
	if s.verdict == requeue && t.shorten(p) { // what a NACK returns counts as waiting, if only for a moment
		return true
	}
	s.paused = s.paused[1:]
	p.queue.pauses--
	p.of.pins--
	t.serve(p)
	t.tidyPartition(p)
	t.tidy(p.of)
	return len(s.paused) > 0
}

// judge disposes of one message, or passes over it if it is to go back first.
func (t *Table) judge(s *settlement, n *queued) {
	e := &n.Value
	if s.verdict == acknowledge {
		t.complete(n)
		return
	}
	started := s.partial && e.ordinal == s.written
	if started && s.finishing { // it is the first, since all before it are written and done with
		s.start, s.at = n, n
		return
	}
	s.pause(e.partition)
	delivered := s.verdict != reclaim || started || e.before(s.written)
	if !delivered {
		e.Deliveries--
	}
	switch d := e.partition.of; {
	case s.verdict == reject:
		t.abandon(n, rejected)
	case delivered && !t.Stopping && d.rule.MaxDeliveries > 0 && int(e.Deliveries) >= d.rule.MaxDeliveries:
		t.abandon(n, exhausted)
	case d.rule.Borrowed:
		t.giveBack(n, s.verdict == requeue)
	case s.verdict == requeue && !d.gone:
		t.backOff(n)
	}
	if e.holder != nil {
		s.at = n
	}
}

// pause keeps a queue from serving, or being forgotten, until the settlement ends.
func (s *settlement) pause(p *partition) {
	if last := len(s.paused) - 1; last < 0 || s.paused[last] != p {
		s.paused = append(s.paused, p)
		p.queue.pauses++
		p.of.pins++
	}
}
