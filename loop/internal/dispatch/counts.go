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
	counts.LongestTurn = d.longest.Recent(d.now)
	return counts
}
