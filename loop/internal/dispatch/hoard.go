package dispatch

import (
	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/owner"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/survey"
)

func (c *Conn) hoard() *survey.Hoard {
	if c.extra == nil {
		return nil
	}
	return c.extra.hoard
}

func (c *Conn) needHoard() *survey.Hoard {
	if c.hoard() == nil {
		c.needExtra().hoard = c.d.group.surveyor.NewHoard()
	}
	return c.hoard()
}

// weighHoard brings the hoard up to date. A commit that is under way is none, since
// its messages are about to be their destinations'.
func (c *Conn) weighHoard() {
	surveyor, held := &c.d.group.surveyor, 0
	if w := c.work; w != nil {
		held = w.transactions.Stored()
		if w.committing != nil {
			held -= w.committing.tx.Stored()
		}
	}
	if c.hoard() == nil && !surveyor.TooMuch(held) {
		return
	}
	h := c.needHoard()
	if h.Replies > 0 && surveyor.TooMuch(held+h.Replies) {
		c.countReplies()
	}
	if c.state >= flushing {
		held, h.Replies = 0, 0
	}
	h.Set(held + h.Replies)
}

// countReplies makes the hoard's estimate of its temporary queues exact.
func (c *Conn) countReplies() {
	h, counted := c.hoard(), map[string]bool{}
	h.Replies = 0
	for s := range c.out.Subs.All() {
		c.d.meter.Spend(5)
		if route.IsReply([]byte(s.Name)) && !counted[s.Name] {
			counted[s.Name] = true
			h.Replies += c.d.Owner().Status(s.Name).Bytes
		}
	}
}

// replied is [owner.Loop.Replied].
func (d *Dispatcher) replied(session uint64, temp []byte, stored []dest.Message, outcome owner.Outcome) (closed bool) {
	c := d.conns.Get(session)
	if c == nil {
		return false
	}
	const bookkeeping = 256 // more than a queue spends on a message, as is twice its size
	c.needHoard().Replies += 2*mail.SizeOf(stored) + bookkeeping*len(stored)
	c.weighHoard()
	if outcome == owner.Stored || outcome == owner.NoMemory && !c.out.Blocked && !c.hoard().Moved() {
		return false
	}
	c.Cut(limits.SlowConsumer.Errorf("replies to %q that are unread or unacknowledged reached max_messages or max_memory", temp))
	return true
}
