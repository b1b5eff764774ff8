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
	p := t.findQueue(name, filter)
	if p == nil {
		return 0, 0
	}
	for n := p.queue.ready.Front(); n != nil && messages < most; n = n.Next() {
		c, room := n.Value.consumer, most-messages
		if c.Ack != AckAuto {
			room = min(room, c.Prefetch-c.holds)
		}
		if c.hasRoom() {
			messages, bytes = messages+room, bytes+c.Window-c.unwritten
		}
	}
	return messages, bytes
}

// Return gives back the messages with this filter value that no consumer has taken.
func (t *Table) Return(name, filter string) {
	p := t.findQueue(name, filter)
	if p == nil || p.queue.waiting.Empty() {
		return
	}
	for !p.queue.waiting.Empty() {
		t.giveBack(p.queue.waiting.Front(), false)
	}
	t.tidyPartition(p)
	t.tidy(p.of)
}

// findQueue returns the partition for a filter value, if it has a queue.
func (t *Table) findQueue(name, filter string) *partition {
	if d := t.byName[name]; d != nil {
		if p := d.findPartition(filter); p != nil && p.queue != nil {
			return p
		}
	}
	return nil
}

// giveBack releases a message that is still to be delivered. The other queue counts
// deliveries and not NACKs, so after a NACK it is the deliveries that set the back-off.
func (t *Table) giveBack(n *queued, nacked bool) {
	t.remove(n)
	release := &t.Effects.Released[len(t.Effects.Released)-1]
	if release.Returned = true; nacked {
		release.Delay = restAfter(int(n.Value.Deliveries))
	}
}
