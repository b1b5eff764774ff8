package fanout

import (
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/pace"
)

func (o *Outlet) lag() *pace.Lag {
	if o.extra == nil {
		return nil
	}
	return o.extra.lag
}

// holdUp makes a topic's publishers wait for the connection, unless it is not
// worth waiting for. It reports whether the connection lives.
func (o *Outlet) holdUp(topic []byte) bool {
	l := o.loop
	// One that is closing is about to lose its subscriptions, and can no longer be cut.
	if l.Pacers.HoldsUp(o.lag(), topic) || o.ending {
		return true
	}
	o.cutIfStalled()
	if o.muted || !o.Blocked || o.Lag() < l.settings.MaxPending {
		return !o.muted
	}
	if o.lag() == nil {
		o.needExtra().lag = new(pace.Lag)
	}
	l.Pacers.HoldUp(o.lag(), topic, l.Now)
	o.session.Schedule()
	return true
}

// reviewLag cuts a laggard that has used up its time.
func (o *Outlet) reviewLag() {
	l := o.loop
	waited := l.Pacers.Waited(o.lag(), l.Now)
	if waited >= l.settings.PaceTimeout {
		o.session.Cut(limits.SlowConsumer.Errorf("at the %d bytes of max_pending, this client held up faster subscribers for the %v of pace_timeout",
			l.settings.MaxPending, l.settings.PaceTimeout))
	} else {
		o.cutIfStalled()
	}
}

// cutIfStalled writes before it judges, because the kernel reports room only
// once there is a good deal of it.
func (o *Outlet) cutIfStalled() {
	l := o.loop
	if l.Now-o.Wrote < l.Pacers.Interval() {
		return
	}
	o.Flush()
	if o.Blocked && l.Now-o.Wrote >= l.settings.PaceTimeout {
		o.session.Cut(limits.SlowConsumer.Errorf("at the %d bytes of max_pending, nothing was read for the %v of pace_timeout",
			l.settings.MaxPending, l.settings.PaceTimeout))
	}
}

// catchUp follows whatever may have shortened a connection's output.
func (o *Outlet) catchUp() {
	switch lag := o.lag(); {
	case lag == nil:
	case o.Lag() <= o.loop.settings.MaxPending/8*7:
		o.stopHoldingUp()
		if o.keepingUp() {
			o.extra.lag = nil
		}
	case lag.Unsubscribed:
		lag.Unsubscribed = false
		o.leaveFormerTopics()
	}
}

func (o *Outlet) keepingUp() bool { return !o.muted && o.Lag() < (o.loop.settings.MaxPending+1)/2 }

func (o *Outlet) stopHoldingUp() {
	if lag := o.lag(); lag != nil {
		o.loop.Pacers.Release(lag, nil, o.loop.Now)
	}
}

func (o *Outlet) noteUnsubscribe() {
	if lag := o.lag(); lag != nil {
		lag.Unsubscribed = true
	}
}

// leaveFormerTopics stops holding up the topics that the connection no longer gets.
func (o *Outlet) leaveFormerTopics() {
	current := map[string]bool{}
	o.loop.meter.Spend(5 * o.Subs.Count())
	for s := range o.Subs.All() {
		for ; s != nil; s = s.Next {
			if s.Pattern {
				return // it may match any of them
			}
			current[s.Name] = true
		}
	}
	o.loop.Pacers.Release(o.lag(), current, o.loop.Now)
}

// LookForHealthy is this loop's part in a census.
func (l *Loop) LookForHealthy(m mail.Listeners) {
	for _, handle := range m.Audiences {
		for _, s := range members(handle) {
			l.meter.Spend(2)
			if s.outlet.keepingUp() {
				l.port.Send(m.Home, mail.Hungry{Asker: m.Asker})
				return
			}
		}
	}
}
