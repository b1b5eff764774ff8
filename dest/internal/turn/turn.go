// Package turn is what the parts of a table know of their loop: the time, how
// much of the present turn is left, and how to leave work for a later one.
package turn

import (
	"math"
	"time"

	"xtomp/dest/internal/message"
	"xtomp/internal/selector"
	"xtomp/internal/timers"
	"xtomp/internal/work"
)

// A Clock is one table's time, meter, timers and unfinished jobs. The zero value
// has no meter, and so does everything at once. It must not be copied.
type Clock struct {
	*work.Meter
	// Now is the time, which the table sets.
	Now time.Duration
	// Timers are run by [Clock.Resume].
	Timers timers.Heap[func()]

	jobs      work.Jobs
	allowance int // the steps that timers may still take in this Resume

	subject *message.Message // what lookup reads
	lookup  selector.Lookup  // made once, so that selecting allocates nothing
}

// MostSteps bounds each kind of timer job in one turn, with or without a meter.
const MostSteps = 4096

// Resume runs some of the timers that are due, and goes on with the jobs.
func (c *Clock) Resume() {
	for c.allowance = MostSteps; !c.Tired(); c.allowance-- {
		job, ok := c.Timers.Pop(c.Now)
		if !ok {
			break
		}
		c.Spend(30)
		job()
	}
	c.jobs.Resume(c.Meter)
	c.subject = nil // it may be part of a large batch
}

// Due returns when [Clock.Resume] will next have something to do.
func (c *Clock) Due() time.Duration {
	if c.jobs.Pending() {
		return c.Soon()
	}
	return c.Timers.Next()
}

// Soon is the present, as a time that cannot be taken for never.
func (c *Clock) Soon() time.Duration { return max(c.Now, 1) }

// After returns the end of a span that a client may have chosen, without overflow.
func (c *Clock) After(span time.Duration) time.Duration {
	return c.Now + min(span, math.MaxInt64-max(c.Now, 0))
}

// Overrun reports whether a loop that has taken so many steps should stop for
// this turn. It allows a few, or one that is very costly, whatever the meter says, so that all work gets on.
func (c *Clock) Overrun(steps int) bool {
	return c.Exhausted() && (steps >= 8 || steps >= 1 && c.Overdrawn())
}

// Count notes the steps that a timer has taken, for [Clock.Tired].
func (c *Clock) Count(steps int) { c.allowance -= steps }

// Tired is [Clock.Overrun] for the timers of one [Clock.Resume] together.
func (c *Clock) Tired() bool { return c.allowance <= 0 || c.Overrun(MostSteps-c.allowance) }

// Start runs a job as far as the meter allows, and leaves the rest to later turns.
func (c *Clock) Start(job work.Job) { c.jobs.Start(c.Meter, job) }

// Add leaves all of a job to later turns.
func (c *Clock) Add(job work.Job) { c.jobs.Add(job) }

// Later calls f in the next [Clock.Resume].
func (c *Clock) Later(f func()) { c.Add(func() bool { f(); return false }) }

// Finish runs every job to its end, whatever the meter says.
func (c *Clock) Finish() {
	defer func(meter *work.Meter) { c.Meter = meter }(c.Meter)
	c.Meter = nil
	c.jobs.Resume(nil)
}

// Headers returns a metered lookup of a message's headers, which is good until the next call.
func (c *Clock) Headers(m *message.Message) selector.Lookup {
	if c.subject = m; c.lookup == nil {
		c.lookup = func(name string) ([]byte, bool) {
			c.Spend(5)
			return c.subject.Header(name)
		}
	}
	return c.lookup
}

// Selects reports whether a selector, which may be nil, wants a message.
func (c *Clock) Selects(s *selector.Selector, m *message.Message) bool {
	return s == nil || s.Match(c.Headers(m), c.Meter)
}

// A Stamp is a coarse time, small enough for every message to have one. It wraps after 497 days.
type Stamp uint32

const stampUnit = 10 * time.Millisecond

// Stamp returns the time that was so long ago.
func (c *Clock) Stamp(ago time.Duration) Stamp { return Stamp(c.Now/stampUnit) - Stamp(ago/stampUnit) }

// Since returns how long ago a stamp was.
func (c *Clock) Since(then Stamp) time.Duration { return time.Duration(c.Stamp(0)-then) * stampUnit }
