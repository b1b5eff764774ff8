package dest

import (
	"cmp"
	"slices"
	"time"

	"xtomp/internal/timers"
	"xtomp/limits"
)

// A queue is the state of a lane that gives each message to one consumer.
// After every event, either no message is waiting or no consumer is ready.
type queue struct {
	waiting list[entry]
	delayed list[entry]     // backing off after a NACK
	ready   list[*Consumer] // who has room, in turn
	out     int             // messages that consumers hold
}

// An entry is a message in a queue. It is in exactly one list: waiting,
// delayed or its holder's.
type entry struct {
	Message
	lane    *lane
	holder  *Consumer
	ordinal uint32 // which of the holder's deliveries it was
	nacks   uint8
	alarm   timers.Timer[*queued] // its expiry or the end of its back-off; not set while held
}

type queued = node[entry]

func (q *queue) empty() bool {
	return q == nil || q.waiting.front == nil && q.delayed.front == nil && q.out == 0
}

func (l *lane) openQueue() *queue {
	if l.queue == nil {
		l.queue = new(queue)
	}
	return l.queue
}

func (t *Table) enqueue(l *lane, msgs []Message, promised bool) (int, *limits.Error) {
	taken, err := t.enqueueSome(l, msgs, promised)
	if taken == 0 {
		return 0, err
	}
	// Serving drops what came expired, which may have made room for more.
	for ; taken < len(msgs); taken++ {
		if _, err := t.enqueueSome(l, msgs[taken:taken+1], promised); err != nil {
			return taken, err
		}
	}
	return taken, nil
}

func (t *Table) enqueueSome(l *lane, msgs []Message, promised bool) (int, *limits.Error) {
	q := l.openQueue()
	copies, err := t.keep(l.of, msgs, promised)
	for i := range copies {
		n := t.newEntry()
		n.value.Message, n.value.lane, n.value.alarm.Value = copies[i], l, n
		q.waiting.pushBack(n)
		t.alarms.Set(&n.value.alarm, n.value.Expires)
	}
	clear(copies)
	t.serve(q)
	return len(copies), err
}

// serve gives waiting messages to ready consumers, one each in turn.
func (t *Table) serve(q *queue) {
	for q.waiting.front != nil && q.ready.front != nil {
		n := q.waiting.front
		if n.value.expired(t.now) {
			t.abandon(n, expired)
			continue
		}
		t.give(q.ready.front.value, n)
	}
}

// detach takes a message out of wherever it is.
func (t *Table) detach(n *queued) {
	e := &n.value
	n.unlink()
	t.alarms.Set(&n.value.alarm, 0)
	if c := e.holder; c != nil {
		if c.Ack != AckAuto {
			t.unacked.remove(n)
		}
		if !c.cancelled && !c.saw(n) {
			t.setOrphaned(c, c.orphaned+len(e.Data))
		}
		c.holds--
		e.lane.queue.out--
		e.holder = nil
	}
}

// remove ends a message's stay in its queue.
func (t *Table) remove(n *queued) { t.Memory.Add(limits.Stored, -t.takeOut(n)) }

// takeOut is remove, but leaves the caller to give back the cost. Doing so once
// for many messages spares the budget, which all loops share.
func (t *Table) takeOut(n *queued) (cost int) {
	t.detach(n)
	t.addDepth(n.value.lane.of, -1)
	if n.value.lane.of.rule.Borrowed {
		t.Effects.Released = append(t.Effects.Released, Release{ID: n.value.ID})
	}
	return n.value.cost()
}

// complete is takeOut for a message that nothing will look at again.
func (t *Table) complete(n *queued) (cost int) {
	const mostSpare = 4096
	if cost = t.takeOut(n); len(t.spare) < mostSpare {
		*n = queued{}
		t.spare = append(t.spare, n)
	}
	return cost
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
	t.giveUp(n.value.lane.of, &n.value.Message, why)
	t.remove(n)
}

// takeBack returns messages from their holder to the front of the queue, in
// the order given, unless they have used up their deliveries.
func (t *Table) takeBack(returned []*queued, nacked bool) {
	for _, n := range returned {
		if most := n.value.lane.of.rule.MaxDeliveries; most > 0 && int(n.value.Deliveries) >= most {
			t.abandon(n, exhausted)
		} else if n.value.lane.of.rule.Borrowed {
			t.giveBack(n, nacked)
		}
	}
	for _, n := range slices.Backward(returned) {
		if n.value.holder != nil {
			t.putFirst(n)
		}
	}
}

func (t *Table) putFirst(n *queued) {
	t.detach(n)
	n.value.lane.queue.waiting.pushFront(n)
	t.alarms.Set(&n.value.alarm, n.value.Expires)
}

// restAfter returns how long a message rests after so many NACKs.
func restAfter(nacks int) time.Duration {
	const first, longest = 10 * time.Millisecond, 5 * time.Second
	if nacks < 2 {
		return 0
	}
	return min(first<<min(nacks-2, 14), longest)
}

// backOff sets a waiting message aside if it has been refused more than once.
func (t *Table) backOff(n *queued) {
	e := &n.value
	if e.nacks = min(e.nacks+1, 16); e.nacks > 1 && n.in != nil {
		n.unlink()
		e.lane.queue.delayed.pushBack(n)
		t.alarms.Set(&n.value.alarm, timers.Earliest(e.Expires, t.now+restAfter(int(e.nacks))))
	}
}

// ringAlarms handles up to so many messages whose expiry or back-off is due.
func (t *Table) ringAlarms(most int) {
	var due []*queued
	for range most {
		n, ok := t.alarms.Pop(t.now)
		if !ok {
			break
		}
		due = append(due, n)
	}
	slices.SortFunc(due, func(a, b *queued) int { return cmp.Compare(a.value.ID, b.value.ID) })

	rested := slices.DeleteFunc(due, func(n *queued) bool {
		if !n.value.expired(t.now) {
			return false
		}
		t.abandon(n, expired)
		t.tidyLane(n.value.lane)
		t.forgetIfUnused(n.value.lane.of)
		return true
	})
	for _, n := range slices.Backward(rested) {
		t.putFirst(n)
	}
	for _, n := range rested {
		t.serve(n.value.lane.queue)
	}
}
