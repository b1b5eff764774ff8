package dest

import (
	"math"
	"time"

	"xtomp/dest/internal/list"
	"xtomp/internal/memory"
	"xtomp/internal/shrink"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A destination is a topic or a queue. What depends on the filter value is in
// its partitions, and what the limits count is here.
type destination struct {
	name    string
	rule    *Rule
	account memory.Account          // all that it keeps, but its history
	node    list.Node[*destination] // in Table.all
	gone    bool                    // its name no longer leads to it

	config  uint64 // the Table.config that its rule is from
	watched uint64 // the version of Table.watchers that its seats are from

	only       partition             // the partition, if there is no filter
	partitions map[string]*partition // by filter value
	peak       shrink.Peak

	subscribers int
	depth       int    // messages waiting, unacknowledged or held
	out         int    // how many of those consumers have
	pins        int    // reservations and jobs, which need it to stay
	reserved    size   // the room that reservations have
	accepted    uint64 // messages ever

	floor    uint64 // ids below this may have been published and not kept
	history  *history
	values   *values
	dedup    *dedup
	declared *declared
	idle     *timers.Timer[func()]

	schedule  list.List[*scheduled]
	scheduled int
}

// A size is an amount of room, as max_messages and max_bytes count it.
type size struct{ messages, bytes int }

// A partition is the part of a destination that one filter value sees.
type partition struct {
	of          *destination
	filter      string
	subscribers int
	bindings    bindings
	queue       *queue
	held        *held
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
	t.Work.Spend(50)
	d := &destination{name: name, rule: rule, config: t.config, floor: t.forgotten, account: memory.Open(t.Memory, limits.Stored)}
	d.only.of, d.node.Value = d, d
	if rule.Template {
		d.account.Add(destinationCost + len(name))
	}
	t.byName[name] = d
	t.all.PushBack(&d.node)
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

// forgetIfUnused is tidy for the table's own jobs, which are no use of a
// destination and so leave its idle time running.
func (t *Table) forgetIfUnused(d *destination) {
	if d.subscribers+d.depth+d.scheduled+d.pins > 0 || d.node.In() == nil {
		return
	}
	if !d.gone {
		if !d.rule.Template || d.history != nil || d.values != nil || d.dedup != nil || d.declared != nil {
			return
		}
		t.unlist(d)
	}
	if d.dedup != nil {
		t.timers.Set(&d.dedup.sweep, 0)
	}
	if q := d.only.queue; q != nil {
		for s := range q.seats.All { // of patterns, which do not keep a queue
			s.turn.Unlink()
		}
	}
	t.all.Remove(&d.node)
	d.account.Close()
}

// unlist frees a destination's name. Its memory goes once it is empty.
func (t *Table) unlist(d *destination) {
	d.gone = true
	t.restartIdle(d)
	t.forgotten = max(t.forgotten, d.floor)
	t.byName = shrink.Delete(t.byName, d.name, &t.peak)
	t.Destinations.Add(-1)
	t.countKind(d, -1)
	if t.Forgot != nil {
		t.Forgot(d.status())
	}
}

func (t *Table) restartIdle(d *destination) {
	var due time.Duration
	if r := d.rule; r.IdleExpiry > 0 && r.Queue && (r.Template || d.declared != nil) && d.subscribers == 0 && !d.gone {
		due = after(t.now, r.IdleExpiry)
	}
	if d.idle == nil {
		if due == 0 {
			return
		}
		d.idle = &timers.Timer[func()]{Value: func() { t.deleteIdle(d) }}
	}
	t.timers.Set(d.idle, due)
}

// after adds a span that a client may have chosen, without overflow.
func after(start, span time.Duration) time.Duration {
	return start + min(span, math.MaxInt64-max(start, 0))
}

// deleteIdle takes several turns over a deep queue. A use in between saves what
// is left, unless the queue was declared: that goes as a whole.
func (t *Table) deleteIdle(d *destination) {
	if d.declared != nil {
		t.deleteQueue(d)
		return
	}
	n := t.discardSome(d)
	if t.allowance -= n; n == purgeStep {
		t.timers.Set(d.idle, t.soon())
	}
	t.forgetIfUnused(d)
}

// openPartition returns the partition for a filter value, creating it if need
// be. The caller must tidy it afterwards.
func (t *Table) openPartition(d *destination, filter []byte) *partition {
	if d.rule.FilterHeader == "" {
		return &d.only
	}
	p := d.partitions[string(filter)]
	if p == nil {
		if d.partitions == nil {
			d.partitions = map[string]*partition{}
		}
		p = &partition{of: d, filter: string(filter)}
		d.partitions[p.filter] = p
		d.account.Add(partitionCost + len(filter))
	}
	return p
}

// partitionOf is openPartition for a message's own filter value.
func (t *Table) partitionOf(d *destination, m *Message) *partition {
	return t.openPartition(d, d.filterOf(m))
}

func (d *destination) filterOf(m *Message) (filter []byte) {
	if name := d.rule.FilterHeader; name != "" {
		filter, _ = m.Header(name)
	}
	return filter
}

// findPartition returns the partition for a filter value, or nil.
func (d *destination) findPartition(filter string) *partition {
	if d.rule.FilterHeader == "" {
		return &d.only
	}
	return d.partitions[filter]
}

// tidyPartition is tidy for a partition, and leaves its destination alone.
func (t *Table) tidyPartition(p *partition) {
	d, q := p.of, p.queue
	if p.subscribers > 0 || p.held != nil || !q.idle() {
		return
	}
	if q != nil && q.policy != nil && q.seats.Empty() {
		q.policy.charge(-q.policy.cost)
		q.policy = nil
	}
	if p != &d.only && d.partitions[p.filter] == p {
		d.partitions = shrink.Delete(d.partitions, p.filter, &d.peak)
		d.account.Add(-partitionCost - len(p.filter))
	}
}

// allPartitions yields the partitions, which the caller may tidy away as it goes.
func (d *destination) allPartitions(yield func(*partition) bool) {
	if !yield(&d.only) {
		return
	}
	for _, p := range d.partitions {
		if !yield(p) {
			return
		}
	}
}

// addSubscriber counts a new subscriber and returns its partition.
func (t *Table) addSubscriber(d *destination, filter string) (*partition, *limits.Error) {
	if most := d.rule.MaxSubscribers; most > 0 && d.subscribers >= most {
		return nil, limits.DestinationFull.Errorf("%q has the %d subscribers of max_connections", d.name, most)
	}
	p := t.openPartition(d, []byte(filter))
	d.subscribers++
	p.subscribers++
	t.restartIdle(d)
	return p, nil
}

// removeSubscriber undoes addSubscriber.
func (t *Table) removeSubscriber(p *partition) {
	d := p.of
	d.subscribers--
	p.subscribers--
	t.tidyPartition(p)
	if d.subscribers == 0 && d.declared != nil && (d.declared.AutoDelete || d.declared.doomed) {
		t.deleteQueue(d)
	}
	t.tidy(d)
}

func (t *Table) addDepth(d *destination, n int) {
	d.depth += n
	t.Counts.Depth += n
}

// bytes returns all the memory that is charged to the destination.
func (d *destination) bytes() int {
	if d.history == nil {
		return d.account.Held()
	}
	return d.account.Held() + d.history.account.Held()
}
