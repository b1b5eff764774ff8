package dispatch

import "xtomp/limits"

// A broker stops in three steps, each taken by every loop before the next.
// They must be called on the loop.

// StopReading takes no more input, and reports whether all that was taken has
// had its effect. Call it until it does.
func (d *Dispatcher) StopReading() (settled bool) {
	d.draining, settled = true, true
	d.owner.Drain()
	for c := range d.conns.all() {
		c.throttle()
		if c.rateDeadline() != 0 {
			c.resumeRate()
		}
		taking := c.state == open || c.state == ending
		settled = settled && (!taking || c.settled() && !c.waiting())
	}
	return settled
}

// Dismiss has each connection told of the shutdown once its output is written,
// and reports whether all have gone. Call it until they have.
func (d *Dispatcher) Dismiss() (gone bool) {
	if !d.deferred.empty() {
		return false // they have yet to be given all that was accepted
	}
	for c := range d.conns.all() {
		if c.state < ending || c.state == lingering {
			c.fail(c.seq+1, errShutdown)
			c.schedule() // lingering is shorter now
		}
	}
	return d.conns.len() == 0
}

// Abandon closes the connections that are left, with the ERROR if it fits.
func (d *Dispatcher) Abandon() {
	for c := range d.conns.all() {
		c.cut(errShutdown)
		c.advance()
		c.flush()
		c.close()
	}
}

var errShutdown = limits.Shutdown.Errorf("the broker is stopping")
