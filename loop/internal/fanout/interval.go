package fanout

import (
	"time"

	"xtomp/internal/timers"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// Under batch_interval a message is added to its subscribers' outputs at once, so
// every order is kept, but they are not put in line to be written. An audience's
// timer does that, unless a write for any other reason has taken it along.
type interval struct {
	timer    timers.Timer[*audience]
	released time.Duration // when messages last went out
	bytes    int           // that have gathered since
}

// mostGathered ends an interval early, since a larger write would save nothing.
const mostGathered = 1 << 20

// gather returns the line for the subscribers of a cast of this size.
func (l *Loop) gather(a *audience, cast *mail.Cast, size int) priority {
	if a.interval == nil {
		a.interval = new(interval)
		a.interval.timer.Value = a
	}
	in, every := a.interval, cast.Route.BatchInterval
	in.bytes += size
	quiet := in.timer.Due() == 0 && (in.released == 0 || l.Now >= in.released+every)
	if quiet || in.bytes >= mostGathered && cast.Route.Slow != route.Conflate {
		in.released, in.bytes = l.Now, 0
		return a.priority()
	}
	// Ending on multiples of the interval lets a client's topics share a write.
	l.intervals.Set(&in.timer, timers.Earliest(in.timer.Due(), l.Now.Truncate(every)+every))
	return later
}

// endIntervals puts the subscribers of each audience that is due in line.
func (l *Loop) endIntervals() {
	for !l.meter.Exhausted() {
		a, ok := l.intervals.Pop(l.Now)
		if !ok {
			return
		}
		a.interval.released, a.interval.bytes = l.Now, 0
		if a.latest != nil {
			a.latest.Release()
		}
		l.meter.Spend(10 + len(a.subs))
		for _, s := range a.subs {
			s.outlet.markDirty(a.priority())
		}
	}
}
