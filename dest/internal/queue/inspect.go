package queue

import (
	"time"

	"xtomp/dest/internal/message"
)

// A Stored describes a message in a queue.
type Stored struct {
	message.Message
	// Age is how long the queue has had it.
	Age time.Duration
	// Reports says that it has been given a dropped header.
	Reports bool
}

func (e *entry) stored() Stored {
	return Stored{e.Message, e.queue.engine.Since(e.arrived), e.report != noReport}
}

// Restore puts at the back a message that has been paid for, and counted in the depth.
func (q *Queue) Restore(s *Stored) {
	n := q.insert(&s.Message, 0, q.engine.Stamp(s.Age))
	if s.Reports {
		n.Value.report = unseenReport
	}
}

// Held yields the messages that consumers hold, with the hosts of their queues, as
// they would be if their consumers left.
func (en *Engine) Held(yield func(Host, Stored) bool) {
	for c := range en.consumers.All {
		for n := c.held.Front(); n != nil; n = n.Next() {
			s := n.Value.stored()
			if !c.saw(n) {
				s.Deliveries--
			}
			if !yield(n.Value.queue.host, s) {
				return
			}
		}
	}
}

// Waiting yields the messages that no consumer holds, next first.
func (q *Queue) Waiting(yield func(Stored) bool) {
	q.allWaiting(func(n *queued) bool { return yield(n.Value.stored()) })
}

// allWaiting is Waiting for a caller who may take out the message that it is at.
func (q *Queue) allWaiting(yield func(*queued) bool) {
	for line := range q.lines {
		for next := line.Front(); next != nil; {
			n := next
			if next = n.Next(); !yield(n) {
				return
			}
		}
	}
}

// Purge deletes up to most of the waiting messages, next first.
func (q *Queue) Purge(most int) {
	if q == nil {
		return
	}
	for n := range q.allWaiting {
		if most--; most < 0 {
			break
		}
		q.engine.takeOut(n)
	}
	q.engine.freed.Close()
}

// Age returns how long the queue has had its oldest message. It looks at the
// first of each priority and of each consumer.
func (q *Queue) Age() (age time.Duration) {
	if q == nil {
		return 0
	}
	consider := func(n *queued) {
		if q.engine.Spend(3); n != nil && n.Value.queue == q {
			age = max(age, q.engine.Since(n.Value.arrived))
		}
	}
	for line := range q.lines {
		consider(line.Front())
	}
	for s := range q.seats.All {
		consider(s.consumer.held.Front())
	}
	return age
}

// Consumers yields those that have a seat.
func (q *Queue) Consumers(yield func(*Consumer) bool) {
	if q != nil {
		q.seats.All(func(s *seat) bool { return yield(s.consumer) })
	}
}

// Room returns how many messages, and how many bytes, the consumers of a plain
// queue could take now. It stops counting at most messages.
func (q *Queue) Room(most int) (messages, bytes int) {
	for n := q.ready.Front(); n != nil && messages < most; n = n.Next() {
		c, room := n.Value.consumer, most-messages
		if c.Ack != AckAuto {
			room = min(room, c.Prefetch-c.holds)
		}
		if c.hasRoom() {
			messages, bytes = messages+room, bytes+*c.Window-c.unwritten
		}
	}
	return messages, bytes
}

// Return gives back the messages of a borrowed queue that no consumer has taken.
func (q *Queue) Return() {
	if q.waiting.Empty() {
		return
	}
	for !q.waiting.Empty() {
		q.engine.giveBack(q.waiting.Front(), false)
	}
	q.host.Tidy(true)
}
