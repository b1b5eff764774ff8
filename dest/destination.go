package dest

import (
	"time"

	"xtomp/dest/internal/backlog"
	"xtomp/dest/internal/dedup"
	"xtomp/dest/internal/list"
	"xtomp/dest/internal/queue"
	"xtomp/dest/internal/stock"
	"xtomp/internal/memory"
	"xtomp/internal/shrink"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A destination is a topic or a queue. What depends on the filter value is in
// its partitions, and what the limits count is here.
type destination struct {
	stock.Stock
	table *Table
	rule  *Rule
	node  list.Node[*destination] // in Table.all

	config  uint64 // the Table.config that its rule is from
	watched uint64 // the version of Table.watchers that its seats are from

	only       partition             // the partition, if there is no filter
	partitions map[string]*partition // by filter value
	peak       shrink.Peak

	subscribers int
	accepted    uint64 // messages ever

	queues   queue.Shared
	kept     backlog.Topic
	dedup    *dedup.Window
	declared *declared
	idle     *timers.Timer[func()]
	schedule list.List[*scheduled]
}

// What the bookkeeping of a destination and of a partition costs, with map entries.
const (
	destinationCost = 512
	partitionCost   = 256
)

// find returns the destination with this name, up to date, or nil.
func (t *Table) find(name []byte) *destination {
	d := t.byName[string(name)]
	if d != nil {
		t.refresh(d)
	}
	return d
}

// open returns the destination with this name, creating it if a rule allows.
// The caller must tidy it afterwards.
func (t *Table) open(name []byte) (*destination, *limits.Error) {
	if d := t.find(name); d != nil {
		return d, nil
	}
	d, err := t.admit(string(name), t.Rule(name))
	if err == nil {
		t.refresh(d)
	}
	return d, err
}

// admit creates a destination, if it has a rule and max_destinations allows.
func (t *Table) admit(name string, rule *Rule) (*destination, *limits.Error) {
	if rule == nil {
		return nil, unknown(name)
	}
	if !t.Destinations.Take() {
		return nil, limits.DestinationFull.Errorf("%q would be more than the %d of max_destinations", name, t.Destinations.Limit())
	}
	return t.create(name, rule), nil
}

func unknown(name string) *limits.Error {
	return limits.DestinationUnknown.Errorf("%q matches no configured destination", name)
}

func (t *Table) create(name string, rule *Rule) *destination {
	t.start()
	t.depot.Spend(50)
	d := &destination{table: t, config: t.config}
	d.Stock = stock.Stock{Depot: &t.depot, Owner: d, Name: name, Account: memory.Open(t.Memory, limits.Stored)}
	d.only.of, d.node.Value, d.kept.Floor = d, d, t.forgotten
	d.kept.Open(&t.backlogs, &d.Stock)
	d.setRule(rule)
	if rule.Template {
		d.Account.Add(destinationCost + len(name))
	}
	t.byName[name] = d
	t.all.PushBack(&d.node)
	t.countKind(d, 1)
	return d
}

// setRule gives each part of a destination its settings.
func (d *destination) setRule(r *Rule) {
	d.rule = r
	d.Limits = stock.Limits{MaxMessages: r.MaxMessages, MaxBytes: r.MaxBytes, Expiry: r.Expiry}
	q := queue.Settings{Borrowed: r.Borrowed, MaxDeliveries: r.MaxDeliveries, Reports: d.queues.Reports}
	if r.Priority {
		q.MaxPriority, q.UsualPriority = 9, 4
	}
	if have := d.declared; have != nil {
		if q.MaxLength = have.Arguments.MaxLength; have.Arguments.MaxPriority > 0 {
			q.MaxPriority, q.UsualPriority = min(have.Arguments.MaxPriority, 255), 0
		}
	}
	d.queues.Settings = q
	d.kept.Configure(backlog.Settings{History: r.History, KeepsValues: r.keepsValues(), ValueHeader: r.LastValueHeader, Filtered: r.FilterHeader != ""})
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
	d.ForgetIfUnused()
	t.restartIdle(d)
}

// ForgetIfUnused is tidy for the table's own jobs, which are no use of a
// destination and so leave its idle time running.
func (d *destination) ForgetIfUnused() {
	if d.subscribers+d.Depth+d.Scheduled+d.Pins > 0 || d.node.In() == nil {
		return
	}
	if !d.Gone {
		if !d.rule.Template || !d.kept.Empty() || !d.dedup.Empty() || d.declared != nil {
			return
		}
		d.table.unlist(d)
	}
	d.dedup.Close()
	d.only.queue.Close()
	d.table.all.Remove(&d.node)
	d.Account.Close()
}

// unlist frees a destination's name. Its memory goes once it is empty.
func (t *Table) unlist(d *destination) {
	d.Gone = true
	t.restartIdle(d)
	t.forgotten = max(t.forgotten, d.kept.Floor)
	t.byName = shrink.Delete(t.byName, d.Name, &t.peak)
	t.Destinations.Add(-1)
	t.countKind(d, -1)
	if t.Forgot != nil {
		t.Forgot(d.status())
	}
}

func (d *destination) isAttended() bool { return d.subscribers > 0 || d.only.queue.IsWatched() }

func (t *Table) restartIdle(d *destination) {
	var due time.Duration
	if r := d.rule; r.IdleExpiry > 0 && r.Queue && (r.Template || d.declared != nil) && !d.isAttended() && !d.Gone {
		due = t.depot.After(r.IdleExpiry)
	}
	if d.idle == nil {
		if due == 0 {
			return
		}
		d.idle = &timers.Timer[func()]{Value: func() { t.deleteIdle(d) }}
	}
	t.depot.Timers.Set(d.idle, due)
}

// deleteIdle takes several turns over a deep queue. A use in between saves what
// is left, unless the queue was declared: that goes as a whole.
func (t *Table) deleteIdle(d *destination) {
	if t.refresh(d); d.isAttended() { // by a pattern's consumer that has only just come
		return
	}
	if d.declared != nil {
		t.deleteQueue(d)
		return
	}
	n := t.discardSome(d)
	if t.depot.Count(n); n == purgeStep {
		t.depot.Timers.Set(d.idle, t.depot.Soon())
	}
	d.ForgetIfUnused()
}

// bytes returns all the memory that is charged to the destination.
func (d *destination) bytes() int { return d.Account.Held() + d.kept.HistorySize().Bytes }
