package dest

import (
	"iter"
	"strings"
	"time"
)

// A Status describes one destination at one moment.
type Status struct {
	Name string
	Rule *Rule
	// Subscribers counts the queues that a topic feeds, and does not count patterns.
	Subscribers int
	// Depth counts the messages that are Waiting, in a queue or a held topic, or Unacknowledged.
	Depth, Waiting, Unacknowledged int
	// History counts the messages kept for replay, Values the latest values, and
	// Scheduled the messages that wait for their time.
	History, Values, Scheduled int
	// Bytes is the memory that is charged to it.
	Bytes int
	// Accepted counts the messages since the destination was created.
	Accepted uint64

	// Feeds lists the topics and patterns that feed a queue, with commas between.
	Feeds string
	// Dropped counts the messages that a declared queue gave up on because it was full.
	Dropped uint64
	// Durable marks a declared queue that outlasts its consumers and their connections.
	Durable bool
	// User is whose queue it is, if it is [Declaration.Private].
	User string
}

// All yields the status of every destination, in no order. The table may
// change between yields, so that a caller can walk it a little at a time;
// destinations that come or go meanwhile may be left out.
func (t *Table) All() iter.Seq[Status] {
	return func(yield func(Status) bool) {
		for _, d := range t.byName {
			if !d.gone && !yield(d.status()) {
				return
			}
		}
	}
}

// Status describes a destination, if it exists.
func (t *Table) Status(name string) (Status, bool) {
	if d := t.byName[name]; d != nil {
		return d.status(), true
	}
	return Status{}, false
}

func (d *destination) status() Status {
	s := Status{
		Name: d.name, Rule: d.rule, Subscribers: d.subscribers, Accepted: d.accepted, Bytes: d.bytes(),
		Depth: d.depth, Waiting: d.depth - d.out, Unacknowledged: d.out, Values: d.countValues(), Scheduled: d.scheduled,
	}
	if d.history != nil {
		s.History = d.history.length
	}
	if have := d.declared; have != nil {
		var topics []string
		for _, f := range have.feeds {
			topics = append(topics, f.Topic)
		}
		s.Feeds, s.Dropped, s.Durable = strings.Join(topics, ","), have.dropped, have.durable()
		if have.Private {
			s.User = have.User
		}
	}
	return s
}

func (have *declared) durable() bool { return !have.AutoDelete && !have.Exclusive && !have.doomed }

// Age returns how long a destination has had its oldest waiting or unacknowledged
// message, or 0 if it has none. It looks at the first message of each consumer,
// filter value and priority.
func (t *Table) Age(name string) (age time.Duration) {
	d := t.byName[name]
	if d == nil || d.depth == 0 {
		return 0
	}
	consider := func(n *queued) {
		if t.Work.Spend(3); n != nil && n.Value.partition.of == d {
			age = max(age, n.Value.arrived.age(t.now))
		}
	}
	for p := range d.allPartitions {
		if p.held != nil {
			age = max(age, p.held.stays.At(0).arrived.age(t.now))
		}
		if p.queue == nil {
			continue
		}
		for line := range p.queue.lines {
			consider(line.Front())
		}
		for s := range p.queue.seats.All {
			consider(s.consumer.held.Front())
		}
	}
	return age
}

// Peek returns up to n of the messages that wait in a queue or a held topic,
// next first, and leaves them there.
func (t *Table) Peek(name string, n int) (msgs []Message) {
	if d := t.byName[name]; d != nil && n > 0 {
		for m := range d.allWaiting {
			if msgs = append(msgs, *m); len(msgs) == n {
				break
			}
		}
	}
	return msgs
}

// PeekScheduled yields a destination's scheduled messages in the order that they
// were sent, each with what is left of its schedule. They have no id yet, and are
// valid until the table next changes.
func (t *Table) PeekScheduled(name string) iter.Seq2[Message, Schedule] {
	return func(yield func(Message, Schedule) bool) {
		d := t.byName[name]
		if d == nil {
			return
		}
		for s := range d.schedule.All {
			if !yield(s.Message, Schedule{max(0, s.timer.Due()-t.now), s.period, s.repeat}) {
				return
			}
		}
	}
}

func (d *destination) allWaiting(yield func(*Message) bool) {
	for p := range d.allPartitions {
		for n := range p.queue.allWaiting {
			if !yield(&n.Value.Message) {
				return
			}
		}
		if p.held == nil {
			continue
		}
		for m := range p.held.all {
			if !yield(m) {
				return
			}
		}
	}
}

// allWaiting yields the messages that no consumer holds, next first. The caller
// may take out the one that it is at.
func (q *queue) allWaiting(yield func(*queued) bool) {
	for line := range q.lines {
		for next := line.Front(); next != nil; {
			n := next
			if next = n.Next(); !yield(n) {
				return
			}
		}
	}
}

// Purge deletes up to most of a destination's messages, and returns how many it
// deleted: those that wait, next first, and then those that are scheduled and the
// latest values. Consumers keep what they hold, and a topic its history.
func (t *Table) Purge(name string, most int) int {
	d := t.byName[name]
	if d == nil {
		return 0
	}
	defer t.tidy(d)
	return t.purge(d, most)
}

func (t *Table) purge(d *destination, most int) int {
	count := func() int { return d.depth + d.scheduled + d.countValues() }
	before := count()
	more := func() bool { return before-count() < most }
	for p := range d.allPartitions {
		if !more() || d.depth == d.out {
			break
		}
		for n := range p.queue.allWaiting {
			if !more() {
				break
			}
			t.takeOut(n)
		}
		if h := p.held; h != nil {
			for h.length > 0 && more() {
				t.dropHeld(p)
			}
			t.trimHeld(p)
		}
		t.tidyPartition(p)
	}
	t.freed.Close()
	for d.scheduled > 0 && more() {
		t.dropScheduled(d.schedule.Front().Value)
	}
	for d.countValues() > 0 && more() {
		t.dropValue(d.values.shelves[0].Front().Value)
	}
	t.tidyValues(d)
	return before - count()
}

const purgeStep = 256

// discardSome purges up to purgeStep messages of a queue that is being deleted.
func (t *Table) discardSome(d *destination) int {
	n := t.purge(d, purgeStep)
	t.Counts.Discarded += uint64(n)
	return n
}
