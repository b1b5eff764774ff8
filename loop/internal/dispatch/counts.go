package dispatch

import (
	"maps"
	"time"

	"xtomp/loop/internal/owner"
)

// Counts are one loop's totals since it started.
type Counts struct {
	// Counts are for the destinations that the loop owns.
	owner.Counts
	// Opened connections, of which Connections are still there.
	Opened      uint64
	Connections int
	// Closes are by [Close.Reason].
	Closes map[string]uint64
	// Delivered messages were wholly written. Dropped ones were skipped under slow_consumer drop.
	Delivered, Dropped uint64
	// Writes are calls on sockets.
	Writes, BytesIn, BytesOut uint64
	// LongestTurn is the longest of the last minute or two.
	LongestTurn time.Duration
}

// Counts returns the loop's totals.
func (d *Dispatcher) Counts() Counts {
	counts, out := d.counts, d.out.Counts()
	counts.Counts, counts.Connections, counts.Closes = d.owner.Counts(), d.conns.Len(), maps.Clone(counts.Closes)
	counts.Delivered, counts.Dropped, counts.Writes, counts.BytesOut = out.Delivered, out.Dropped, out.Writes, out.BytesOut
	counts.LongestTurn = d.longest.recent(d.now)
	return counts
}

// longestTurn keeps the longest turn of this minute and of the one before. A
// scraper that comes once a minute sees every stall, and an old one is forgotten.
type longestTurn struct {
	minute         time.Duration
	this, previous time.Duration
}

func (l *longestTurn) note(began, ended time.Duration) {
	switch minute := ended / time.Minute; minute {
	case l.minute:
	case l.minute + 1:
		*l = longestTurn{minute: minute, previous: l.this}
	default:
		*l = longestTurn{minute: minute}
	}
	l.this = max(l.this, ended-began)
}

func (l *longestTurn) recent(now time.Duration) time.Duration {
	l.note(now, now)
	return max(l.this, l.previous)
}
