package dispatch

import (
	"unicode/utf8"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/ws"
)

// An entry is a stretch of a connection's output: part of a run, for one
// subscription. With no subscription it is bytes that are ready for the wire.
type entry struct {
	run      *run
	sub      *subscription
	from, to int32
	// What the first of its messages must report.
	dropped uint32
	gap     bool
}

// push adds a run to the subscriber's output.
func (s *subscription) push(r *run, p priority) {
	c := s.conn
	if c.broken {
		return
	}
	if r.lease != nil {
		r.lease.users++
	}
	e := entry{run: r, sub: s, to: int32(len(r.msgs)), dropped: s.dropped, gap: s.gap}
	s.dropped, s.gap = 0, false
	c.countOutput(&e, r.size+len(r.msgs)*len(s.prefix))
	c.pushEntry(e)
	c.markDirty(p)
}

func (c *Conn) pushEntry(e entry) {
	full := c.out.Len() == c.out.Cap()
	c.out.Push(e)
	if full {
		c.recharge()
	}
}

// countOutput adds bytes of an entry to the connection's totals, or takes them off.
func (c *Conn) countOutput(e *entry, bytes int) {
	if e.run.replayed {
		c.replay += bytes
		return
	}
	c.pending += bytes
	if e.sub == nil {
		c.replies += bytes
	} else if e.sub.consumer != nil {
		c.lent += bytes
	}
}

// shorten takes messages off either end of an entry, and returns the bytes of their Data.
func (c *Conn) shorten(e *entry, from, to int32) int {
	r, size := e.run, e.run.size
	gone := int(e.to - e.from - (to - from))
	if gone != len(r.msgs) {
		size = sizeOf(r.msgs[e.from:from]) + sizeOf(r.msgs[to:e.to])
	}
	if e.sub == nil {
		c.countOutput(e, -size)
	} else {
		c.countOutput(e, -size-gone*len(e.sub.prefix))
	}
	if from != e.from {
		e.dropped, e.gap = 0, false
	}
	if e.from, e.to = from, to; from == to {
		r.lease.release()
	}
	return size
}

// weed removes the entries that unwanted picks, but for a frame that is partly written.
func (c *Conn) weed(unwanted func(*entry) bool) {
	for i, n := 0, c.out.Len(); i < n; i++ {
		e := c.out.Pop()
		switch {
		case !unwanted(&e):
		case i == 0 && c.offset > 0:
			c.shorten(&e, e.from, e.from+1)
		default:
			c.shorten(&e, e.from, e.from)
			continue
		}
		c.out.Push(e)
	}
}

// dropOutput removes everything, which leaves the stream fit only to be closed.
func (c *Conn) dropOutput() {
	if c.offset > 0 {
		c.d.returnUnfinished(c.out.At(0).sub)
	}
	c.offset = 0
	c.weed(func(*entry) bool { return true })
}

func (c *Conn) replyFrame(f *frame.Frame) {
	c.d.scratch = f.Append(c.d.scratch[:0], c.version)
	c.reply(c.d.scratch)
}

// reply adds a copy of one frame, or of a heart-beat, to the output.
func (c *Conn) reply(bytes []byte) {
	if c.ws != nil {
		var header [10]byte
		c.replyRaw(ws.AppendHeader(header[:0], utf8.Valid(bytes), len(bytes)))
	}
	c.replyRaw(bytes)
}

// replyRaw adds a copy of bytes to the output, in the last entry if it can.
func (c *Conn) replyRaw(bytes []byte) {
	const longest = 32 << 10
	if c.broken {
		return
	}
	n := c.out.Len()
	if n == 0 || c.out.At(n-1).sub != nil || c.out.At(n-1).run.size >= longest {
		c.pushEntry(entry{run: newReplies(), to: 1})
	}
	e := c.out.At(c.out.Len() - 1)
	e.run.msgs[0].Data = append(e.run.msgs[0].Data, bytes...)
	e.run.size += len(bytes)
	c.countOutput(e, len(bytes))
	c.markDirty(express)
}

// newReplies returns an empty run for replyRaw, with room for a usual reply in
// the same allocation.
func newReplies() *run {
	r := new(struct {
		run
		one  [1]dest.Message
		room [160]byte
	})
	r.one[0].Data, r.msgs = r.room[:0], r.one[:]
	return &r.run
}
