package dispatch

import (
	"slices"
	"time"

	"xtomp/limits"
	"xtomp/loop/internal/mail"
)

// A pacer makes one topic's publishers wait for its laggards on this loop, by
// keeping their credit. It ends with its last laggard.
type pacer struct {
	topic    string
	laggards map[*Conn]bool
	withheld []*mail.Flight

	// The wait starves somebody if a healthy subscriber could take more of what
	// those publishers send, on any loop and to any destination.
	starvingSince time.Duration // 0 if nobody is known to starve
	starvingSeen  bool          // since the last review
	reviewAt      time.Duration
	nextFlight    int // where in withheld the next review begins
}

// A lag is the record of a connection that has reached max_pending. It lasts
// until the connection is keeping up again, so that a reader who trickles
// cannot buy one wait after another.
type lag struct {
	pacers       []*pacer
	waited       time.Duration // how long it has starved others
	counted      time.Duration // the moment up to which that is counted
	reviewAt     time.Duration
	unsubscribed bool // since its pacers were checked against its subscriptions
}

func (c *Conn) lag() *lag {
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
	if p := d.pacers[string(topic)]; p != nil && p.laggards[c] || c.state >= ending {
		return true
	}
	c.cutIfStalled()
	if c.muted || !c.out.Blocked || c.out.Lag() < d.settings.MaxPending {
		return !c.muted
	}
	// The write that was just tried may have ended the topic's last wait.
	p := d.pacers[string(topic)]
	if p == nil {
		p = &pacer{topic: string(topic), laggards: map[*Conn]bool{}}
		d.pacers[p.topic] = p
		d.review(p)
	}
	if c.lag() == nil {
		c.needExtra().lag = new(lag)
	}
	l := c.lag()
	p.laggards[c], l.pacers = true, append(l.pacers, p)
	if len(l.pacers) == 1 {
		l.counted, l.reviewAt = d.now, d.now+d.paceInterval()
		c.schedule()
	}
	return true
}

// withhold keeps a publisher's credit until the pacer, if there is one, ends.
func (p *pacer) withhold(f *mail.Flight) {
	if p != nil && (len(p.withheld) == 0 || p.withheld[len(p.withheld)-1] != f) {
		f.Retain()
		p.withheld = append(p.withheld, f)
	}
}

func (d *Dispatcher) paceInterval() time.Duration {
	return max(d.settings.PaceTimeout/16, time.Millisecond)
}

// lagDeadline is when to look again at a connection that is holding publishers up.
func (c *Conn) lagDeadline() time.Duration {
	if l := c.lag(); l != nil && len(l.pacers) > 0 {
		return l.reviewAt
	}
	return 0
}

// reviewLag cuts a laggard that has used up its time.
func (c *Conn) reviewLag() {
	d, l := c.d, c.lag()
	l.reviewAt = d.now + d.paceInterval()
	d.meter.Spend(len(l.pacers))
	for _, p := range l.pacers {
		c.countWait(p)
	}
	if l.waited >= d.settings.PaceTimeout {
		c.cut(limits.SlowConsumer.Errorf("at the %d bytes of max_pending, this client held up faster subscribers for the %v of pace_timeout",
			d.settings.MaxPending, d.settings.PaceTimeout))
	} else {
		c.cutIfStalled()
	}
}

func (c *Conn) countWait(p *pacer) {
	if l := c.lag(); p.starvingSince != 0 {
		l.waited, l.counted = l.waited+c.d.now-max(l.counted, p.starvingSince), c.d.now
	}
}

// cutIfStalled writes before it judges, because the kernel reports room only
// once there is a good deal of it.
func (c *Conn) cutIfStalled() {
	d := c.d
	if d.now-c.wrote < d.paceInterval() {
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
	case l.unsubscribed:
		l.unsubscribed = false
		c.leaveFormerTopics()
	}
}

func (c *Conn) keepingUp() bool { return !c.muted && c.out.Lag() < (c.d.settings.MaxPending+1)/2 }

func (c *Conn) stopHoldingUp() {
	if l := c.lag(); l != nil {
		for _, p := range l.pacers {
			c.leavePacer(p)
		}
		l.pacers = nil
	}
}

func (c *Conn) noteUnsubscribe() {
	if l := c.lag(); l != nil {
		l.unsubscribed = true
	}
}

// leaveFormerTopics stops holding up the topics that the connection no longer gets.
func (c *Conn) leaveFormerTopics() {
	current, l := map[string]bool{}, c.lag()
	c.d.meter.Spend(5 * c.subs.count())
	for s := range c.subs.all() {
		if s.pattern {
			return // it may match any of them
		}
		current[s.name] = true
	}
	l.pacers = slices.DeleteFunc(l.pacers, func(p *pacer) bool {
		if !current[p.topic] {
			c.leavePacer(p)
		}
		return !current[p.topic]
	})
}

func (c *Conn) leavePacer(p *pacer) {
	c.countWait(p)
	delete(p.laggards, c)
	if len(p.laggards) > 0 {
		return
	}
	delete(c.d.pacers, p.topic)
	for _, f := range p.withheld {
		f.Release(c.d.port)
	}
	p.withheld = nil
}
