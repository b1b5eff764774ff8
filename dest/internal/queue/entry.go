package queue

import (
	"time"

	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/turn"
	"xtomp/internal/timers"
)

// An entry is a message in a queue. It is in exactly one list: one of those
// that wait, delayed or its holder's. With its node it fills two cache lines.
type entry struct {
	message.Message
	queue   *Queue
	holder  *Consumer
	alarm   timers.Timer[*list.Node[entry]] // its expiry or the end of its back-off; not set while held
	ordinal uint32                          // which of the holder's deliveries it was
	sender  uint32                          // the low bits of its publisher's connection
	arrived turn.Stamp
	rank    int16 // its priority, less the usual one
	nacks   uint8
	report  report
}

type queued = list.Node[entry]

func (en *Engine) newEntry() *queued {
	last := len(en.spare) - 1
	if last < 0 {
		return new(queued)
	}
	n := en.spare[last]
	en.spare[last], en.spare = nil, en.spare[:last]
	return n
}

// putFirst returns a message to the front of its queue, which the caller must serve.
func (en *Engine) putFirst(n *queued) {
	q := n.Value.queue
	if q.stock.Gone {
		*en.Totals.Discarded++
		en.remove(n)
		return
	}
	en.detach(n)
	en.alarms.Set(&n.Value.alarm, n.Value.Expires)
	if q.policy == nil {
		q.waiting.PushFront(n)
	} else {
		q.policy.returning.PushFront(n)
	}
}

// detach takes a message out of wherever it is.
func (en *Engine) detach(n *queued) {
	e := &n.Value
	if c := e.holder; c != nil {
		if c.Ack != AckAuto {
			en.unacked.remove(n)
		}
		if !c.cancelled && !c.saw(n) {
			en.setOrphaned(c, c.orphaned+len(e.Data))
		}
		c.holds--
		e.queue.shared.Out--
		e.holder = nil
	} else {
		if policy := e.queue.policy; policy != nil {
			policy.marks.Leaving(n)
		}
		if e.alarm.Due() != 0 {
			en.alarms.Set(&e.alarm, 0)
		}
	}
	n.Unlink()
}

// remove ends a message's stay in its queue.
func (en *Engine) remove(n *queued) {
	en.takeOut(n)
	en.freed.Close()
}

// takeOut is remove, but leaves the caller to close Engine.freed. Doing so once
// for many messages spares the budget, which all loops share.
func (en *Engine) takeOut(n *queued) {
	if en.forget(n); n.Value.queue.shared.Borrowed {
		n.Value.queue.host.Released(n.Value.ID, false, 0)
	}
}

// giveBack releases a message of a borrowed queue that is still to be delivered. The other
// queue counts deliveries and not NACKs, so after a NACK it is the deliveries that set the back-off.
func (en *Engine) giveBack(n *queued, nacked bool) {
	en.forget(n)
	en.freed.Close()
	var rest time.Duration
	if nacked {
		rest = restAfter(int(n.Value.Deliveries))
	}
	n.Value.queue.host.Released(n.Value.ID, true, rest)
}

// forget stops counting a message, and tells nobody.
func (en *Engine) forget(n *queued) {
	q := n.Value.queue
	en.Spend(5)
	en.detach(n)
	q.stock.AddDepth(-1)
	cost := message.Cost(&n.Value.Message)
	q.stored, q.cost = q.stored-1, q.cost-cost
	q.stock.Account.Move(&en.freed, cost)
}

// complete is takeOut for a message that nothing will look at again.
func (en *Engine) complete(n *queued) {
	const mostSpare = 4096
	q := n.Value.queue
	if en.forget(n); q.shared.Borrowed {
		q.host.Released(n.Value.ID, false, 0)
	}
	if len(en.spare) < mostSpare {
		*n = queued{}
		en.spare = append(en.spare, n)
	}
	if q.named == 0 { // its holder was a pattern's consumer, or has left
		q.host.Tidy(true)
	}
}

// abandon gives up on a message.
func (en *Engine) abandon(n *queued, why message.Reason) {
	e := &n.Value
	if e.report == unseenReport {
		e.queue.shared.Unreported += reported(&e.Message)
	}
	e.queue.stock.Owner.GiveUp(&e.Message, why)
	en.remove(n)
}
