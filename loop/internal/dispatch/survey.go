package dispatch

import (
	"time"

	"xtomp/limits"
)

// A survey makes room under max_memory. It goes round the loops twice: first to
// find out who keeps the memory, and then to cut those who keep the most.
type survey struct {
	from            int // the loop that started it
	history         int // bytes of it that could still be evicted
	largest, weight int // of one connection, and of all
	freed           bool
	// pending says that a cut has yet to free all that it will, so nobody else can be judged.
	pending bool
}

// checkMemory starts a survey if the budget calls for one and no other loop has.
func (d *Dispatcher) checkMemory() {
	g := d.group
	if d.nextShed > d.now {
		return
	}
	d.nextShed = 0
	if !g.Memory.Exceeded() && !g.Memory.Crowded() && !g.hoardsAreInTheWay(0) {
		return
	}
	first := g.surveying.CompareAndSwap(false, true)
	if first {
		s := &survey{from: d.index}
		d.post(0, s.weigh)
	}
}

// passOn returns a function that takes a round to the next loop, or else ends it.
func (d *Dispatcher) passOn(round func(*Dispatcher), endLoop int, end func(*Dispatcher)) func() {
	if next := d.index + 1; next < len(d.group.loops) {
		return func() { d.post(next, round) }
	}
	return func() { d.post(endLoop, end) }
}

// weigh also takes what costs no client anything that it was promised.
func (s *survey) weigh(d *Dispatcher) {
	g, table := d.group, &d.Owner().Table
	if g.Memory.Crowded() {
		s.freed = table.ShedHistory() || s.freed
	}
	s.history += table.Counts.HistoryBytes
	next := d.passOn(s.weigh, 0, s.cut)
	if !g.Memory.Exceeded() && !g.hoardsAreInTheWay(0) {
		next()
		return
	}
	d.eachConn(func(c *Conn) {
		if c.hoard() != nil {
			c.countReplies()
		}
		c.out.Trim()
		c.recharge()
		s.largest, s.weight = max(s.largest, c.weight()), s.weight+c.weight()
	}, next)
}

// cut ends the heaviest connections until there is room. Laggards share their
// backlog, so it may take many that weigh about the same to free anything.
func (s *survey) cut(d *Dispatcher) {
	g, next := d.group, d.passOn(s.cut, s.from, s.end)
	if !s.overdrawn(&g.Memory) && !g.hoardsAreInTheWay(0) {
		next()
		return
	}
	cutFrom := func(weight int) func(*Conn) {
		return func(c *Conn) {
			inTheWay := c.isHoarding() && g.hoardsAreInTheWay(0)
			if !s.pending && (inTheWay || c.weight() >= weight && s.overdrawn(&g.Memory)) {
				c.shed()
				s.freed, s.pending = true, c.out.Sweeping()
			}
		}
	}
	d.eachConn(cutFrom(s.largest), func() { d.eachConn(cutFrom(s.largest/8*7), next) })
}

func (s *survey) end(d *Dispatcher) {
	d.group.surveying.Store(false)
	if !s.freed {
		d.nextShed = d.now + 20*time.Millisecond
	}
}

// overdrawn reports whether the budget would be exceeded even with all history
// gone, or is exceeded for the sake of replays, and cutting could mend that. If
// connections keep next to nothing, the excess is in the mail and will pass, or is
// stored and will drain.
func (s *survey) overdrawn(m *limits.Budget) bool {
	return (m.Used()-int64(s.history) > m.Limit() || m.Exceeded() && !m.Crowded()) && int64(s.weight) > m.Limit()/16
}

func (c *Conn) shed() {
	if c.state >= flushing {
		c.close()
		return
	}
	word, cut := limits.QueueFull, c.cutInFrame
	if c.out.Blocked && c.out.Bytes() > c.weight()/4 && !c.isHoarding() {
		word, cut = limits.SlowConsumer, c.Cut
	}
	cut(word.Errorf("the broker reached the %d bytes of max_memory, and this connection kept the most", c.d.group.Memory.Limit()))
	c.advance() // so that what it frees is free before the next one is judged
}
