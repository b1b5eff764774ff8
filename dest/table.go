package dest

import (
	"sync/atomic"
	"time"

	"xtomp/dest/internal/list"
	"xtomp/internal/memory"
	"xtomp/internal/names"
	"xtomp/internal/selector"
	"xtomp/internal/shrink"
	"xtomp/internal/timers"
	"xtomp/internal/work"
	"xtomp/limits"
)

// A Table holds destinations, creating those that a template allows on first
// use and forgetting them once they are unused and empty. Set the first three
// fields before use. It is not safe for concurrent use, and must not be copied.
type Table struct {
	// Rule returns the rule for a name, or nil if there is no such destination.
	Rule func(name []byte) *Rule
	// Memory and Destinations may be shared with other tables.
	Memory       *limits.Budget
	Destinations *limits.Quota
	// IDs has the next message id. Feeds, schedules and browsers need it, since
	// the table numbers the messages that it makes for them.
	IDs *atomic.Uint64
	// Work, if set, bounds each event. What is left of a large one is done by
	// later calls of [Table.Advance].
	Work *work.Meter

	// MayRead, if set, decides which destinations a pattern shows to its viewer,
	// and who may consume from a queue that a topic feeds. Given a pattern for a
	// name, it says whether the viewer may read all that the pattern can match.
	MayRead func(viewer any, name string) bool
	// Clues, if set, spares MayRead most questions. Every name that the viewer
	// may read must contain one of the strings that it returns.
	Clues func(viewer any) []string
	// Forgot, if set, is given the last status of each destination that a
	// template made, however briefly. It must not use the table.
	Forgot func(Status)
	// Bury, if set, says where each message that is given up on goes, or returns
	// "" to discard it. It may change the frame, and must not use the table.
	Bury func(Death) (to string)

	// Sender is the connection whose messages are being published, or 0. The
	// caller sets it, for the sake of subscribers who leave out their own.
	Sender uint64

	// Stopping readies the table for [Table.Save]. Once it is set, queues and
	// schedules deliver nothing, and no message runs out of deliveries.
	Stopping bool

	// Effects collects what the table wants done.
	Effects Effects
	// Counts is kept up to date by the table.
	Counts Counts

	now       time.Duration
	allowance int // the steps that timer jobs may still take in this Advance
	jobs      work.Jobs
	timers    timers.Heap[func()]
	alarms    timers.Heap[*queued]
	schedules timers.Heap[*scheduled]

	byName    map[string]*destination
	peak      shrink.Peak
	all       list.Roster[*destination] // with those that are deleted and not yet empty
	config    uint64                    // counts the calls of Reconfigure
	refreshes int                       // the walks over all that are under way or owed
	// forgotten is a floor for topics that do not exist: no message that one
	// of them once had carried an id this high.
	forgotten uint64

	patterns   names.Patterns[*pattern]
	viewers    map[any]*list.List[*viewer] // by who they are
	viewerPeak shrink.Peak
	matches    matchCache
	firstCast  int // the first of Effects.Broadcasts that this publish made
	unfed      unfed
	histories  [historyClasses]list.List[*history]
	shelves    map[string]*shelf
	shelfPeak  shrink.Peak

	consumers list.List[*Consumer] // those that are subscribed or still hold messages
	watchers  watchers
	exclusive map[uint64]*list.List[*destination] // by connection
	unacked   unackedIndex
	spare     []*queued // for the next messages, so that a queue in flow makes less garbage
	copies    []Message // lent out by keep

	subject *Message        // what lookup reads
	lookup  selector.Lookup // made once, so that selecting allocates nothing

	working  memory.Account // patterns, selectors and cached matches
	orphans  memory.Account // see setOrphaned
	freed    memory.Account // what this event has freed, for the shared budget to hear of once
	replayed replayed
}

// start readies what the zero value cannot. Every event that can be the first calls it.
func (t *Table) start() {
	if t.byName != nil {
		return
	}
	t.byName, t.shelves, t.exclusive = map[string]*destination{}, map[string]*shelf{}, map[uint64]*list.List[*destination]{}
	t.working, t.orphans, t.freed = memory.Open(t.Memory, limits.Working), memory.Open(t.Memory, limits.Stored), memory.Open(t.Memory, limits.Stored)
	t.replayed.budget = t.Memory
	t.schedules.Before = func(a, b *scheduled) bool { return a.ID < b.ID }
	t.lookup = func(name string) ([]byte, bool) {
		t.Work.Spend(5)
		return t.subject.Header(name)
	}
}

// headers returns a lookup of a message's headers, which is good until the next call.
func (t *Table) headers(m *Message) selector.Lookup {
	t.subject = m
	return t.lookup
}

func (t *Table) selects(s *selector.Selector, m *Message) bool {
	return s == nil || s.Match(t.headers(m), t.Work)
}

// Declare creates a destination that is not from a template, if it is missing.
func (t *Table) Declare(name string) {
	if t.byName[name] == nil {
		t.Destinations.Add(1)
		t.create(name, t.Rule([]byte(name)))
	}
}

// Reconfigure looks up the rule of every destination again. A rule may change
// in anything but Queue, FilterHeader and whether it has a Hold.
func (t *Table) Reconfigure() {
	t.config++
	t.forgetMatches()
	t.reseatAll()
}

// refreshAll brings every destination up to date, as a job. One that is used
// meanwhile does not wait for it.
func (t *Table) refreshAll() {
	if t.refreshes > 0 {
		t.refreshes = 2 // the walk that is under way may have passed some
		return
	}
	t.refreshes = 1
	walk := t.all.Walk()
	t.jobs.Start(t.Work, func() bool {
		t.Work.Spend(5)
		if d, ok := walk.Next(); ok {
			t.refresh(d)
			t.forgetIfUnused(d)
			return true
		}
		walk.Close()
		if t.refreshes--; t.refreshes > 0 {
			walk = t.all.Walk()
		}
		return t.refreshes > 0
	})
}

// refresh applies what has changed in the configuration, and among consumers of
// patterns, since the destination was last used.
func (t *Table) refresh(d *destination) {
	if d.config != t.config && !d.gone {
		t.Work.Spend(30)
		was := d.rule
		if rule := t.ruleFor(d.name, d.declared); rule != nil {
			d.rule = rule
		}
		d.config = t.config
		if d.history != nil {
			t.trimHistory(d)
		}
		if d.values != nil {
			t.reviewValues(d, was)
		}
		if d.rule.IdleExpiry != was.IdleExpiry || d.rule.Template != was.Template {
			t.restartIdle(d)
		}
	}
	if d.watched != t.watchers.version {
		t.reseat(d)
	}
}

// mostSteps bounds each kind of timer job in one Advance, with or without a meter.
const mostSteps = 4096

// Advance tells the table the time and lets it do some of what is due. More
// remains while [Table.Due] is not later than now.
func (t *Table) Advance(now time.Duration) {
	t.now = now
	t.ringAlarms()
	t.deliverScheduled()
	for t.allowance = mostSteps; !t.tired(); t.allowance-- {
		job, ok := t.timers.Pop(now)
		if !ok {
			break
		}
		t.Work.Spend(30)
		job()
	}
	t.jobs.Resume(t.Work)
	t.subject = nil
}

// Due returns when [Table.Advance] will next have something to do.
func (t *Table) Due() time.Duration {
	if t.jobs.Pending() {
		return t.soon()
	}
	due := timers.Earliest(t.alarms.Next(), t.timers.Next())
	if t.Stopping {
		return due
	}
	return timers.Earliest(due, t.schedules.Next())
}

// soon is the present, as a time that cannot be taken for never.
func (t *Table) soon() time.Duration { return max(t.now, 1) }

// overrun reports whether a loop that has taken so many steps should stop for
// this turn. It allows a few whatever the meter says, so that all work gets on.
func (t *Table) overrun(steps int) bool { return steps >= 8 && t.Work.Exhausted() }

// tired is overrun for timer jobs, which count their steps off the allowance.
func (t *Table) tired() bool { return t.allowance <= 0 || t.overrun(mostSteps-t.allowance) }

// later calls f in the next Advance.
func (t *Table) later(f func()) {
	t.jobs.Add(func() bool { f(); return false })
}

// Charged returns all that the table has charged to Memory, by adding up its
// accounts. It takes time in proportion to the destinations.
func (t *Table) Charged() int {
	sum := t.working.Held() + t.orphans.Held() + int(t.replayed.bytes.Load())
	for d := range t.all.All {
		sum += d.bytes()
	}
	return sum
}
