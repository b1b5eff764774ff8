package dest

import (
	"slices"

	"xtomp/internal/selector"
	"xtomp/limits"
)

// A Join is a request to subscribe to a topic.
type Join struct {
	// Name and Filter say to what.
	Name, Filter string
	// Place is where the subscriber is.
	Place int
	// Resume asks for history: of the messages with an id of at least From,
	// the newest Last.
	Resume bool
	From   uint64
	Last   int

	// Pattern makes Name a wildcard. It stands for every unfiltered topic of this
	// table, present or future, that [Table.MayRead] shows to Viewer, which must
	// be comparable. A pattern has no history.
	Pattern bool
	Viewer  any
	// Selector, if set, picks the messages.
	Selector *selector.Selector
	// Except, if set, leaves out the messages of this [Table.Sender].
	Except uint64

	gathering gathering
}

// A Backlog is what a new subscriber gets before any live message.
type Backlog struct {
	// Pages hold the messages, oldest first.
	Pages []Page
	// Gap is set if a message from [Join.From] on is, or may be, no longer kept.
	Gap bool
}

// A Page is a run of kept messages, which all who replay it share.
type Page struct {
	Messages []Message
	// Release must be called once, when Messages is no longer needed. Any
	// goroutine may call it.
	Release func()
}

// A gathering collects a backlog in steps, between which anything may happen.
type gathering interface {
	step() (more bool)
	// finish takes what steps are left, so that the backlog reaches the present.
	finish() Backlog
}

// Gather collects some of the backlog for a join, and reports whether there is
// more than [Table.Work] allowed. It is a way to spread the cost of
// [Table.Join] over turns, and that must follow.
func (t *Table) Gather(j *Join) (more bool) {
	if j.gathering == nil {
		j.gathering = t.gather(j)
	}
	return j.gathering != nil && t.Work.Run(j.gathering.step)
}

// gather returns nil if there is nothing to collect, or if the topic is a held
// one, whose backlog depends on who has joined.
func (t *Table) gather(j *Join) gathering {
	if j.Pattern {
		return t.gatherValues(j, nil)
	}
	// A replay would keep alive the history that is about to be evicted.
	for more := j.Resume; more && t.Memory.Crowded(); {
		more = t.ShedHistory() && !t.Work.Exhausted()
	}
	switch d := t.find([]byte(j.Name)); {
	case d == nil || d.rule.Hold > 0:
		return nil
	case j.Resume && d.history != nil:
		return t.recall(d, j)
	default:
		return t.gatherValues(j, d)
	}
}

// Join adds a subscriber to a topic. Broadcasts to the audience from now on
// follow the backlog with no gap or repeat.
func (t *Table) Join(j Join) (*Audience, Backlog, *limits.Error) {
	if j.gathering == nil {
		j.gathering = t.gather(&j)
	}
	var backlog Backlog
	if j.gathering != nil {
		backlog = j.gathering.finish()
	}
	a, err := t.join(&j, nil)
	if err != nil {
		for _, page := range backlog.Pages {
			page.Release()
		}
		return nil, Backlog{}, err
	}
	switch p := a.partition; {
	case p == nil:
	case p.held != nil:
		backlog = t.handOver(p, &j)
	case p.of.rule.Hold > 0 && j.Resume && p.of.history != nil:
		backlog = t.recall(p.of, &j).finish()
	default:
		backlog.Gap = backlog.Gap || j.Resume && j.From < p.of.floor
	}
	return a, backlog, nil
}

// JoinPattern is [Table.Join] for a pattern, with no selector and no backlog.
func (t *Table) JoinPattern(text string, place int, viewer any) *Audience {
	a, _ := t.join(&Join{Name: text, Place: place, Pattern: true, Viewer: viewer}, nil) // a pattern is never refused
	return a
}

// join binds a subscriber, or else the queue of a feed.
func (t *Table) join(j *Join, f *feed) (*Audience, *limits.Error) {
	if j.Pattern {
		v := t.openViewer(j.Name, j.Viewer)
		a := t.bind(&v.bindings, j, f)
		a.viewer = v
		return a, nil
	}
	d, err := t.open([]byte(j.Name))
	if err != nil {
		return nil, err
	}
	defer t.forgetIfUnused(d)
	if d.rule.Hold > 0 && (j.Selector != nil || j.Except != 0 || f != nil) {
		return nil, limits.Syntax.Errorf("%q is a held topic, whose subscribers must take every message as it comes", d.name)
	}
	p, err := t.addSubscriber(d, j.Filter)
	if err != nil {
		return nil, err
	}
	a := t.bind(&p.bindings, j, f)
	a.partition = p
	return a, nil
}

// Leave takes one subscriber out of an audience.
func (t *Table) Leave(a *Audience) {
	if v := a.viewer; v != nil {
		t.unbind(&v.bindings, a)
		t.tidyViewer(v)
		return
	}
	t.unbind(&a.partition.bindings, a)
	t.removeSubscriber(a.partition)
}

// Audiences returns all who listen to a topic, by any filter or pattern, in no order.
func (t *Table) Audiences(name string) (all []*Audience) {
	d := t.byName[name]
	if d == nil || d.rule.FilterHeader == "" {
		for _, b := range t.match(name) {
			all = slices.AppendSeq(all, b.all)
		}
	}
	if d != nil {
		for p := range d.allPartitions {
			all = slices.AppendSeq(all, p.bindings.all)
		}
	}
	return all
}
