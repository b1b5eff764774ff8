package owner

import (
	"iter"
	"slices"
	"time"

	"xtomp/dest"
)

// A Remote is the far end of a borrowed queue, as it was last measured. The table
// has only what was fetched from there, so operators are shown these figures.
type Remote struct {
	// Messages includes the Unacknowledged ones.
	Messages, Unacknowledged int
	// Oldest is when the oldest of them was stored.
	Oldest time.Time
}

// withRemote completes a status from the table.
func (o *Owner) withRemote(status dest.Status) dest.Status {
	if remote, ok := o.Remotes[status.Name]; ok && status.Rule != nil && status.Rule.Borrowed {
		status.Depth, status.Unacknowledged = remote.Messages, remote.Unacknowledged
		status.Waiting = remote.Messages - remote.Unacknowledged
	}
	return status
}

// ages is [dest.Table.Ages], which for a borrowed queue takes the far end's word.
func (o *Owner) ages(name string) iter.Seq[time.Duration] {
	if remote := o.Remotes[name]; !remote.Oldest.IsZero() {
		now, _ := o.Clock()
		return slices.Values([]time.Duration{now.Sub(remote.Oldest)})
	}
	return o.Table.Ages(name)
}

// all yields the table's destinations, and then the queues that have only a far end.
func (o *Owner) all(yield func(dest.Status) bool) {
	for status := range o.Table.All() {
		if !yield(o.withRemote(status)) {
			return
		}
	}
	for name := range o.Remotes {
		_, seen := o.Table.Status(name)
		if status := o.Status(name); !seen && status.Rule != nil && status.Rule.Borrowed && !yield(status) {
			return
		}
	}
}
