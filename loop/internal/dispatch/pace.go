package dispatch

import (
	"maps"
	"slices"
	"time"

	"xtomp/dest"
	"xtomp/limits"
)

// A pacer makes one topic's publishers wait for its laggards on this loop, by
// keeping their credit.
type pacer struct {
	topic    string
	laggards map[*Conn]bool
	withheld []*flight

	// A rival is a subscriber of the topic, on any loop, who is keeping up.
	rivalSince time.Duration // 0 if none is known
	rivalSeen  bool          // since the last review
}

// A lag is the record of a connection that has reached max_pending. It lasts
// until the connection is keeping up again, so that a reader who trickles
// cannot buy one wait after another.
type lag struct {
	pacers  []*pacer
	waited  time.Duration // how long it has held up rivals
	counted time.Duration // the moment up to which that is counted
}

// holdUp makes a topic's publishers wait for the connection, unless it is not
// worth waiting for. It reports whether the connection lives.
func (c *Conn) holdUp(topic []byte) bool {
	d := c.d
	p := d.pacers[string(topic)]
	// One that is closing is about to lose its subscriptions, and can no longer be cut.
	if p != nil && p.laggards[c] || c.state >= ending {
		return true
	}
	if c.cutIfStalled(); c.muted || !c.blocked || c.pending < d.settings.MaxPending {
		return !c.muted
	}
	// The write that was just tried may have ended the topic's last wait.
	if p = d.pacers[string(topic)]; p == nil {
		p = &pacer{topic: string(topic), laggards: map[*Conn]bool{}}
		d.pacers[p.topic] = p
		d.lookForRival(p)
		if d.nextPace == 0 {
			d.nextPace = d.now + d.paceInterval()
		}
	}
	if c.lag == nil {
		c.lag = new(lag)
	}
	if len(c.lag.pacers) == 0 {
		c.lag.counted = d.now
	}
	p.laggards[c], c.lag.pacers = true, append(c.lag.pacers, p)
	return true
}

// withhold keeps a publisher's credit until the pacer, if there is one, ends.
func (p *pacer) withhold(f *flight) {
	if p != nil && (len(p.withheld) == 0 || p.withheld[len(p.withheld)-1] != f) {
		f.debts.Add(1)
		p.withheld = append(p.withheld, f)
	}
}

// cutIfStalled writes before it judges, because the kernel reports room only
// once there is a good deal of it.
func (c *Conn) cutIfStalled() {
	d := c.d
	if d.now-c.wrote < d.paceInterval() {
		return
	}
	if c.flush(); c.blocked && d.now-c.wrote >= d.settings.PaceTimeout {
		c.cut(limits.SlowConsumer.Errorf("at the %d bytes of max_pending, nothing was read for the %v of pace_timeout",
			d.settings.MaxPending, d.settings.PaceTimeout))
	}
}

// catchUp follows every flush of a connection that has lagged.
func (c *Conn) catchUp() {
	if limit := c.d.settings.MaxPending; c.pending <= limit/8*7 {
		c.stopHoldingUp()
		if c.keepingUp() {
			c.lag = nil
		}
	}
}

func (c *Conn) keepingUp() bool { return !c.muted && c.pending < (c.d.settings.MaxPending+1)/2 }

func (c *Conn) stopHoldingUp() {
	if c.lag == nil {
		return
	}
	for _, p := range c.lag.pacers {
		c.leavePacer(p)
	}
	c.lag.pacers = nil
}

// leaveFormerTopics stops holding up the topics that the connection no longer gets.
func (c *Conn) leaveFormerTopics() {
	if c.lag == nil {
		return
	}
	current := map[string]bool{}
	for s := range c.subs.all() {
		if s.pattern {
			return // it may match any of them
		}
		current[s.name] = true
	}
	c.lag.pacers = slices.DeleteFunc(c.lag.pacers, func(p *pacer) bool {
		if !current[p.topic] {
			c.leavePacer(p)
		}
		return !current[p.topic]
	})
}

// leavePacer takes the connection out of a pacer, which ends with its last laggard.
func (c *Conn) leavePacer(p *pacer) {
	c.countWait(p)
	if delete(p.laggards, c); len(p.laggards) == 0 {
		delete(c.d.pacers, p.topic)
		for _, f := range p.withheld {
			c.d.pay(f)
		}
	}
}

func (c *Conn) countWait(p *pacer) {
	if l := c.lag; p.rivalSince != 0 {
		l.waited, l.counted = l.waited+c.d.now-max(l.counted, p.rivalSince), c.d.now
	}
}

func (d *Dispatcher) paceInterval() time.Duration {
	return max(d.settings.PaceTimeout/16, time.Millisecond)
}

// reviewPacers cuts the laggards that have used up their time.
func (d *Dispatcher) reviewPacers() {
	for _, topic := range slices.Sorted(maps.Keys(d.pacers)) {
		if p := d.pacers[topic]; p != nil {
			d.review(p)
		}
	}
	if d.nextPace = 0; len(d.pacers) > 0 {
		d.nextPace = d.now + d.paceInterval()
	}
}

func (d *Dispatcher) review(p *pacer) {
	if !p.rivalSeen {
		p.rivalSince = 0
	}
	p.rivalSeen = false
	d.lookForRival(p)
	for _, c := range slices.SortedFunc(maps.Keys(p.laggards), byID) {
		if c.countWait(p); c.lag.waited >= d.settings.PaceTimeout {
			c.cut(limits.SlowConsumer.Errorf("at the %d bytes of max_pending, this client held up faster subscribers for the %v of pace_timeout",
				d.settings.MaxPending, d.settings.PaceTimeout))
		} else {
			c.cutIfStalled()
		}
	}
}

// lookForRival asks the topic's owner to ask each loop that listens. Asking
// costs nothing until somebody lags, as keeping a count would.
func (d *Dispatcher) lookForRival(p *pacer) {
	home := d.index
	found := func(d *Dispatcher) {
		if p.rivalSeen = true; p.rivalSince == 0 {
			p.rivalSince = d.now
		}
	}
	d.post(d.topicOwner([]byte(p.topic)), func(owner *Dispatcher) {
		byLoop := make([][]*dest.Audience, len(owner.group.loops))
		for _, handle := range owner.table.Audiences(p.topic) {
			byLoop[handle.Place] = append(byLoop[handle.Place], handle)
		}
		for loop, handles := range byLoop {
			if handles == nil {
				continue
			}
			owner.post(loop, func(there *Dispatcher) {
				if slices.ContainsFunc(handles, hasRival) {
					there.post(home, found)
				}
			})
		}
	})
}

// hasRival must be called on the audience's loop.
func hasRival(handle *dest.Audience) bool {
	a, _ := handle.Local.(*audience)
	return a != nil && slices.ContainsFunc(a.subs, func(s *subscription) bool { return s.conn.keepingUp() })
}
