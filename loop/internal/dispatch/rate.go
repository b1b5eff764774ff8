package dispatch

import (
	"time"

	"xtomp/loop/internal/rate"
)

func (c *Conn) rates() *rate.Limiter {
	if c.extra == nil {
		return nil
	}
	return c.extra.rates
}

// setRates follows whatever may change a connection's limits: its opening, its
// login and a reload.
func (c *Conn) setRates() {
	limits := c.d.settings.LimitsOf(c.identity)
	if c.rates() == nil {
		if limits.MaxFrameRate == 0 && limits.MaxByteRate == 0 {
			return
		}
		c.needExtra().rates = new(rate.Limiter)
	}
	c.rates().Set(limits.MaxFrameRate, limits.MaxByteRate)
	c.resumeRate()
}

// chargeWrapping counts bytes of input that never reach the parser, such as
// WebSocket pings. They have been handled, so the connection waits afterwards.
func (c *Conn) chargeWrapping(bytes int) {
	if r := c.rates(); r != nil && bytes > 0 {
		r.Allow(c.d.now) // or a bucket that has yet to be filled would forgive the debt
		r.Spend(bytes, false)
		r.Allow(c.d.now)
	}
}

// rateDeadline is when a connection that is over its rates may go on, or 0 if it is not.
func (c *Conn) rateDeadline() time.Duration {
	if r := c.rates(); r != nil {
		return r.ResumeAt
	}
	return 0
}

// resumeRate has a connection that is over its rates try again.
func (c *Conn) resumeRate() {
	if c.rateDeadline() != 0 {
		c.rates().ResumeAt = 0
		c.poke()
	}
}
