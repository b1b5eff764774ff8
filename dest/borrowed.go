package dest

import "time"

// A queue under [Rule.Borrowed] is only the near end of one that is kept
// elsewhere. Its caller publishes no more than [Table.Room] allows, and learns
// from [Effects.Released] what became of each message.

// A Release is a message that has left a borrowed queue.
type Release struct {
	ID uint64
	// Returned is set if it is still to be delivered. Otherwise it was
	// acknowledged, purged or given up on.
	Returned bool
	// Delay is how long it should rest first, after a NACK.
	Delay time.Duration
}

// Deposited counts messages as accepted that went from here to the far end of a
// borrowed queue. Those published to the near end do not count, being only fetched.
func (t *Table) Deposited(name string, n int) {
	t.Counts.Accepted += uint64(n)
	if d := t.byName[name]; d != nil {
		d.accepted += uint64(n)
	} else if t.Forgot != nil {
		t.Forgot(Status{Name: name, Rule: t.Rule([]byte(name)), Accepted: uint64(n)})
	}
}

// Room returns how many messages, and how many bytes, the consumers with this
// filter value could take now. It stops counting at most messages.
func (t *Table) Room(name, filter string, most int) (messages, bytes int) {
	q := t.findQueue(name, filter)
	if q == nil {
		return 0, 0
	}
	for n := q.ready.front; n != nil && messages < most; n = n.next {
		c, room := n.value, most-messages
		if c.Ack != AckAuto {
			room = min(room, c.Prefetch-c.holds)
		}
		messages, bytes = messages+room, bytes+c.Window-c.unwritten
	}
	return messages, bytes
}

// Return gives back the messages with this filter value that no consumer has taken.
func (t *Table) Return(name, filter string) {
	q := t.findQueue(name, filter)
	if q == nil || q.waiting.front == nil {
		return
	}
	l := q.waiting.front.value.lane
	for q.waiting.front != nil {
		t.giveBack(q.waiting.front, false)
	}
	t.tidyLane(l)
	t.tidy(l.of)
}

func (t *Table) findQueue(name, filter string) *queue {
	d := t.byName[name]
	switch {
	case d == nil:
		return nil
	case d.rule.FilterHeader == "":
		return d.only.queue
	case d.lanes[filter] == nil:
		return nil
	default:
		return d.lanes[filter].queue
	}
}

// giveBack takes each delivery for a NACK, since the lender counts nothing finer.
func (t *Table) giveBack(n *queued, nacked bool) {
	t.remove(n)
	release := &t.Effects.Released[len(t.Effects.Released)-1]
	if release.Returned = true; nacked {
		release.Delay = restAfter(int(n.value.Deliveries))
	}
}
