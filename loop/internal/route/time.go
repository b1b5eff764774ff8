package route

import "time"

// Forever caps the times that clients give, so that adding them cannot overflow.
const Forever = 100 * 365 * 24 * time.Hour

// Milliseconds returns a client's count of them as a duration.
func Milliseconds(n int64) time.Duration {
	return time.Duration(min(n, Forever.Milliseconds())) * time.Millisecond
}
