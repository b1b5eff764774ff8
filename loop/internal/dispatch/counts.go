package dispatch

import (
	"maps"

	"xtomp/dest"
)

// Counts are one loop's totals since it started.
type Counts struct {
	// Counts are for the destinations that the loop owns.
	dest.Counts
	// Borrowed is the part of Depth that the cluster keeps too.
	Borrowed int
	// Opened connections, of which Connections are still there.
	Opened      uint64
	Connections int
	// Closes are by [Close.Reason].
	Closes map[string]uint64
	// Delivered messages were wholly written. Dropped ones were skipped under slow_consumer drop.
	Delivered, Dropped uint64
	// Writes are calls on sockets.
	Writes, BytesIn, BytesOut uint64
}

// Counts returns the loop's totals. It must be called on the loop.
func (d *Dispatcher) Counts() Counts {
	counts := d.counts
	counts.Counts, counts.Connections, counts.Closes = d.table.Counts, len(d.conns), maps.Clone(counts.Closes)
	// What never reached the table is counted here.
	counts.Accepted, counts.Discarded = counts.Accepted+d.counts.Accepted, counts.Discarded+d.counts.Discarded
	if d.shared != nil {
		counts.Borrowed, counts.Depth = len(d.shared.loans), counts.Depth+d.shared.letters.waiting.Len()
	}
	return counts
}
