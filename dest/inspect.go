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
			if !d.Gone && !yield(d.status()) {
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
		Name: d.Name, Rule: d.rule, Subscribers: d.subscribers, Accepted: d.accepted, Bytes: d.bytes(),
		Depth: d.Depth, Waiting: d.Depth - d.queues.Out, Unacknowledged: d.queues.Out, Values: d.kept.CountValues(), Scheduled: d.Scheduled,
		History: d.kept.HistorySize().Messages,
	}
	if have := d.declared; have != nil {
		var topics []string
		for _, f := range have.feeds {
			topics = append(topics, f.Topic)
		}
		s.Feeds, s.Dropped, s.Durable = strings.Join(topics, ","), d.queues.Dropped, have.durable()
		d.Spend(len(topics) + len(s.Feeds)/16)
		if have.Private {
			s.User = have.User
		}
	}
	return s
}

func (have *declared) durable() bool { return !have.AutoDelete && !have.Exclusive && !have.doomed }

// Ages yields how long a destination has had its oldest waiting or unacknowledged
// message, once for each filter value. Publishers choose how many those are, so as
// with [Table.All] the table may change between yields.
func (t *Table) Ages(name string) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		d := t.byName[name]
		if d == nil || d.Depth == 0 {
			return
		}
		for p := range d.allPartitions {
			age := p.queue.Age()
			for _, oldest := range p.held.All {
				age = oldest.Age
				break
			}
			if !yield(age) {
				return
			}
		}
	}
}

// Peek returns up to n of the messages that wait in a queue or a held topic,
// next first, and leaves them there.
func (t *Table) Peek(name string, n int) (msgs []Message) {
	if d := t.byName[name]; d != nil && n > 0 {
		for m := range d.allWaiting {
			if msgs = append(msgs, m); len(msgs) == n {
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
			if !yield(s.Message, Schedule{max(0, s.timer.Due()-d.Now), s.period, s.repeat}) {
				return
			}
		}
	}
}

func (d *destination) allWaiting(yield func(Message) bool) {
	for p := range d.allPartitions {
		for s := range p.queue.Waiting {
			if !yield(Message(s.Message)) {
				return
			}
		}
		for m := range p.held.All {
			if !yield(Message(*m)) {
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
	count := func() int { return d.Depth + d.Scheduled + d.kept.CountValues() }
	before := count()
	left := func() int { return most - (before - count()) }
	for p := range d.allPartitions {
		if left() <= 0 || d.Depth == d.queues.Out {
			break
		}
		p.queue.Purge(left())
		p.held.Purge(left())
		t.tidyPartition(p)
	}
	for !d.schedule.Empty() && left() > 0 {
		t.dropScheduled(d.schedule.Front().Value)
	}
	d.kept.PurgeValues(left())
	return before - count()
}

const purgeStep = 256

// discardSome purges up to purgeStep messages of a queue that is being deleted.
func (t *Table) discardSome(d *destination) int {
	n := t.purge(d, purgeStep)
	t.Counts.Discarded += uint64(n)
	return n
}
