package dispatch

import (
	"unsafe"

	"xtomp/limits"
)

// recharge brings the connection's account up to date.
func (c *Conn) recharge() {
	bytes := 0
	if c.state != closed {
		bytes = c.out.Cost() + c.out.Subs.Cost() + c.work.retained() + c.ws.Retained() + c.identity.Retained()
	}
	c.account.Set(bytes)
	if c.hoard() != nil || c.work != nil && c.work.transactions.Stored() > 0 {
		c.weighHoard()
	}
}

func (w *pendingWork) retained() int {
	if w == nil {
		return 0
	}
	const receiptSize = 64 // with a short id
	bytes := cap(w.unparsed) + w.transactions.Bookkeeping() + w.receipts.Len()*receiptSize + w.heldAcks.Len()*int(unsafe.Sizeof(heldAck{}))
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
	return c.account.Held() + c.work.transactions.Stored()
}

// smallGrowth is what a connection may add however full the broker is.
const smallGrowth = 128 << 10

// outgrowsSurvey is the backstop for what takes no credit, and so can grow while a
// survey is held up in the mail.
func (c *Conn) outgrowsSurvey(bytes int) bool {
	m := &c.d.group.Memory
	return bytes > smallGrowth && c.state < ending && m.Used() > m.Limit()/4*5
}

// checkGrowth follows each read, for unfinished frames and open transactions.
func (c *Conn) checkGrowth() {
	if c.outgrowsSurvey(c.work.retained() + c.work.transactions.Stored()) {
		c.cutInFrame(c.noRoomForFrame())
	}
}

// hasRoomForCopies is for a composite name, whose SEND takes many times what was read
// before any credit can be withheld.
func (c *Conn) hasRoomForCopies(bytes int) bool {
	m := &c.d.group.Memory
	return bytes <= smallGrowth || m.Used()-m.UsedFor(limits.History)+int64(bytes) <= m.Limit()
}

func (c *Conn) noRoomForFrame() *limits.Error {
	return limits.QueueFull.Errorf("there is no room for this frame under the %d bytes of max_memory", c.d.group.Memory.Limit())
}

// outputGrew follows each growth of an output, which one message can cause for
// every subscription of a stalled client.
func (c *Conn) outputGrew() {
	c.recharge()
	if c.out.Blocked && c.outgrowsSurvey(c.out.Cost()) {
		c.Cut(limits.SlowConsumer.Errorf("there is no room for this client's backlog under the %d bytes of max_memory", c.d.group.Memory.Limit()))
	}
}
