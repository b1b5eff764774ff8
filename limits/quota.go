package limits

import "sync/atomic"

// A Quota counts things against a limit, such as max_destinations. It is safe
// for concurrent use.
type Quota struct {
	limit, used atomic.Int64
}

// SetLimit sets how many can be taken.
func (q *Quota) SetLimit(n int) { q.limit.Store(int64(n)) }

// Limit returns how many can be taken.
func (q *Quota) Limit() int { return int(q.limit.Load()) }

// Used returns how many are taken.
func (q *Quota) Used() int { return int(q.used.Load()) }

// Take counts one more if it fits, and reports whether it did.
func (q *Quota) Take() bool { return addWithin(&q.used, 1, q.limit.Load()) }

// Add counts n more whether or not they fit. A negative n gives them back.
func (q *Quota) Add(n int) { q.used.Add(int64(n)) }
