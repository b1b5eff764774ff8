package dispatch

import (
	"math"
	"time"

	"xtomp/frame"
)

// rates are max_frame_rate and max_byte_rate for one connection. Input beyond them
// is left unparsed, which pauses the socket, so nothing is lost.
type rates struct {
	frames, bytes bucket
	filled        time.Duration // when the buckets last were
	resumeAt      time.Duration // 0 unless the connection is waiting for them
}

// A bucket gains so many tokens a second, and holds a second's worth. With a
// rate of 0 it never runs out.
type bucket struct{ rate, tokens float64 }

func (b *bucket) fill(elapsed time.Duration) {
	b.tokens = min(b.rate, b.tokens+b.rate*elapsed.Seconds())
}

func (b *bucket) available() int {
	if b.rate == 0 {
		return math.MaxInt
	}
	return int(b.tokens)
}

// wait returns how long it takes until there is a token.
func (b *bucket) wait() time.Duration {
	if b.rate == 0 {
		return 0
	}
	return time.Duration((1 - b.tokens) / b.rate * float64(time.Second))
}

func (b *bucket) setRate(rate int) {
	if b.rate != float64(rate) {
		*b = bucket{float64(rate), float64(rate)}
	}
}

func (c *Conn) rates() *rates {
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
		c.needExtra().rates = &rates{filled: c.d.now}
	}
	r := c.rates()
	r.frames.setRate(limits.MaxFrameRate)
	r.bytes.setRate(limits.MaxByteRate)
	if r.resumeAt != 0 {
		c.resumeRate()
	}
}

// allow returns how many bytes may be parsed now, up to the end of one frame. If
// none may, it sets when to try again.
func (r *rates) allow(now time.Duration) int {
	r.frames.fill(now - r.filled)
	r.bytes.fill(now - r.filled)
	r.filled = now
	if r.frames.available() > 0 && r.bytes.available() > 0 {
		return r.bytes.available()
	}
	const shortest = 10 * time.Millisecond // so that input is taken in lumps
	r.resumeAt = now + max(shortest, r.frames.wait(), r.bytes.wait())
	return 0
}

// spend counts bytes, and the frame that they have completed unless it is nil.
func (r *rates) spend(f *frame.Frame, bytes int) {
	if f != nil {
		r.frames.tokens--
	}
	r.bytes.tokens -= float64(bytes)
}

// chargeWrapping counts bytes of a read that never reach the parser, such as
// WebSocket pings. They have been handled, so the connection waits afterwards.
func (c *Conn) chargeWrapping(bytes int) {
	if r := c.rates(); r != nil && bytes > 0 {
		r.spend(nil, bytes)
		r.allow(c.d.now)
	}
}

// rateDeadline is when a connection that is over its rates may go on, or 0 if it is not.
func (c *Conn) rateDeadline() time.Duration {
	if r := c.rates(); r != nil {
		return r.resumeAt
	}
	return 0
}

func (c *Conn) resumeRate() {
	c.rates().resumeAt = 0
	c.poke()
}
