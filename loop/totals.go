package loop

import (
	"time"

	"xtomp/loop/internal/dispatch"
)

// Totals describe a whole broker. The unsigned fields count from its start.
type Totals struct {
	// Started is when the broker started.
	Started time.Time

	// Connections are open now, of the MaxConnections allowed and the Opened ever.
	Connections, MaxConnections int
	Opened                      uint64
	// Closes counts closed and refused connections by [Close.Reason].
	Closes map[string]uint64

	// Topics and Queues exist now, with Depth messages waiting, held or unacknowledged.
	Topics, Queues, Depth int
	// Scheduled messages are for later, and are no part of Depth.
	Scheduled int
	// Memory is the bytes that count toward MaxMemory.
	Memory, MaxMemory int64

	// Accepted messages, and the Repeats that a dedup-id kept out.
	Accepted, Repeats uint64
	// Delivered counts whole messages written to subscribers, and Dropped
	// those that they skipped under slow_consumer drop.
	Delivered, Dropped uint64
	// Expired messages, and those Discarded with no dead letter to show for it.
	Expired, Discarded uint64
	// Logged messages are in the message log. Unlogged ones should be, and are not.
	Logged, Unlogged uint64
	// BytesIn were read from clients, and BytesOut written to them in so many Writes.
	BytesIn, BytesOut, Writes uint64

	// LongestTurn is the longest that a loop has worked without looking at its
	// sockets, in the last minute or two.
	LongestTurn time.Duration
}

// Totals returns the broker's totals. It asks every loop, so an answer also
// shows that none is stuck. Like all that inspects a broker, it fails once
// [Broker.Stop] has begun.
func (b *Broker) Totals() (Totals, error) {
	if err := b.hold(); err != nil {
		return Totals{}, err
	}
	defer b.running.RUnlock()
	return b.totals(), nil
}

func (b *Broker) totals() Totals {
	g := b.group
	t := Totals{
		Started: g.Started(), MaxConnections: g.Sessions.Limit(), Closes: b.journal.refusals(),
		Memory: g.Memory.Used(), MaxMemory: g.Memory.Limit(),
		Logged: b.audit.written.Load(), Unlogged: b.audit.lost.Load(),
	}
	for _, c := range askLoops(b, (*dispatch.Dispatcher).Counts) {
		t.Connections, t.Opened = t.Connections+c.Connections, t.Opened+c.Opened
		t.Topics, t.Queues, t.Depth = t.Topics+c.Topics, t.Queues+c.Queues, t.Depth+c.Depth
		t.Accepted, t.Repeats = t.Accepted+c.Accepted, t.Repeats+c.Repeats
		t.Delivered, t.Dropped = t.Delivered+c.Delivered, t.Dropped+c.Dropped
		t.Expired, t.Discarded = t.Expired+c.Expired, t.Discarded+c.Discarded
		t.BytesIn, t.BytesOut, t.Writes = t.BytesIn+c.BytesIn, t.BytesOut+c.BytesOut, t.Writes+c.Writes
		t.Scheduled, t.LongestTurn = t.Scheduled+c.Scheduled, max(t.LongestTurn, c.LongestTurn)
		for reason, n := range c.Closes {
			t.Closes[reason] += n
		}
	}
	return t
}
