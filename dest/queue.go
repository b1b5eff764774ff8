package dest

import (
	"cmp"
	"slices"
	"time"

	"xtomp/dest/internal/list"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A queue is the state of a partition that gives each message to one consumer.
// After every event, no consumer that has room wants a waiting message, unless
// a job is due to serve the queue.
type queue struct {
	waiting list.List[entry] // under a policy, only those of the usual priority
	delayed list.List[entry] // backing off after a NACK
	stored  int              // messages anywhere, with those that consumers hold

	seats    list.List[*seat] // all its consumers
	ready    list.List[*seat] // those that have room, in turn, unless there is a policy
	watchers int              // the seats that are a pattern's
	policy   *policy

	pauses   int  // it serves nobody while messages are on their way back to its front
	unserved bool // a job is due to serve it
}

// An entry is a message in a queue. It is in exactly one list: one of those
// that wait, delayed or its holder's. With its node it fills two cache lines.
type entry struct {
	Message
	partition *partition
	holder    *Consumer
	alarm     timers.Timer[*queued] // its expiry or the end of its back-off; not set while held
	ordinal   uint32                // which of the holder's deliveries it was
	sender    uint32                // the low bits of Table.Sender
	arrived   tick
	rank      int16 // its priority, less the usual one
	nacks     uint8
	reports   bool // it has been given a dropped header
}

type queued = list.Node[entry]

// A tick is a coarse time, small enough for every message to have one. It wraps after 497 days.
type tick uint32

const tickLength = 10 * time.Millisecond

func tickAt(now time.Duration) tick { return tick(now / tickLength) }

func (then tick) age(now time.Duration) time.Duration {
	return time.Duration(tickAt(now)-then) * tickLength
}

// idle reports whether the queue has no messages, and no job needs it.
func (q *queue) idle() bool { return q == nil || q.stored == 0 && q.pauses == 0 }

func (q *queue) isWatched() bool { return q != nil && q.watchers > 0 }

// lines yields the lists of the messages that no consumer holds, in the order of delivery.
func (q *queue) lines(yield func(*list.List[entry]) bool) {
	switch {
	case q == nil:
		return
	case q.policy == nil:
		if !yield(&q.waiting) {
			return
		}
	default:
		for _, l := range q.policy.levels {
			if !yield(l.waiting) {
				return
			}
		}
	}
	yield(&q.delayed)
}

// oldest returns the message with the lowest id of those that are first in a line, or nil.
func (q *queue) oldest() (oldest *queued) {
	for line := range q.lines {
		if n := line.Front(); n != nil && (oldest == nil || n.Value.ID < oldest.Value.ID) {
			oldest = n
		}
	}
	return oldest
}

func (p *partition) openQueue() *queue {
	if p.queue == nil {
		p.queue = new(queue)
	}
	return p.queue
}

func (t *Table) enqueue(p *partition, msgs []Message, promised bool) (int, *limits.Error) {
	taken, err := t.enqueueSome(p, msgs, promised)
	if taken == 0 {
		return 0, err
	}
	// Serving drops what came expired, which may have made room for more.
	for ; taken < len(msgs); taken++ {
		if _, err := t.enqueueSome(p, msgs[taken:taken+1], promised); err != nil {
			return taken, err
		}
	}
	return taken, nil
}

func (t *Table) enqueueSome(p *partition, msgs []Message, promised bool) (int, *limits.Error) {
	p.openQueue()
	copies, err := t.keep(p.of, msgs, promised)
	for i := range copies {
		t.insert(p, &copies[i])
	}
	clear(copies)
	t.serveNew(p, len(copies))
	return len(copies), err
}

// insert puts a message that has been paid for, and counted in the depth, at the back.
func (t *Table) insert(p *partition, m *Message) *queued {
	q, d, n := p.queue, p.of, t.newEntry()
	e := &n.Value
	e.Message = *m
	e.partition, e.alarm.Value, e.sender, e.arrived = p, n, uint32(t.Sender), tickAt(t.now)
	if d.rule.Priority || d.declared != nil {
		e.rank = d.rankOf(&e.Message)
	}
	q.stored++
	if e.Expires != 0 {
		t.alarms.Set(&e.alarm, e.Expires)
	}
	if q.policy == nil && e.rank == 0 && !e.Grouped {
		q.waiting.PushBack(n)
	} else {
		t.openPolicy(p).add(n, false)
	}
	return n
}

// putFirst returns a message to the front of its queue, which the caller must serve.
func (t *Table) putFirst(n *queued) {
	p := n.Value.partition
	if p.of.gone {
		t.Counts.Discarded++
		t.remove(n)
		return
	}
	t.detach(n)
	t.alarms.Set(&n.Value.alarm, n.Value.Expires)
	if q := p.queue; q.policy == nil {
		q.waiting.PushFront(n)
	} else {
		q.policy.add(n, true)
	}
}

// serve gives waiting messages to ready consumers, one each in turn.
func (t *Table) serve(p *partition) { t.serveNew(p, 0) }

// serveNew serves a queue that has just gained so many messages. It takes that many
// steps whatever the meter says, so that a fleeting message finds a waiting consumer.
func (t *Table) serveNew(p *partition, gained int) {
	q := p.queue
	if q.pauses > 0 || p.of.gone || t.Stopping {
		return
	}
	for steps := -gained; !t.overrun(steps); steps++ {
		var more bool
		if q.policy == nil {
			more = t.serveOne(q)
		} else {
			more = q.policy.serveOne()
		}
		if !more && !t.shorten(p) {
			return
		}
	}
	if !q.unserved {
		q.unserved = true
		t.later(func() {
			q.unserved = false
			t.serve(p)
			t.tidyPartition(p)
			t.forgetIfUnused(p.of)
		})
	}
}

// serveOne takes one step for a queue with no policy, and reports whether there was one to take.
func (t *Table) serveOne(q *queue) bool {
	n, turn := q.waiting.Front(), q.ready.Front()
	if n == nil || turn == nil {
		return false
	}
	s := turn.Value
	switch c := s.consumer; {
	case !c.hasRoom(): // it has filled up at another queue, or its window has narrowed
		s.rest()
	case n.Value.expired(t.now):
		t.abandon(n, expired)
	default:
		t.give(c, n)
		if !c.hasRoom() {
			s.rest()
		} else if turn.Next() != nil {
			turn.Unlink()
			q.ready.PushBack(turn)
		}
	}
	return true
}

// detach takes a message out of wherever it is.
func (t *Table) detach(n *queued) {
	e := &n.Value
	if c := e.holder; c != nil {
		if c.Ack != AckAuto {
			t.unacked.remove(n)
		}
		if !c.cancelled && !c.saw(n) {
			t.setOrphaned(c, c.orphaned+len(e.Data))
		}
		c.holds--
		e.partition.of.out--
		e.holder = nil
	} else {
		if policy := e.partition.queue.policy; policy != nil {
			policy.marks.Leaving(n)
		}
		if e.alarm.Due() != 0 {
			t.alarms.Set(&e.alarm, 0)
		}
	}
	n.Unlink()
}

// remove ends a message's stay in its queue.
func (t *Table) remove(n *queued) {
	t.takeOut(n)
	t.freed.Close()
}

// takeOut is remove, but leaves the caller to close Table.freed. Doing so once
// for many messages spares the budget, which all loops share.
func (t *Table) takeOut(n *queued) {
	p := n.Value.partition
	t.Work.Spend(5)
	t.detach(n)
	t.addDepth(p.of, -1)
	p.queue.stored--
	p.of.account.Move(&t.freed, n.Value.cost())
	if p.of.rule.Borrowed {
		t.Effects.Released = append(t.Effects.Released, Release{ID: n.Value.ID})
	}
}

// complete is takeOut for a message that nothing will look at again.
func (t *Table) complete(n *queued) {
	const mostSpare = 4096
	p := n.Value.partition
	if t.takeOut(n); len(t.spare) < mostSpare {
		*n = queued{}
		t.spare = append(t.spare, n)
	}
	if p.subscribers == 0 { // its holder was a pattern's consumer, or has left
		t.tidyPartition(p)
		t.tidy(p.of)
	}
}

func (t *Table) newEntry() *queued {
	last := len(t.spare) - 1
	if last < 0 {
		return new(queued)
	}
	n := t.spare[last]
	t.spare[last], t.spare = nil, t.spare[:last]
	return n
}

func (t *Table) abandon(n *queued, why reason) {
	d := n.Value.partition.of
	if n.Value.reports && n.Value.holder == nil && n.Value.Deliveries == 0 && d.declared != nil {
		d.declared.unreported += reported(&n.Value.Message)
	}
	t.giveUp(d, &n.Value.Message, why)
	t.remove(n)
}

// restAfter returns how long a message rests after so many NACKs.
func restAfter(nacks int) time.Duration {
	const first, longest = 10 * time.Millisecond, 5 * time.Second
	if nacks < 2 {
		return 0
	}
	return min(first<<min(nacks-2, 14), longest)
}

// backOff counts a NACK, and sets the message aside unless that was its first.
func (t *Table) backOff(n *queued) {
	e := &n.Value
	if e.nacks = min(e.nacks+1, 16); e.nacks > 1 {
		t.detach(n)
		e.partition.queue.delayed.PushBack(n)
		t.alarms.Set(&e.alarm, timers.Earliest(e.Expires, t.now+restAfter(int(e.nacks))))
	}
}

// ringAlarms handles some of the messages whose expiry or back-off is due.
func (t *Table) ringAlarms() {
	var due []*queued
	for len(due) < mostSteps && !t.overrun(len(due)) {
		n, ok := t.alarms.Pop(t.now)
		if !ok {
			break
		}
		t.Work.Spend(100 + 2*n.Value.effort()) // in advance, for the dead letter that it may become
		due = append(due, n)
	}
	slices.SortFunc(due, func(a, b *queued) int { return cmp.Compare(a.Value.ID, b.Value.ID) })

	rested := slices.DeleteFunc(due, func(n *queued) bool {
		p := n.Value.partition
		if !n.Value.expired(t.now) && !p.of.gone {
			return false
		}
		t.abandon(n, expired)
		t.tidyPartition(p)
		t.forgetIfUnused(p.of)
		return true
	})
	for _, n := range slices.Backward(rested) {
		t.putFirst(n)
	}
	for _, n := range rested {
		t.serve(n.Value.partition)
	}
}
