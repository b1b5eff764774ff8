package dest

import (
	"time"

	"xtomp/internal/names"
	"xtomp/internal/shrink"
	"xtomp/internal/timers"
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
	// MayRead, if set, decides which topics a pattern shows to its viewer.
	MayRead func(viewer any, name string) bool
	// Forgot, if set, is given the last status of each destination that a
	// template made, however briefly. It must not use the table.
	Forgot func(Status)

	// Effects collects what the table wants done.
	Effects Effects
	// Counts is kept up to date by the table.
	Counts Counts

	now       time.Duration
	byName    map[string]*destination
	patterns  names.Patterns[*pattern]
	version   uint64 // changes whenever a topic's matches may have
	lastMatch matching
	unacked   ledger
	spare     []*queued // for the next messages, so that a queue in flow makes less garbage
	copies    []Message // lent out by keep
	alarms    timers.Heap[*queued]
	chores    timers.Heap[func()]
	allowance int // the messages that chores may still handle in this Advance

	histories list[*log] // in the order they will be asked to shrink
	// forgotten is a floor for topics that do not exist: no message that one
	// of them once had carried an id this high.
	forgotten uint64
}

// A destination is a topic or a queue. What depends on the filter value is in
// its lanes, and what the limits count is here.
type destination struct {
	name string
	rule *Rule
	cost int  // what the budget was charged for it
	gone bool // it has been forgotten

	only      lane             // the lane, if there is no filter
	lanes     map[string]*lane // by filter value
	mostLanes shrink.Peak

	subscribers int
	depth       int    // messages waiting, unacknowledged or held
	commits     int    // reservations that are open
	reserved    int    // the room that they have
	accepted    uint64 // messages ever

	floor   uint64 // ids below this may have been published and not kept
	history *log
	dedup   *dedup
	idle    *timers.Timer[func()]

	matches []*Audience // of patterns, as of the table's version
	version uint64
}

// A lane is the part of a destination that one filter value sees.
type lane struct {
	of          *destination
	filter      string
	subscribers int
	audiences   []*Audience
	queue       *queue
	held        *held
}

// What the bookkeeping of a destination and of a lane costs, with map entries.
const (
	destinationCost = 512
	laneCost        = 256
)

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
	t.version++
	for _, d := range t.byName {
		was := d.rule
		if rule := t.Rule([]byte(d.name)); rule != nil {
			d.rule = rule
		}
		if d.history != nil {
			t.trimHistory(d)
		}
		if t.forgetIfUnused(d); d.rule.IdleExpiry != was.IdleExpiry || d.rule.Template != was.Template {
			t.restartIdle(d)
		}
	}
}

// Advance tells the table the time and lets it do some of what is due. More
// remains while [Table.Due] is not later than now.
func (t *Table) Advance(now time.Duration) {
	const most = 4096
	t.now = now
	t.ringAlarms(most)
	for t.allowance = most; t.allowance > 0; t.allowance-- {
		chore, ok := t.chores.Pop(now)
		if !ok {
			break
		}
		chore()
	}
}

// Due returns when [Table.Advance] will next have something to do.
func (t *Table) Due() time.Duration { return timers.Earliest(t.alarms.Next(), t.chores.Next()) }

// open returns the destination with this name, creating it if a rule allows.
// The caller must tidy it afterwards.
func (t *Table) open(name []byte) (*destination, *limits.Error) {
	if d := t.byName[string(name)]; d != nil {
		return d, nil
	}
	rule := t.Rule(name)
	if rule == nil {
		return nil, limits.DestinationUnknown.Errorf("%q matches no configured destination", name)
	}
	if !t.Destinations.Take() {
		return nil, limits.DestinationFull.Errorf("%q would be more than the %d of max_destinations", name, t.Destinations.Limit())
	}
	return t.create(string(name), rule), nil
}

func (t *Table) create(name string, rule *Rule) *destination {
	d := &destination{name: name, rule: rule, floor: t.forgotten}
	d.only.of = d
	if rule.Template {
		d.cost = destinationCost + len(name)
		t.Memory.Add(limits.Stored, d.cost)
	}
	if t.byName == nil {
		t.byName = map[string]*destination{}
	}
	t.byName[name] = d
	t.countKind(d, 1)
	return d
}

func (t *Table) countKind(d *destination, n int) {
	if d.rule.Queue {
		t.Counts.Queues += n
	} else {
		t.Counts.Topics += n
	}
}

// tidy ends every event that used a destination: it forgets one that is no
// longer needed, and restarts the idle time of one that is.
func (t *Table) tidy(d *destination) {
	t.forgetIfUnused(d)
	t.restartIdle(d)
}

// forgetIfUnused is tidy for the table's own chores, which are no use of a
// destination and so leave its idle time running.
func (t *Table) forgetIfUnused(d *destination) {
	if !d.rule.Template || d.gone || d.subscribers+d.depth+d.commits > 0 || d.history != nil || d.dedup != nil {
		return
	}
	if d.idle != nil {
		t.chores.Set(d.idle, 0)
	}
	t.forgotten = max(t.forgotten, d.floor)
	delete(t.byName, d.name)
	d.gone = true
	t.Destinations.Add(-1)
	t.Memory.Add(limits.Stored, -d.cost)
	t.countKind(d, -1)
	if t.Forgot != nil {
		t.Forgot(d.status())
	}
}

func (t *Table) restartIdle(d *destination) {
	var due time.Duration
	if r := d.rule; r.IdleExpiry > 0 && r.Queue && r.Template && d.subscribers == 0 && !d.gone {
		due = t.now + r.IdleExpiry
	}
	if d.idle == nil {
		if due == 0 {
			return
		}
		d.idle = &timers.Timer[func()]{Value: func() { t.deleteIdle(d) }}
	}
	t.chores.Set(d.idle, due)
}

// deleteIdle takes several turns over a deep queue. A use in between saves what is left.
func (t *Table) deleteIdle(d *destination) {
	n := t.purge(d, t.allowance)
	t.Counts.Discarded += uint64(n)
	if t.allowance -= n; t.allowance == 0 {
		t.chores.Set(d.idle, t.now)
	}
	t.forgetIfUnused(d)
}

// openLane returns the lane for a filter value, creating it if need be. The
// caller must tidy it afterwards.
func (t *Table) openLane(d *destination, filter []byte) *lane {
	if d.rule.FilterHeader == "" {
		return &d.only
	}
	l := d.lanes[string(filter)]
	if l == nil {
		if d.lanes == nil {
			d.lanes = map[string]*lane{}
		}
		l = &lane{of: d, filter: string(filter)}
		d.lanes[l.filter] = l
		t.Memory.Add(limits.Stored, laneCost+len(filter))
	}
	return l
}

// tidyLane is tidy for a lane, and leaves its destination alone.
func (t *Table) tidyLane(l *lane) {
	d := l.of
	if l != &d.only && l.subscribers == 0 && l.held == nil && l.queue.empty() && d.lanes[l.filter] == l {
		d.lanes = shrink.Delete(d.lanes, l.filter, &d.mostLanes)
		t.Memory.Add(limits.Stored, -laneCost-len(l.filter))
	}
}

// allLanes yields the lanes, which the caller may tidy away as it goes.
func (d *destination) allLanes(yield func(*lane) bool) {
	if !yield(&d.only) {
		return
	}
	for _, l := range d.lanes {
		if !yield(l) {
			return
		}
	}
}

// addSubscriber counts a new subscriber and returns its lane.
func (t *Table) addSubscriber(name, filter string) (*lane, *limits.Error) {
	d, err := t.open([]byte(name))
	if err != nil {
		return nil, err
	}
	if most := d.rule.MaxSubscribers; most > 0 && d.subscribers >= most {
		return nil, limits.DestinationFull.Errorf("%q has the %d subscribers of max_connections", name, most)
	}
	l := t.openLane(d, []byte(filter))
	d.subscribers++
	l.subscribers++
	t.tidy(d)
	return l, nil
}

// removeSubscriber undoes addSubscriber.
func (t *Table) removeSubscriber(l *lane) {
	l.of.subscribers--
	l.subscribers--
	t.tidyLane(l)
	t.tidy(l.of)
}

func (t *Table) addDepth(d *destination, n int) {
	d.depth += n
	t.Counts.Depth += n
}
