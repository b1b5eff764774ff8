package dest

import (
	"cmp"
	"sync/atomic"
	"time"

	"xtomp/dest/internal/backlog"
	"xtomp/dest/internal/list"
	"xtomp/dest/internal/queue"
	"xtomp/dest/internal/stock"
	"xtomp/dest/internal/viewers"
	"xtomp/internal/memory"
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

	// MayRead, if set, decides which destinations a pattern shows to its viewer,
	// and who may consume from a queue that a topic feeds. Given a pattern for a
	// name, it says whether the viewer may read all that the pattern can match.
	// For one filter value, its first argument is a [Join] with the Viewer and the Filter.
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

	// Effects collects what the table wants done.
	Effects Effects
	// Counts is kept up to date by the table.
	Counts Counts

	depot     stock.Depot
	queues    queue.Engine
	backlogs  backlog.Store
	schedules timers.Heap[*scheduled]
	working   memory.Account // patterns, selectors and cached matches

	byName    map[string]*destination
	peak      shrink.Peak
	all       list.Roster[*destination] // with those that are deleted and not yet empty
	config    uint64                    // counts the calls of Reconfigure
	refreshes int                       // the walks over all that are under way or owed
	// forgotten is a floor for topics that do not exist: no message that one
	// of them once had carried an id this high.
	forgotten uint64

	patterns  viewers.Index[bindings]
	firstCast int // the first of Effects.Broadcasts that this publish made
	unfed     unfed
	watchers  watchers
	exclusive map[uint64]*list.List[*destination] // by connection
}

// start readies what the zero value cannot. Every event that can be the first calls it.
func (t *Table) start() {
	if t.byName == nil {
		t.connectParts()
	}
}

func (t *Table) connectParts() {
	t.byName, t.exclusive = map[string]*destination{}, map[uint64]*list.List[*destination]{}
	c := &t.Counts
	t.depot.Budget = t.Memory
	t.depot.Totals = stock.Totals{Depth: &c.Depth, HistoryBytes: &c.HistoryBytes, Expired: &c.Expired, Discarded: &c.Discarded}
	t.queues.Open(&t.depot)
	t.backlogs.Open(&t.depot)
	t.working = memory.Open(t.Memory, limits.Working)
	t.patterns.Depot, t.patterns.Account, t.patterns.Rights = &t.depot, &t.working, rights{t}
	t.schedules.Before = func(a, b *scheduled) bool { return a.ID < b.ID }
}

// SetMeter bounds each event from now on, unless the meter is nil. What is left
// of a large one is done by later calls of [Table.Advance]. If a publish or a join overdraws
// the meter, the caller must test its broadcasts or its backlog against the selectors.
func (t *Table) SetMeter(meter *work.Meter) { t.depot.Meter = meter }

// Stop readies the table for [Table.Save]. From then on, queues and schedules
// deliver nothing, and no message runs out of deliveries.
func (t *Table) Stop() { t.queues.Stopped = true }

// rights asks a table's MayRead and Clues, either of which may be unset.
type rights struct{ table *Table }

func (r rights) MayRead(viewer any, name string) bool { return r.table.mayRead(viewer, name) }

func (r rights) Clues(viewer any) []string {
	if r.table.Clues == nil {
		return []string{""}
	}
	return r.table.Clues(viewer)
}

func (t *Table) mayRead(viewer any, name string) bool {
	t.depot.Spend(15)
	return t.MayRead == nil || t.MayRead(viewer, name)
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
	t.patterns.ReviewAll()
	t.reseatAll()
}

// Review has [Table.MayRead] asked again before the next message, since one viewer's
// rights have changed. Set consumes if it may be consuming queues by a pattern.
func (t *Table) Review(viewer any, consumes bool) {
	if t.patterns.Review(viewer); consumes {
		t.reseatAll()
	}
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
	t.depot.Start(func() bool {
		t.depot.Spend(5)
		if d, ok := walk.Next(); ok {
			t.refresh(d)
			d.ForgetIfUnused()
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
	if d.config != t.config && !d.Gone {
		t.depot.Spend(30)
		was := d.rule
		d.config = t.config
		d.setRule(cmp.Or(t.ruleFor(d.Name, d.declared), was))
		if d.rule.IdleExpiry != was.IdleExpiry || d.rule.Template != was.Template {
			t.restartIdle(d)
		}
	}
	if d.watched != t.watchers.version {
		t.reseat(d)
	}
}

// Advance tells the table the time and lets it do some of what is due. More
// remains while [Table.Due] is not later than now.
func (t *Table) Advance(now time.Duration) {
	t.start()
	t.depot.Now = now
	t.queues.RingAlarms()
	t.deliverScheduled()
	t.depot.Resume()
}

// Due returns when [Table.Advance] will next have something to do.
func (t *Table) Due() time.Duration {
	due := timers.Earliest(t.queues.Due(), t.depot.Due())
	if t.schedulesWait() {
		return due
	}
	return timers.Earliest(due, t.schedules.Next())
}

// ShedHistory evicts the oldest page of one topic after another, of those that
// have the most, and reports whether there was any. It stops at a sixteenth of
// the table's history, so that tables which share a budget shrink in proportion.
func (t *Table) ShedHistory() bool { return t.Counts.HistoryBytes > 0 && t.backlogs.Shed() }

// Charged returns all that the table has charged to Memory, by adding up its
// accounts. It takes time in proportion to the destinations.
func (t *Table) Charged() int {
	sum := t.working.Held() + t.queues.Orphaned() + t.backlogs.Replayed()
	for d := range t.all.All {
		sum += d.bytes()
	}
	return sum
}
