package dispatch

import (
	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/survey"
)

// checkMemory starts a survey if the budget calls for one.
func (d *Dispatcher) checkMemory() {
	if surveyor := &d.group.surveyor; d.backoff.Over(surveyor.Memory, d.now) && surveyor.Needed() {
		surveyor.Start(d.index, func(freed bool) {
			if !freed {
				d.backoff.Begin(surveyor.Memory, d.now)
			}
		})
	}
}

// surveyed is a dispatcher as a [survey.Loop].
type surveyed struct{ d *Dispatcher }

func (l surveyed) Post(loop int, run func()) { l.d.port.Send(loop, mail.Task(run)) }
func (l surveyed) Table() *dest.Table        { return &l.d.Owner().Table }

func (l surveyed) Each(visit func(survey.Holder), done func()) {
	l.d.eachConn(func(c *Conn) { visit(holder{c}) }, done)
}

// holder is a connection as a [survey.Holder].
type holder struct{ *Conn }

func (c holder) Hoarding() bool { return c.hoard().Moved() }

func (c holder) Trim() {
	if c.hoard() != nil {
		c.countReplies()
	}
	c.out.Trim()
	c.recharge()
}

// Weight leaves out what a queue has given the connection, since that would only go
// back, unless it may be what queues no longer hold: a browser's copies, or messages
// that were settled unread. Subscriptions count only if they are a real share of the
// budget: an idle client is nobody's trouble.
func (c holder) Weight() int {
	weight := c.memory() + c.out.Conflated()
	if subs := c.out.Subs.Cost(); int64(subs) < c.d.group.Memory.Limit()/256 {
		weight -= subs
	}
	if h := c.hoard(); h != nil {
		weight += h.Replies
	}
	if c.out.Blocked {
		own := c.out.Topical() + c.out.Replies()
		weight += own + min(c.out.Bytes()-own, int(c.d.group.Memory.UsedFor(limits.Replay)))
	}
	return weight
}

func (c holder) Shed() (pending bool) {
	if c.state >= flushing {
		c.close()
		return c.out.Sweeping()
	}
	word, cut := limits.QueueFull, c.cutInFrame
	if c.out.Blocked && c.out.Bytes() > c.Weight()/4 && !c.Hoarding() {
		word, cut = limits.SlowConsumer, c.Cut
	}
	cut(word.Errorf("the broker reached the %d bytes of max_memory, and this connection kept the most", c.d.group.Memory.Limit()))
	c.advance() // so that what it frees is free before the next one is judged
	return c.out.Sweeping()
}
