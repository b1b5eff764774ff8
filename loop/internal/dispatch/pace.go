package dispatch

import (
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/pace"
)

func (c *Conn) lag() *pace.Lag {
	if c.extra == nil {
		return nil
	}
	return c.extra.lag
}

// holdUp makes a topic's publishers wait for the connection, unless it is not
// worth waiting for. It reports whether the connection lives.
func (c *Conn) holdUp(topic []byte) bool {
	d := c.d
	// One that is closing is about to lose its subscriptions, and can no longer be cut.
	if d.pacers.HoldsUp(c.lag(), topic) || c.state >= ending {
		return true
	}
	c.cutIfStalled()
	if c.muted || !c.out.Blocked || c.out.Lag() < d.settings.MaxPending {
		return !c.muted
	}
	if c.lag() == nil {
		c.needExtra().lag = new(pace.Lag)
	}
	d.pacers.HoldUp(c.lag(), topic, d.now)
	c.schedule()
	return true
}

// reviewLag cuts a laggard that has used up its time.
func (c *Conn) reviewLag() {
	d := c.d
	waited := d.pacers.Waited(c.lag(), d.now)
	if waited >= d.settings.PaceTimeout {
		c.cut(limits.SlowConsumer.Errorf("at the %d bytes of max_pending, this client held up faster subscribers for the %v of pace_timeout",
			d.settings.MaxPending, d.settings.PaceTimeout))
	} else {
		c.cutIfStalled()
	}
}

// cutIfStalled writes before it judges, because the kernel reports room only
// once there is a good deal of it.
func (c *Conn) cutIfStalled() {
	d := c.d
	if d.now-c.wrote < d.pacers.Interval() {
		return
	}
	c.flush()
	if c.out.Blocked && d.now-c.wrote >= d.settings.PaceTimeout {
		c.cut(limits.SlowConsumer.Errorf("at the %d bytes of max_pending, nothing was read for the %v of pace_timeout",
			d.settings.MaxPending, d.settings.PaceTimeout))
	}
}

// catchUp follows whatever may have shortened a connection's output.
func (c *Conn) catchUp() {
	switch l := c.lag(); {
	case l == nil:
	case c.out.Lag() <= c.d.settings.MaxPending/8*7:
		c.stopHoldingUp()
		if c.keepingUp() {
			c.extra.lag = nil
		}
	case l.Unsubscribed:
		l.Unsubscribed = false
		c.leaveFormerTopics()
	}
}

func (c *Conn) keepingUp() bool { return !c.muted && c.out.Lag() < (c.d.settings.MaxPending+1)/2 }

func (c *Conn) stopHoldingUp() {
	if l := c.lag(); l != nil {
		c.d.pacers.Release(l, nil, c.d.now)
	}
}

func (c *Conn) noteUnsubscribe() {
	if l := c.lag(); l != nil {
		l.Unsubscribed = true
	}
}

// leaveFormerTopics stops holding up the topics that the connection no longer gets.
func (c *Conn) leaveFormerTopics() {
	current := map[string]bool{}
	c.d.meter.Spend(5 * c.subs.count())
	for s := range c.subs.all() {
		for ; s != nil; s = s.next {
			if s.pattern {
				return // it may match any of them
			}
			current[s.name] = true
		}
	}
	c.d.pacers.Release(c.lag(), current, c.d.now)
}

// lookForHealthy is this loop's part in a census.
func (d *Dispatcher) lookForHealthy(m mail.Listeners) {
	for _, handle := range m.Audiences {
		for _, s := range members(handle) {
			d.meter.Spend(2)
			if s.conn.keepingUp() {
				d.port.Send(m.Home, mail.Hungry{Asker: m.Asker})
				return
			}
		}
	}
}

// noteTargets follows each batch of SENDs. A connection stays small until it has
// shown that it may be worth pacing.
func (c *Conn) noteTargets(owner int, b *mail.Batch) {
	if c.seq >= 32 || c.work.inFlight >= connectionWindow/8 {
		if x := c.needExtra(); x.recent == nil {
			x.recent = new(pace.Recent)
		}
		c.extra.recent.Note(b, owner, c.d.now)
	}
}

// askWhoIsStarved follows a [mail.Waiting].
func (c *Conn) askWhoIsStarved(m mail.Waiting) {
	if c.paused && c.extra != nil && c.extra.recent != nil {
		c.d.pacers.PassOn(m, c.extra.recent, c.heard)
	}
}
