package dispatch

import (
	"time"

	"xtomp/internal/timers"
	"xtomp/internal/ws"
	"xtomp/limits"
)

// A connection has one timer, for the earliest of its deadlines. Traffic only
// moves deadlines later, so it leaves the timer alone, and a timer that fires
// early is simply set again.

// schedule makes sure that the timer fires no later than it must.
func (c *Conn) schedule() {
	due := timers.Earliest(c.frameDeadline(), c.silenceDeadline(), c.beatDeadline(), c.closeDeadline(), c.out.Due())
	if c.extra != nil {
		due = timers.Earliest(due, c.tokenDeadline(), c.rateDeadline())
	}
	if set := c.deadline.Due(); due != 0 && (set == 0 || due < set) {
		c.d.deadlines.Set(&c.deadline, due)
	}
}

// A client is not late if what it sent is waiting to be read: that is the broker's
// own delay. Its deadline then waits for the read, but not for ever, since a
// client could keep input coming and never finish its frame.
const postponement, maxPostponements = 10 * time.Millisecond, 100

func (c *Conn) checkDeadlines() {
	d := c.d
	passed := func(due time.Duration) bool { return due != 0 && due <= d.now }
	if !passed(c.frameDeadline()) && !passed(c.silenceDeadline()) && !passed(c.tokenDeadline()) {
		c.postponed = 0
	} else if c.postponed < maxPostponements && c.out.Socket.Unread() > 0 {
		c.postponed++
		d.deadlines.Set(&c.deadline, d.now+postponement)
		return
	}
	switch {
	case passed(c.closeDeadline()):
		c.stopWaiting()
	case passed(c.frameDeadline()) && c.state < open:
		c.Cut(limits.Timeout.Errorf("no CONNECT was completed within the %v of timeout", d.settings.Timeout))
	case passed(c.frameDeadline()):
		c.cutInFrame(limits.Timeout.Errorf("a frame was left unfinished for the %v of timeout", d.settings.Timeout))
	case passed(c.tokenDeadline()):
		c.Cut(errTokenExpired)
	case passed(c.silenceDeadline()) && c.ws != nil && d.settings.WebsocketsPing && !c.pinged:
		// A background tab's timers are slowed, but its browser still answers pings.
		c.pinged, c.heard = true, d.now
		c.out.ReplyRaw(ws.AppendPing(nil))
	case passed(c.silenceDeadline()):
		c.Cut(limits.Timeout.Errorf("no heart-beat came for %v, which is heart_beat_grace times the promised interval", c.patience))
	case passed(c.out.Due()):
		c.out.Review()
	case passed(c.rateDeadline()):
		c.resumeRate()
	case passed(c.beatDeadline()):
		c.beaten = d.now
		if c.out.Empty() {
			c.beatDue()
		}
		c.out.Hurry() // what batch_interval is holding will do for a beat
	}
	c.schedule()
}

// frameDeadline is when CONNECT, or the frame that has begun, must be complete.
func (c *Conn) frameDeadline() time.Duration {
	switch w := c.work; {
	case c.state < open:
		return c.opened + c.d.settings.Timeout
	case c.state == open && !c.paused && w != nil && w.parser != nil:
		return w.frameStart + c.d.settings.Timeout
	}
	return 0
}

func (c *Conn) silenceDeadline() time.Duration {
	if c.state != open || c.patience == 0 || c.paused {
		return 0
	}
	return c.heard + c.patience
}

func (c *Conn) beatDeadline() time.Duration {
	if c.state != open || c.beatEvery == 0 {
		return 0
	}
	return max(c.out.Wrote, c.beaten) + c.beatEvery
}

// closeDeadline is when to stop waiting for a client that has had its goodbye.
func (c *Conn) closeDeadline() time.Duration {
	switch last := c.out.Wrote + c.d.settings.Timeout; c.state {
	case flushing:
		return last
	case lingering:
		return min(last, c.heard+c.d.lingerTime())
	default:
		return 0
	}
}

// lingerTime is how long a closing client must be silent before we take it
// that no more input is on its way.
func (d *Dispatcher) lingerTime() time.Duration {
	if d.draining {
		return 20 * time.Millisecond
	}
	return 2 * time.Second
}

func (c *Conn) stopWaiting() {
	d := c.d
	if c.state == lingering && d.now < c.out.Wrote+d.settings.Timeout && c.out.Socket.Unsent() > 0 {
		c.heard = d.now // one more byte from the client would cost it what is still on its way
		return
	}
	c.close()
}
