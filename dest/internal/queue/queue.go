package queue

import (
	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/dest/internal/turn"
	"xtomp/limits"
)

// A Queue is the messages and the consumers of one filter value of a destination.
// A nil Queue is empty.
type Queue struct {
	engine *Engine
	host   Host
	stock  *stock.Stock
	shared *Shared

	waiting list.List[entry] // under a policy, only those of the usual priority
	delayed list.List[entry] // backing off after a NACK
	stored  int              // messages anywhere, with those that consumers hold
	cost    int              // the memory of those

	seats    list.List[*seat] // all its consumers
	ready    list.List[*seat] // those that have room, in turn, unless there is a policy
	named    int              // the seats of consumers who named it,
	watchers int              // and those that are a pattern's
	policy   *policy

	displaced int  // the bytes that MakeRoom has freed for the next Feed
	pauses    int  // it serves nobody while messages are on their way back to its front
	unserved  bool // a job is due to serve it
	closed    bool
}

// New returns an empty queue, which pays from a stock.
func (en *Engine) New(host Host, s *stock.Stock, shared *Shared) *Queue {
	return &Queue{engine: en, host: host, stock: s, shared: shared}
}

// Tidy reports whether the queue has no messages, and no job needs it. If it has
// no consumers either, it becomes a plain queue again.
func (q *Queue) Tidy() (idle bool) {
	if q == nil {
		return true
	}
	idle = q.stored == 0 && q.pauses == 0
	if idle && q.policy != nil && q.seats.Empty() {
		q.policy.charge(-q.policy.cost)
		q.policy = nil
	}
	return idle
}

// Close ends an idle queue whose stock's account is about to be closed. Only
// patterns' consumers can still have seats there.
func (q *Queue) Close() {
	if q == nil {
		return
	}
	q.closed = true
	for s := range q.seats.All {
		s.turn.Unlink()
		q.engine.countSeats(s.consumer, -1)
	}
}

// HasPolicy reports whether a message's headers can matter to the queue.
func (q *Queue) HasPolicy() bool { return q != nil && q.policy != nil }

// Enqueue stores copies of as many messages as there is room for, and says why not the next.
func (q *Queue) Enqueue(msgs []message.Message, sender uint64, promised bool) (int, *limits.Error) {
	taken, err := q.enqueueSome(msgs, sender, promised)
	if taken == 0 {
		return 0, err
	}
	// Serving drops what came expired, which may have made room for more.
	for ; taken < len(msgs); taken++ {
		if _, err := q.enqueueSome(msgs[taken:taken+1], sender, promised); err != nil {
			return taken, err
		}
	}
	return taken, nil
}

func (q *Queue) enqueueSome(msgs []message.Message, sender uint64, promised bool) (int, *limits.Error) {
	copies, err := q.stock.Keep(msgs, promised)
	now := q.engine.Stamp(0)
	for i := range copies {
		q.insert(&copies[i], sender, now)
	}
	clear(copies)
	q.serveNew(len(copies))
	return len(copies), err
}

// insert puts a message that has been paid for, and counted in the depth, at the back.
func (q *Queue) insert(m *message.Message, sender uint64, arrived turn.Stamp) *queued {
	n := q.engine.newEntry()
	e := &n.Value
	e.Message = *m
	e.queue, e.alarm.Value, e.sender, e.arrived = q, n, uint32(sender), arrived
	if q.shared.MaxPriority > 0 {
		e.rank = q.shared.rankOf(&e.Message)
	}
	q.stored, q.cost = q.stored+1, q.cost+message.Cost(m)
	q.engine.newest = max(q.engine.newest, m.ID)
	if e.Expires != 0 {
		q.engine.alarms.Set(&e.alarm, e.Expires)
	}
	if q.policy == nil && e.rank == 0 && !e.Grouped {
		q.waiting.PushBack(n)
	} else {
		q.openPolicy().add(n, false)
	}
	return n
}

// serve gives waiting messages to ready consumers, one each in turn.
func (q *Queue) serve() { q.serveNew(0) }

// serveNew serves a queue that has just gained so many messages. It takes that many
// steps whatever the meter says, so that a fleeting message finds a waiting consumer.
func (q *Queue) serveNew(gained int) {
	en := q.engine
	if q.pauses > 0 || q.stock.Gone || en.Stopped {
		return
	}
	for steps := -gained; !en.Overrun(steps); steps++ {
		var more bool
		if q.policy == nil {
			more = en.serveOne(q)
		} else {
			more = q.policy.serveOne()
		}
		if !more && !q.shorten() {
			return
		}
	}
	if !q.unserved {
		q.unserved = true
		en.Later(func() {
			q.unserved = false
			q.serve()
			q.host.Tidy(false)
		})
	}
}

// serveOne takes one step for a queue with no policy, and reports whether there was one to take.
func (en *Engine) serveOne(q *Queue) bool {
	n, next := q.waiting.Front(), q.ready.Front()
	if n == nil || next == nil {
		return false
	}
	s := next.Value
	switch c := s.consumer; {
	case !c.hasRoom(): // it has filled up at another queue, or its window has narrowed
		s.rest()
	case message.Expired(&n.Value.Message, en.Now):
		en.abandon(n, message.Outlived)
	default:
		en.give(c, n)
		if !c.hasRoom() {
			s.rest()
		} else if next.Next() != nil {
			next.Unlink()
			q.ready.PushBack(next)
		}
	}
	return true
}

// lines yields the lists of the messages that no consumer holds, in the order of delivery.
func (q *Queue) lines(yield func(*list.List[entry]) bool) {
	switch {
	case q == nil:
		return
	case q.policy == nil:
		if !yield(&q.waiting) {
			return
		}
	default:
		if !yield(&q.policy.returning) {
			return
		}
		for _, l := range q.policy.levels {
			if !yield(l.waiting) {
				return
			}
		}
	}
	yield(&q.delayed)
}

// oldest returns the message with the lowest id of those that are first in a line, or nil.
func (q *Queue) oldest() (oldest *queued) {
	for line := range q.lines {
		if n := line.Front(); n != nil && (oldest == nil || n.Value.ID < oldest.Value.ID) {
			oldest = n
		}
	}
	return oldest
}
