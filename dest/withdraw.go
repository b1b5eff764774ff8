package dest

// A Withdrawal is messages that have been set aside while copies of them are
// published elsewhere. They count as unacknowledged until [Table.Settle].
type Withdrawal struct {
	// Messages are in the order that they would have been delivered.
	Messages []Message

	holder Consumer
}

// Withdraw sets aside up to most of a queue's waiting messages, next first, and
// stops early after a megabyte. It returns nil if none is waiting.
func (t *Table) Withdraw(name string, most int) *Withdrawal {
	const mostBytes = 1 << 20
	d := t.byName[name]
	if d == nil || !d.rule.Queue || d.rule.Borrowed || d.depth == d.out || most <= 0 {
		return nil
	}
	w := &Withdrawal{holder: Consumer{cancelled: true}}
	c, bytes := &w.holder, 0
	t.enlist(c)
	for p := range d.allPartitions {
		for n := range p.queue.allWaiting {
			t.Work.Spend(10)
			t.lend(c, n)
			c.given++
			c.written++ // so that nothing takes back a delivery that was never counted
			w.Messages = append(w.Messages, n.Value.Message)
			if bytes += len(n.Value.Data); len(w.Messages) == most || bytes >= mostBytes {
				return w
			}
		}
	}
	return w
}

// Settle ends a withdrawal. It deletes each message whose element of moved is
// true, and returns the others to the front of the queue, unmarked and in order.
func (t *Table) Settle(w *Withdrawal, moved []bool) {
	c := &w.holder
	s := &settlement{consumer: c, returning: true}
	for i := 0; c.held.After(s.at) != nil; i++ {
		n := c.held.After(s.at)
		if s.pause(n.Value.partition); i < len(moved) && moved[i] {
			t.complete(n)
		} else {
			s.at = n
		}
	}
	t.settleNow(s)
}
