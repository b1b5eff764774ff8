package dispatch

import (
	"slices"

	"xtomp/internal/work"
	"xtomp/limits"
)

// A broker stops in three steps, each taken by every loop before the next.
// They must be called on the loop.

// StopReading takes no more input, and reports whether all that was taken has
// had its effect. Call it until it does.
func (d *Dispatcher) StopReading() (settled bool) {
	d.draining, settled = true, true
	d.owner.Drain()
	// What will be saved is better left in its queue than sent to a client that cannot acknowledge it.
	if d.settings.StateFile != "" && d.index < d.group.layout.Local {
		d.Owner().Table.Stop()
	}
	for c := range d.conns.All() {
		c.throttle()
		c.resumeRate()
		taking := c.state == open || c.state == ending
		settled = settled && (!taking || c.settled() && !c.waiting())
	}
	return settled
}

// Dismiss has each connection told of the shutdown once its output is written,
// and reports whether all have gone. Call it until they have.
func (d *Dispatcher) Dismiss() (gone bool) {
	if !d.deferred.Empty() {
		return false // they have yet to be given all that was accepted
	}
	for c := range d.conns.All() {
		if c.state < ending || c.state == lingering {
			c.fail(c.seq+1, errShutdown)
			c.schedule() // lingering is shorter now
		}
	}
	return d.conns.Len() == 0
}

// Abandon closes the connections that are left, with the ERROR if it fits.
func (d *Dispatcher) Abandon() {
	for c := range d.conns.All() {
		c.Cut(errShutdown)
		c.advance()
		c.out.Flush()
		c.close()
	}
}

var errShutdown = limits.Shutdown.Errorf("the broker is stopping")

// Settle finishes what the loops that serve clients had under way when they
// stopped, such as a commit or a dead letter in the mail. Their clocks stand
// still meanwhile, so timers cannot keep it going.
func (g *Group) Settle() {
	for _, d := range g.localLoops() {
		d.readClock()
	}
	for busy := true; busy; {
		for _, d := range g.localLoops() {
			d.runTimers()
			d.resumeMail(d.meter.Spent() + work.Slice)
			d.readMail(d.meter.Spent() + work.Slice)
			d.meter.Allow(work.Slice)
			d.advancePoked()
		}
		busy = slices.ContainsFunc(g.localLoops(), func(d *Dispatcher) bool {
			due := d.owner.EndTurn()
			return d.hasMail() || d.poked.Len() > 0 || d.jobs.Pending() || due != 0 && due <= d.now
		})
	}
}
