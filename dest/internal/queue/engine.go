// Package queue gives each message to one consumer, and keeps it until that
// consumer is done with it. It knows nothing of names, rules or topics.
//
// A plain [Queue] gives its oldest message to its consumers in turn, until a
// selector, priority, group, exclusive consumer or browser calls for a policy.
// After every event, no consumer that has room wants a waiting message, unless
// a job is due to serve the queue.
package queue

import (
	"cmp"
	"slices"
	"time"

	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/dest/internal/turn"
	"xtomp/internal/memory"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// An Engine runs the queues and consumers of one table. It must not be copied.
type Engine struct {
	*stock.Depot
	// Stopped keeps every queue from delivering, and every message from running out of deliveries.
	Stopped bool

	alarms    timers.Heap[*queued]
	consumers list.List[*Consumer] // those that are subscribed or still hold messages
	seated    map[uint64]int       // the memory of each connection's seats by patterns
	unacked   unackedIndex
	newest    uint64         // the highest id that any queue has stored
	spare     []*queued      // for the next messages, so that a queue in flow makes less garbage
	orphans   memory.Account // see setOrphaned
	freed     memory.Account // what this event has freed, for the shared budget to hear of once
}

// Open readies an engine.
func (en *Engine) Open(depot *stock.Depot) {
	en.seated = map[uint64]int{}
	en.Depot, en.orphans, en.freed = depot, memory.Open(depot.Budget, limits.Replay), memory.Open(depot.Budget, limits.Stored)
}

// Orphaned returns the bytes that are charged to the engine and to no queue.
func (en *Engine) Orphaned() int { return en.orphans.Held() }

// A Host is the part of a destination that a queue belongs to.
type Host interface {
	// Served says that a consumer now has messages to [Consumer.Take].
	Served(c *Consumer)
	// Released says that a message has left a borrowed queue. If it is returned,
	// it is still to be delivered, after resting so long.
	Released(id uint64, returned bool, rest time.Duration)
	// Left says that a consumer which named the queue has been cancelled.
	Left()
	// Tidy says that the queue may now be idle, and whether a client's use made it so.
	Tidy(used bool)
	// EndOfBrowse returns the message that follows a browser's last.
	EndOfBrowse() message.Message
}

// Settings are those of a destination's rule and declaration.
type Settings struct {
	// Borrowed releases the messages that come back from a consumer, and does not serve them again.
	Borrowed bool
	// MaxDeliveries bounds the deliveries of one message, if it is not 0.
	MaxDeliveries int
	// MaxLength bounds the waiting messages, if it is not 0, by giving up on the
	// oldest. If it is negative, none may wait.
	MaxLength int
	// MaxPriority, if it is not 0, orders by the priority header. A message that has none has UsualPriority.
	MaxPriority, UsualPriority int
	// Reports has the next delivery say how many messages were lost to overflow.
	Reports bool
}

// Shared is what a destination's queues, one for each filter value, have in common.
type Shared struct {
	Settings
	// Out counts the messages that consumers hold.
	Out int
	// Dropped counts the messages lost to overflow, and Unreported those that no consumer has been told of.
	Dropped, Unreported uint64
}

// Due returns when [Engine.RingAlarms] will next have something to do.
func (en *Engine) Due() time.Duration { return en.alarms.Next() }

// RingAlarms handles some of the messages whose expiry or back-off is due.
func (en *Engine) RingAlarms() {
	var due []*queued
	for len(due) < turn.MostSteps && !en.Overrun(len(due)) {
		n, ok := en.alarms.Pop(en.Now)
		if !ok {
			break
		}
		en.Spend(100 + 2*message.Effort(&n.Value.Message)) // in advance, for the dead letter that it may become
		due = append(due, n)
	}
	slices.SortFunc(due, func(a, b *queued) int { return cmp.Compare(a.Value.ID, b.Value.ID) })

	rested := slices.DeleteFunc(due, func(n *queued) bool {
		q := n.Value.queue
		if !message.Expired(&n.Value.Message, en.Now) && !q.stock.Gone {
			return false
		}
		en.abandon(n, message.Outlived)
		q.host.Tidy(false)
		return true
	})
	for _, n := range slices.Backward(rested) {
		en.putFirst(n)
	}
	for _, n := range rested {
		n.Value.queue.serve()
	}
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
func (en *Engine) backOff(n *queued) {
	e := &n.Value
	if e.nacks = min(e.nacks+1, 16); e.nacks > 1 {
		en.detach(n)
		e.queue.delayed.PushBack(n)
		en.alarms.Set(&e.alarm, timers.Earliest(e.Expires, en.Now+restAfter(int(e.nacks))))
	}
}
