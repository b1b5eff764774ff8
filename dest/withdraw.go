package dest

import (
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/queue"
)

// A Withdrawal is messages that have been set aside while copies of them are
// published elsewhere. They count as unacknowledged until [Table.Settle].
type Withdrawal struct {
	// Messages are in the order that they would have been delivered.
	Messages []Message

	aside queue.Withdrawal
}

// Withdraw sets aside up to most of a queue's waiting messages, next first, and
// stops early after a megabyte. It returns nil if none is waiting.
func (t *Table) Withdraw(name string, most int) *Withdrawal {
	const mostBytes = 1 << 20
	d := t.byName[name]
	if d == nil || !d.rule.Queue || d.rule.Borrowed || d.Depth == d.queues.Out || most <= 0 {
		return nil
	}
	w, bytes := new(Withdrawal), 0
	more := func(m *message.Message) bool {
		w.Messages, bytes = append(w.Messages, Message(*m)), bytes+len(m.Data)
		return len(w.Messages) < most && bytes < mostBytes
	}
	for p := range d.allPartitions {
		if !p.queue.Withdraw(&w.aside, more) {
			break
		}
	}
	return w
}

// Settle ends a withdrawal. It deletes each message whose element of moved is
// true, and returns the others to the front of the queue, unmarked and in order.
func (t *Table) Settle(w *Withdrawal, moved []bool) { t.queues.Settle(&w.aside, moved) }
