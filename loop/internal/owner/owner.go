// Package owner is the owner of one loop's destinations. It does what the mail
// asks of its [dest.Table], and mails what follows from that. It cannot see a
// connection: to it a subscription is a handle.
//
// Everything here runs on the owner's loop.
package owner

import (
	"sync/atomic"
	"time"

	"xtomp/dest"
	"xtomp/internal/timers"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// A Loop is what an owner may use of the loop that runs it.
type Loop struct {
	route.Layout
	Port    *mail.Port
	Work    *work.Meter
	Replies *route.Replies

	// These are shared with the other loops. MessageIDs has the next one.
	Memory       *limits.Budget
	Destinations *limits.Quota
	MessageIDs   *atomic.Uint64

	// Clock returns the present, by the calendar and as the loops count time.
	Clock func() (time.Time, time.Duration)
	// Audit is given the messages accepted under log_messages.
	Audit func([]dest.Message)
	// Recovered reports the value of a recover, and returns an error unless it is nil.
	Recovered func(any) *limits.Error
	// Replied follows each reply to a temporary queue of one of this loop's sessions.
	// It reports whether that session has been closed for the replies that did not fit.
	Replied func(session uint64, temp []byte, stored []dest.Message, outcome Outcome) (closed bool)
}

// An Owner has the destinations that hash to one loop.
type Owner struct {
	Loop
	Table    dest.Table
	Settings *route.Settings
	// Now is the time of the last [Owner.Advance].
	Now time.Duration
	// Remotes has the borrowed queues whose far ends hold anything, by name.
	Remotes map[string]Remote

	// accepted and discarded count the messages that never reached the table.
	accepted, discarded uint64
	injected            injected
	rooms               rooms
	parcels             mail.Drafts[mail.Parcel]
	jobs                work.Jobs
	tallies             tallies
}

// New returns an owner that must be given [Owner.Configure] before any mail.
func New(l Loop) *Owner {
	o := &Owner{Loop: l, parcels: mail.NewDrafts[mail.Parcel](l.Loops())}
	o.Table = dest.Table{
		Rule:    func(name []byte) *dest.Rule { return o.Settings.Rule(name) },
		MayRead: o.mayRead,
		Clues:   func(viewer any) []string { return o.Settings.Clues(viewer.(route.Viewer)) },
		Memory:  l.Memory, Destinations: l.Destinations, IDs: l.MessageIDs,
	}
	o.Table.SetMeter(l.Work)
	o.tallies.byName, o.rooms.byName = map[string]*tally{}, map[string]*room{}
	return o
}

// mayRead is [dest.Table.MayRead].
func (o *Owner) mayRead(viewer any, name string) bool {
	if j, filtered := viewer.(dest.Join); filtered {
		return o.Settings.MayView(j.Viewer.(route.Viewer), name, j.Filter)
	}
	return o.Settings.MayView(viewer.(route.Viewer), name, "")
}

// Local returns the owner itself, which an owner that is built on it does too.
func (o *Owner) Local() *Owner { return o }

// Configure puts settings into force. It returns the job of making the
// destinations that they name, which a name in use does not wait for.
func (o *Owner) Configure(s *route.Settings) work.Job {
	o.Settings, o.Table.Bury = s, dialect.Of(s).Burial(&o.Table)
	o.configureStats()
	o.Table.Reconfigure()
	rest := s.Destinations
	return func() bool {
		if len(rest) > 0 {
			o.declare(rest[0].Name)
			rest = rest[1:]
		}
		return len(rest) > 0
	}
}

func (o *Owner) declare(name string) {
	o.Work.Spend(50)
	if r := o.Settings.Lookup([]byte(name)); !r.Rule.Template && o.Owner([]byte(name), r) == o.Port.Index {
		o.Table.Declare(name)
	}
}

// Receive takes a [mail.Batch] or a [mail.Notice]. If it reports more, it must be
// given the same message again, before any later one of the same session or for
// the same destinations.
func (o *Owner) Receive(m mail.Message) (more bool) {
	switch m := m.(type) {
	case *mail.Batch:
		return o.apply(m)
	case mail.Notice:
		_ = o.Grant(m.Request) // a notice cannot be refused
		o.CarryOut()
	}
	return false
}

// Advance begins each turn: it does some of what has come due by now.
func (o *Owner) Advance(now time.Duration) {
	o.Tick(now)
	o.CarryOut()
}

// Tick is [Owner.Advance] with the effects left for [Owner.CarryOut].
func (o *Owner) Tick(now time.Duration) {
	o.Now = now
	o.Table.Advance(now)
	o.jobs.Resume(o.Work)
}

// EndTurn ends each turn, and returns when the owner next needs one.
func (o *Owner) EndTurn() (due time.Duration) {
	due = o.announceDue()
	if o.jobs.Pending() {
		return o.Now
	}
	return timers.Earliest(due, o.Table.Due())
}

// Drain says that the broker is stopping. Local destinations serve on as before.
func (o *Owner) Drain() {}

// Counts are an owner's totals since it started.
type Counts struct {
	dest.Counts
	// Borrowed is the part of Depth that the cluster keeps too.
	Borrowed int
}

// Counts returns the owner's totals.
func (o *Owner) Counts() Counts {
	counts := Counts{Counts: o.Table.Counts}
	counts.Accepted += o.accepted
	counts.Discarded += o.discarded
	return counts
}

// Discard counts messages that are lost with nobody to tell.
func (o *Owner) Discard(n int) { o.discarded += uint64(n) }
