// Package fanout is the subscribers' side of a loop. It adds messages to the outputs
// of connections, writes those, and decides what becomes of a reader that is slow.
// It knows nothing of the frames that clients send, and reaches the rest of a
// connection only through a [Session].
//
// A topic's message takes this path:
//
//  1. spread.go appends a reference to the output of each member of an audience.
//  2. The outlets wait their turn in lines.go, and flush.go writes each once.
//  3. lines.go then returns the publisher's credit.
//
// A reader whose socket is full takes a detour through lag.go or conflate.go, and
// batch_interval takes one through interval.go. All of it runs on one loop.
package fanout

import (
	"time"

	"xtomp/internal/memory"
	"xtomp/internal/timers"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/pace"
	"xtomp/loop/internal/route"
)

// A Loop is what the outlets of one loop share.
type Loop struct {
	// Now is the loop's clock, which the caller keeps up to date.
	Now time.Duration
	// Pacers are the topics whose publishers wait for a slow reader here.
	Pacers pace.Pacers

	port     *mail.Port
	meter    *work.Meter
	memory   *limits.Budget
	layout   route.Layout
	settings *route.Settings
	outletOf func(session uint64) *Outlet

	lines      [bulk + 1]writeLine
	intervals  timers.Heap[*audience]
	writer     output.Writer
	dropped    uint64
	serial     uint64 // of the last conflatable run
	scratch    []byte
	lastPrefix string
}

// Init must come first, and then [Loop.Configure]. outletOf finds a session of this
// loop that is open, or returns nil.
func (l *Loop) Init(layout route.Layout, port *mail.Port, meter *work.Meter, budget *limits.Budget, outletOf func(session uint64) *Outlet) {
	l.layout, l.port, l.meter, l.memory, l.outletOf = layout, port, meter, budget, outletOf
	l.Pacers = pace.Pacers{Layout: layout, Port: port, Work: meter}
	l.writer.Work, l.writer.Encodings.Account = meter, memory.Open(budget, limits.Working)
}

// Configure puts settings into force. markFirst is [output.Writer.MarkFirstDeliveries].
func (l *Loop) Configure(s *route.Settings, markFirst bool) {
	l.settings, l.Pacers.Settings = s, s
	l.writer.MarkFirstDeliveries = markFirst
	l.writer.Encodings.Room = min(4<<20, int(s.MaxMemory/32)/l.layout.Loops())
}

// Advance does what has become due, for as long as the meter allows.
func (l *Loop) Advance() {
	l.endIntervals()
	l.Pacers.Review(l.Now)
}

// EndTurn returns when the loop next needs a turn, or 0.
func (l *Loop) EndTurn() (due time.Duration) {
	return timers.Earliest(l.intervals.Next(), l.Pacers.Due(), l.writer.Encodings.Age(l.Now))
}

// Counts are a loop's totals since it started.
type Counts struct {
	output.Counts
	// Dropped messages were skipped under slow_consumer drop.
	Dropped uint64
}

// Counts returns the loop's totals.
func (l *Loop) Counts() Counts { return Counts{l.writer.Counts, l.dropped} }

// Charged returns the memory that the loop keeps for no connection in particular.
func (l *Loop) Charged() int { return l.writer.Encodings.Account.Held() }

// memoryIsTight reports whether it is worth copying messages to free their batches.
func (l *Loop) memoryIsTight() bool { return l.memory.Used() > min(l.memory.Limit()/8, 64<<20) }
