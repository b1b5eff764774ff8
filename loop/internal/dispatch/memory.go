package dispatch

import (
	"slices"
	"time"
	"unsafe"

	"xtomp/internal/fifo"
	"xtomp/limits"
)

// recharge tells the budget what the connection keeps for itself. The messages
// in its output are shared, and counted where they are.
func (c *Conn) recharge() {
	bytes := 0
	if c.state != closed {
		// A reply's buffer grows by doubling.
		bytes = c.out.Cap()*int(unsafe.Sizeof(entry{})) + 2*c.replies + c.subs.cost() + c.session.retained()
		if c.ws != nil && c.ws.upgrade != nil {
			bytes += c.ws.upgrade.Retained()
		}
	}
	if bytes != c.charged {
		c.d.group.Memory.Add(limits.Working, bytes-c.charged)
		c.charged = bytes
	}
}

func (s *session) retained() int {
	if s == nil {
		return 0
	}
	const receiptSize = 64 // with a short id
	bytes := cap(s.unparsed) + s.receipts.Len()*receiptSize + s.heldAcks.Len()*int(unsafe.Sizeof(heldAck{}))
	if s.parser != nil {
		bytes += s.parser.Retained()
	}
	if s.parked != nil {
		bytes += cap(s.parked.Body)
	}
	return bytes
}

// trim frees the ring of an output that is empty.
func (c *Conn) trim() {
	if c.out.Len() == 0 {
		c.out = fifo.Queue[entry]{}
		c.recharge()
	}
}

// weight is what cutting the connection could free. What a queue has lent it
// does not count, since that would only go back.
func (c *Conn) weight() int {
	weight := c.charged
	if c.session != nil {
		weight += c.session.stored
	}
	if c.blocked {
		weight += c.pending - c.lent + c.replay
	}
	return weight
}

// memoryIsTight reports whether it is worth copying messages to free their batches.
func (d *Dispatcher) memoryIsTight() bool {
	m := &d.group.Memory
	return m.Used() > min(m.Limit()/8, 64<<20)
}

// A survey goes from loop to loop to find out who keeps the memory.
type survey struct {
	from            int // the loop that started it
	shrunk          bool
	history         int // bytes of it that could still be evicted
	largest, weight int
	cuts            int
}

// checkMemory starts making room if the budget calls for it and no other loop has.
func (d *Dispatcher) checkMemory() {
	g := d.group
	if d.nextShed > d.now {
		return
	}
	d.nextShed = 0
	if (g.Memory.Exceeded() || g.Memory.Crowded()) && g.shedding.CompareAndSwap(false, true) {
		s := &survey{from: d.index}
		d.post(0, s.visit)
	}
}

// visit first takes what costs no client anything it was promised.
func (s *survey) visit(d *Dispatcher) {
	g := d.group
	if g.Memory.Crowded() && d.table.ShedHistory() {
		s.shrunk = true
	}
	s.history += d.table.Counts.HistoryBytes
	if g.Memory.Exceeded() {
		d.effort += len(d.conns)
		for _, c := range d.conns {
			c.trim()
			s.largest, s.weight = max(s.largest, c.weight()), s.weight+c.weight()
		}
	}
	if next := d.index + 1; next < len(g.loops) {
		d.post(next, s.visit)
	} else {
		d.post(0, s.cut)
	}
}

// cut ends the heaviest connections until there is room. Laggards share their
// backlog, so it may take many that weigh about the same to free anything.
func (s *survey) cut(d *Dispatcher) {
	g := d.group
	// If connections keep next to nothing, the excess is in the mail and will pass.
	if s.overdrawn(&g.Memory) && int64(s.weight) > g.Memory.Limit()/16 {
		heavy := d.connsWhere(func(c *Conn) bool { return c.weight() >= s.largest/8*7 })
		slices.SortStableFunc(heavy, func(a, b *Conn) int { return b.weight() - a.weight() })
		for _, c := range heavy {
			if s.overdrawn(&g.Memory) {
				c.shed()
				s.cuts++
			}
		}
	}
	if next := d.index + 1; next < len(g.loops) {
		d.post(next, s.cut)
		return
	}
	d.post(s.from, func(d *Dispatcher) {
		g.shedding.Store(false)
		if !s.shrunk && s.cuts == 0 {
			d.nextShed = d.now + 20*time.Millisecond
		}
	})
}

// overdrawn reports whether the budget would be exceeded even with all history gone.
func (s *survey) overdrawn(m *limits.Budget) bool { return m.Used()-int64(s.history) > m.Limit() }

// checkGrowth is the backstop for unfinished frames and open transactions, which
// take no credit and so can outgrow a survey that is held up in the mail.
func (c *Conn) checkGrowth() {
	const small = 128 << 10
	if m := &c.d.group.Memory; c.state < ending && c.session.retained()+c.session.stored > small && m.Used() > m.Limit()/4*5 {
		c.cutInFrame(limits.QueueFull.Errorf("there is no room for this frame under the %d bytes of max_memory", m.Limit()))
	}
}

func (c *Conn) shed() {
	if c.state >= flushing {
		c.close()
		return
	}
	word, cut := limits.QueueFull, c.cutInFrame
	if c.blocked && c.pending+c.replay > c.weight()/4 {
		word, cut = limits.SlowConsumer, c.cut
	}
	cut(word.Errorf("the broker reached the %d bytes of max_memory, and this connection kept the most", c.d.group.Memory.Limit()))
	c.advance() // so that what it frees is free before the next one is judged
}
