package dispatch

import (
	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/owner"
	"xtomp/loop/internal/route"
)

// A hoard is stored data that a connection keeps to itself, in open transactions
// and temporary queues, once that is more than a quarter of max_memory.
//
// Such a connection must be cut before anybody else is refused, but the refusal
// would be made on another loop, which cannot wait. So a hoard is moved from
// the stored share of the budget to the working one. Others then find room, and
// if they needed the hoard's, a survey cuts the hoarder.
type hoard struct {
	replies         int            // no less than what its temporary queues hold
	stored, working memory.Account // what is moved, as a debit and a credit
}

func (c *Conn) hoard() *hoard {
	if c.extra == nil {
		return nil
	}
	return c.extra.hoard
}

func (c *Conn) needHoard() *hoard {
	if c.hoard() == nil {
		m := &c.d.group.Memory
		c.needExtra().hoard = &hoard{stored: memory.Open(m, limits.Stored), working: memory.Open(m, limits.Working)}
	}
	return c.hoard()
}

func (c *Conn) isHoarding() bool { return c.hoard() != nil && c.hoard().working.Held() > 0 }

// weighHoard brings the hoard up to date. A commit that is under way is none, since
// its messages are about to be their destinations'.
func (c *Conn) weighHoard() {
	quarter, held := int(c.d.group.Memory.Limit()/4), 0
	if w := c.work; w != nil {
		held = w.stored.Held()
		if w.committing != nil {
			held -= w.committing.stored
		}
	}
	if h := c.hoard(); h != nil {
		if held+h.replies > quarter {
			c.countReplies()
		}
		held += h.replies
	}
	if held <= quarter || c.state >= flushing {
		held = 0
	}
	if held > 0 || c.isHoarding() {
		h := c.needHoard()
		c.d.group.hoarded.Add(int64(held - h.working.Held()))
		h.working.Set(held)
		h.stored.Set(-held)
	}
}

// countReplies makes the hoard's estimate of its temporary queues exact.
func (c *Conn) countReplies() {
	h, counted := c.hoard(), map[string]bool{}
	h.replies = 0
	for s := range c.out.Subs.All() {
		c.d.meter.Spend(5)
		if route.IsReply([]byte(s.Name)) && !counted[s.Name] {
			counted[s.Name] = true
			h.replies += c.d.Owner().Status(s.Name).Bytes
		}
	}
}

// hoardsAreInTheWay reports whether stored data would be over its share with the
// hoards and so many more bytes.
func (g *Group) hoardsAreInTheWay(bytes int) bool {
	hoarded := g.hoarded.Load()
	return hoarded > 0 && hoarded+g.Memory.UsedFor(limits.Stored)+int64(bytes) > g.Memory.Limit()/4*3
}

// hoardMayGrow keeps a hoarder from using the room that was made for others.
func (c *Conn) hoardMayGrow(bytes int) bool {
	return !c.isHoarding() || !c.d.group.hoardsAreInTheWay(bytes)
}

// replied is [owner.Loop.Replied].
func (d *Dispatcher) replied(session uint64, temp []byte, stored []dest.Message, outcome owner.Outcome) (closed bool) {
	c := d.conns.Get(session)
	if c == nil {
		return false
	}
	const bookkeeping = 256 // more than a queue spends on a message, as is twice its size
	c.needHoard().replies += 2*mail.SizeOf(stored) + bookkeeping*len(stored)
	c.weighHoard()
	if outcome == owner.Stored || outcome == owner.NoMemory && !c.out.Blocked && !c.isHoarding() {
		return false
	}
	c.Cut(limits.SlowConsumer.Errorf("replies to %q that are unread or unacknowledged reached max_messages or max_memory", temp))
	return true
}
