package dispatch

import "sort"

const (
	// A write is at most this large. A socket that was full is offered less,
	// since what it does not take was rendered for nothing.
	largestWrite, cautiousWrite = 1 << 20, 128 << 10
	// mostPerFlush keeps one fast reader with a long backlog from hogging the loop.
	mostPerFlush = 4 << 20
)

// flush writes until the output is empty or the socket is full.
func (c *Conn) flush() {
	defer c.contain()
	if c.state == closed {
		return
	}
	hadReplies := c.replies > 0
	if c.stale {
		c.stale = false
		c.weed(func(e *entry) bool { return e.sub != nil && e.sub.retired })
	}
	c.blocked = false
	for total := 0; c.out.Len() > 0 && !c.blocked; {
		if total >= mostPerFlush {
			c.markDirty(bulk)
			break
		}
		total += c.write()
	}

	if c.slack = c.blocked && c.wrote == c.d.now; c.slack {
		c.schedule()
	}
	if c.lag != nil {
		c.catchUp()
	}
	if c.out.Len() == 0 && c.out.Cap() > 2*longOutput {
		c.trim()
	} else if hadReplies {
		c.recharge()
	}
	if c.state >= flushing || hadReplies && c.paused {
		c.poke()
	}
}

// write makes one call on the socket, and returns how many bytes it took.
func (c *Conn) write() int {
	d, r, most := c.d, &c.d.rendering, largestWrite
	if c.wary {
		most = cautiousWrite
	}
	pieces := r.render(c, most)
	n, err := c.socket.Write(pieces)
	d.effort += writeEffort + n/32
	d.counts.Writes++
	if n > 0 {
		c.wrote = d.now
		d.counts.BytesOut += uint64(n)
	}

	frames := len(r.ends)
	c.offset += n
	if c.blocked = c.offset < r.size; c.blocked {
		frames = sort.SearchInts(r.ends, c.offset+1)
	}
	if frames > 0 {
		c.offset -= r.ends[frames-1]
	}
	c.written(frames)
	c.wary = c.blocked || c.wary && c.out.Len() > 0

	if err != nil {
		// Input may still be waiting, so the connection lives until that ends.
		c.broken, c.blocked = true, false
		c.dropOutput()
		c.poke()
	}
	return n
}

// written takes frames that are wholly written off the output.
func (c *Conn) written(frames int) {
	for d := c.d; frames > 0; {
		e := c.out.At(0)
		n := min(frames, int(e.to-e.from))
		frames -= n
		size := c.shorten(e, e.from+int32(n), e.to)
		if s := e.sub; s != nil {
			d.counts.Delivered += uint64(n)
			if q := s.consumer; q != nil {
				if q.messages == 0 {
					d.reporting = append(d.reporting, s)
				}
				q.messages, q.bytes, q.finishing = q.messages+n, q.bytes+size, false
			}
		}
		if e.from == e.to {
			c.out.Pop()
		}
	}
}
