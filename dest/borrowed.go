package dest

import (
	"time"

	"xtomp/dest/internal/queue"
)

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
	if q := t.findQueue(name, filter); q != nil {
		return q.Room(most)
	}
	return 0, 0
}

// Return gives back the messages with this filter value that no consumer has taken.
func (t *Table) Return(name, filter string) {
	if q := t.findQueue(name, filter); q != nil {
		q.Return()
	}
}

// findQueue returns the queue for a filter value, or nil.
func (t *Table) findQueue(name, filter string) *queue.Queue {
	if d := t.byName[name]; d != nil {
		if p := d.findPartition(filter); p != nil {
			return p.queue
		}
	}
	return nil
}
