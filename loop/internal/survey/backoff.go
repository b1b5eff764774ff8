package survey

import (
	"time"

	"xtomp/limits"
)

// A Backoff spaces out one loop's surveys while they free nothing. Stored data can keep
// the budget exceeded for hours, and each survey visits every connection. The pause
// doubles for as long as the budget stands still, and is short again once it moves.
type Backoff struct {
	since, pause time.Duration // the pause is 0 once it is over
	excess       int64         // the budget's use less its limit, when it began
}

const shortestPause, longestPause = 20 * time.Millisecond, time.Minute

func excess(b *limits.Budget) int64 { return b.Used() - b.Limit() }

// Begin follows a survey that freed nothing.
func (b *Backoff) Begin(budget *limits.Budget, now time.Duration) {
	next := Backoff{since: now, pause: shortestPause, excess: excess(budget)}
	if next.excess == b.excess { // the budget has stood still since the survey before
		next.pause = min(max(now-b.since, shortestPause)*2, longestPause)
	}
	*b = next
}

// Over reports whether the loop may begin a survey.
func (b *Backoff) Over(budget *limits.Budget, now time.Duration) bool {
	if b.pause > shortestPause && excess(budget) != b.excess {
		b.pause = shortestPause
	}
	if now >= b.since+b.pause {
		b.pause = 0
	}
	return b.pause == 0
}

// Due returns when the pause ends, or 0 if there is none.
func (b *Backoff) Due() time.Duration {
	if b.pause == 0 {
		return 0
	}
	return b.since + b.pause
}
