package dispatch

import (
	"xtomp/frame"
	"xtomp/internal/work"
	"xtomp/loop/internal/mail"
)

// flush writes until the output is empty or the socket is full. A fast reader with
// a long backlog gets half a slice, and then goes to the back of the line.
func (c *Conn) flush() {
	defer c.contain()
	if c.state == closed {
		return
	}
	d, hadReplies, cost := c.d, c.out.Replies() > 0, c.out.Cost()
	c.out.Blocked = false
	for untilSpent := d.meter.Spent() + work.Slice/2; !c.out.Empty() && !c.out.Blocked; {
		if d.meter.Spent() >= untilSpent {
			c.markDirty(bulk)
			break
		}
		c.write()
	}

	c.slack = c.out.Blocked && c.wrote == d.now
	if c.slack {
		c.schedule()
	}
	if c.extra != nil {
		c.tendConflation()
		c.catchUp()
	}
	if c.out.Roomy() {
		c.out.Trim()
	}
	if c.out.Cost() != cost {
		c.recharge()
	}
	if c.state >= flushing || hadReplies && c.paused {
		c.poke()
	}
}

func (c *Conn) write() {
	var n int
	var err error
	if c.screened {
		n, err = c.extra.screen.WriteOutput(&c.d.writer, &c.out)
	} else {
		n, err = c.d.writer.Write(&c.out, c.socket)
	}
	if n > 0 {
		c.wrote = c.d.now
	}
	if err != nil {
		// Input may still be waiting, so the connection lives until that ends.
		c.dropOutput()
		c.poke()
	}
}

// dropOutput gives up on writing to the client.
func (c *Conn) dropOutput() {
	c.abandonUnfinished()
	c.muted = true
	c.out.Break()
	c.sweep()
}

// sweep takes what has been withdrawn out of the output, or as much as the turn allows.
func (c *Conn) sweep() {
	if !c.out.Sweeping() {
		return
	}
	d := c.d
	more := d.meter.Run(func() bool { return c.out.Sweep(&d.meter) })
	if more {
		c.poke()
	}
	c.recharge()
	c.catchUp()
}

// sendReports tells queues what their consumers' sockets have taken.
func (d *Dispatcher) sendReports() {
	for _, p := range d.writer.Progressed {
		s := p.Local.(*subscription)
		s.tell(mail.Written{Consumer: s.consumer, Messages: p.Messages, Bytes: p.Bytes})
		p.Messages, p.Bytes = 0, 0
	}
	clear(d.writer.Progressed)
	d.writer.Progressed = d.writer.Progressed[:0]
}

func (c *Conn) replyFrame(f *frame.Frame) {
	c.d.scratch = f.Append(c.d.scratch[:0], c.out.Version)
	c.reply(c.d.scratch)
}

// reply adds a copy of one frame, or of a heart-beat, to the output.
func (c *Conn) reply(bytes []byte) {
	c.out.Reply(bytes)
	c.markDirty(express)
}

// replyRaw is reply for bytes that need no framing.
func (c *Conn) replyRaw(bytes []byte) {
	c.out.Raw(bytes)
	c.markDirty(express)
}
