package queue

import "xtomp/dest/internal/message"

// A Withdrawal holds waiting messages aside, as a consumer would, but without
// delivering them. The zero value is empty. It must not be copied.
type Withdrawal struct{ holder Consumer }

// Withdraw sets aside the queue's waiting messages, next first, and shows each to
// more. It stops, and returns false, once more does.
func (q *Queue) Withdraw(w *Withdrawal, more func(*message.Message) bool) bool {
	c := &w.holder
	for n := range q.allWaiting {
		if !c.cancelled {
			c.cancelled = true
			q.engine.Enlist(c)
		}
		q.engine.Spend(10)
		q.engine.lend(c, n)
		c.given++
		c.written++ // so that nothing takes back a delivery that was never counted
		if !more(&n.Value.Message) {
			return false
		}
	}
	return true
}

// Settle ends a withdrawal. It deletes each message whose element of moved is
// true, and returns the others to the front of their queues, unmarked and in order.
func (en *Engine) Settle(w *Withdrawal, moved []bool) {
	c := &w.holder
	s := &settlement{consumer: c, returning: true}
	for i := 0; c.held.After(s.at) != nil; i++ {
		n := c.held.After(s.at)
		if s.pause(n.Value.queue); i < len(moved) && moved[i] {
			en.complete(n)
		} else {
			s.at = n
		}
	}
	en.settleNow(s)
}
