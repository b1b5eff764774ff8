// Package rate applies max_frame_rate and max_byte_rate to one connection. It says
// how much input may be parsed, and the caller leaves the rest unread, so nothing
// is lost. It has no clock: times are the loop's.
package rate

import (
	"math"
	"time"
)

// A Limiter has a token bucket for frames and one for bytes. The zero value limits nothing.
type Limiter struct {
	// ResumeAt is set when a bucket has run out. The caller clears it at that time.
	ResumeAt time.Duration

	frames, bytes bucket
	filled        time.Duration // when the buckets last were
}

// A bucket gains so many tokens a second, and holds a second's worth. With a
// rate of 0 it never runs out.
type bucket struct{ rate, tokens float64 }

// Set gives the rates for a second, where 0 is no limit. A bucket whose rate changes starts full.
func (l *Limiter) Set(frames, bytes int) {
	l.frames.setRate(frames)
	l.bytes.setRate(bytes)
}

// Allow returns how many bytes may be parsed now, up to the end of one frame. If
// none may, it sets ResumeAt.
func (l *Limiter) Allow(now time.Duration) int {
	l.frames.fill(now - l.filled)
	l.bytes.fill(now - l.filled)
	l.filled = now
	if l.frames.available() > 0 && l.bytes.available() > 0 {
		return l.bytes.available()
	}
	const shortest = 10 * time.Millisecond // so that input is taken in lumps
	l.ResumeAt = now + max(shortest, l.frames.wait(), l.bytes.wait())
	return 0
}

// Spend counts bytes, and the frame if they have completed one. It may leave a debt.
func (l *Limiter) Spend(bytes int, frame bool) {
	l.bytes.tokens -= float64(bytes)
	if frame {
		l.frames.tokens--
	}
}

func (b *bucket) setRate(rate int) {
	if b.rate != float64(rate) {
		*b = bucket{float64(rate), float64(rate)}
	}
}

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
