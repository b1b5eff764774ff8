package dispatch

import (
	"unsafe"

	"xtomp/limits"
)

// recharge brings the connection's account up to date.
func (c *Conn) recharge() {
	bytes := 0
	if c.state != closed {
		bytes = c.out.Cost() + c.out.Subs.Cost() + c.work.retained() + c.ws.retained() + c.identity.Retained()
	}
	c.account.Set(bytes)
	if c.hoard() != nil || c.work != nil && c.work.stored.Held() > 0 {
		c.weighHoard()
	}
}

func (w *pendingWork) retained() int {
	if w == nil {
		return 0
	}
	const receiptSize = 64 // with a short id
	bytes := cap(w.unparsed) + w.bookkeeping + w.receipts.Len()*receiptSize + w.heldAcks.Len()*int(unsafe.Sizeof(heldAck{}))
	if w.parser != nil {
		bytes += w.parser.Retained()
	}
	if w.parked != nil {
		bytes += cap(w.parked.Body)
	}
	return bytes
}

// memory returns all that is charged to the connection.
func (c *Conn) memory() int {
	if c.work == nil {
		return c.account.Held()
	}
	return c.account.Held() + c.work.stored.Held()
}

// weight is what cutting the connection could free. What a queue has given it
// does not count, since that would only go back. Nor do subscriptions, unless
// they are a real share of the budget: an idle client is nobody's trouble.
func (c *Conn) weight() int {
	weight := c.memory() + c.out.Conflated()
	if subs := c.out.Subs.Cost(); int64(subs) < c.d.group.Memory.Limit()/256 {
		weight -= subs
	}
	if h := c.hoard(); h != nil {
		weight += h.replies
	}
	if c.out.Blocked {
		weight += c.out.Topical() + c.out.Replies()
	}
	return weight
}

// checkRoomToSubscribe bounds the subscriptions that are too light to be cut for.
// A connection's first few always fit, so that consumers can drain a full broker.
func (c *Conn) checkRoomToSubscribe() *limits.Error {
	m := &c.d.group.Memory
	if c.out.Subs.Count() >= 16 && m.Exceeded() && !m.Crowded() && m.UsedFor(limits.Working) > m.Limit()/4 {
		return limits.QueueFull.Errorf("there is no room for this subscription under the %d bytes of max_memory", m.Limit())
	}
	return nil
}

// outgrowsSurvey is the backstop for what takes no credit, and so can grow while a
// survey is held up in the mail.
func (c *Conn) outgrowsSurvey(bytes int) bool {
	const small = 128 << 10
	m := &c.d.group.Memory
	return bytes > small && c.state < ending && m.Used() > m.Limit()/4*5
}

// checkGrowth follows each read, for unfinished frames and open transactions.
func (c *Conn) checkGrowth() {
	if c.outgrowsSurvey(c.work.retained() + c.work.stored.Held()) {
		c.cutInFrame(limits.QueueFull.Errorf("there is no room for this frame under the %d bytes of max_memory", c.d.group.Memory.Limit()))
	}
}

// outputGrew follows each growth of an output, which one message can cause for
// every subscription of a stalled client.
func (c *Conn) outputGrew() {
	c.recharge()
	if c.out.Blocked && c.outgrowsSurvey(c.out.Cost()) {
		c.Cut(limits.SlowConsumer.Errorf("there is no room for this client's backlog under the %d bytes of max_memory", c.d.group.Memory.Limit()))
	}
}
