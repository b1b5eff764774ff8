package dest

import (
	"slices"

	"xtomp/dest/internal/backlog"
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

	gathering backlog.Gathering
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

// Gather collects some of the backlog for a join, and reports whether there is
// more than the meter allowed. It is a way to spread the cost of
// [Table.Join] over turns, and that must follow.
func (t *Table) Gather(j *Join) (more bool) {
	if j.gathering == nil {
		j.gathering = t.gather(j)
	}
	return j.gathering != nil && t.depot.Run(j.gathering.Step)
}

// gather returns nil if there is nothing to collect, or if the topic is a held
// one, whose backlog depends on who has joined.
func (t *Table) gather(j *Join) backlog.Gathering {
	if j.Pattern {
		if search := t.searchValues(j); search != nil {
			return search
		}
		return nil
	}
	// A replay would keep alive the history that is about to be evicted.
	for more := j.Resume; more && t.Memory.Crowded(); {
		more = t.ShedHistory() && !t.depot.Exhausted()
	}
	if d := t.find([]byte(j.Name)); d != nil && d.rule.Hold == 0 {
		return d.kept.Gather(j.request())
	}
	return nil
}

// searchValues starts on the latest values that a join wants. It returns nil if there are none.
func (t *Table) searchValues(j *Join) *backlog.Search {
	if viewer := j.Viewer; j.Pattern {
		return t.backlogs.SearchValues(j.Name, func(name string) bool { return t.mayRead(viewer, name) }, j.request())
	}
	if d := t.byName[j.Name]; d != nil {
		return d.kept.SearchValues(j.request())
	}
	return nil
}

func (j *Join) request() backlog.Request {
	return backlog.Request{Filter: j.Filter, Selector: j.Selector, Resume: j.Resume, From: j.From, Last: j.Last}
}

// Join adds a subscriber to a topic. Broadcasts to the audience from now on
// follow the backlog with no gap or repeat.
func (t *Table) Join(j Join) (*Audience, Backlog, *limits.Error) {
	if j.gathering == nil {
		j.gathering = t.gather(&j)
	}
	var found backlog.Backlog
	if j.gathering != nil {
		found = j.gathering.Finish()
	}
	a, err := t.join(&j, nil)
	if err != nil {
		for _, page := range found.Pages {
			page.Release()
		}
		return nil, Backlog{}, err
	}
	switch p := a.partition; {
	case p == nil:
	case p.held != nil:
		found = p.held.HandOver(j.request())
	case p.of.rule.Hold > 0 && j.Resume && p.of.kept.HistorySize().Messages > 0:
		found = p.of.kept.Gather(j.request()).Finish()
	default:
		found.Gap = found.Gap || j.Resume && j.From < p.of.kept.Floor
	}
	b := Backlog{Gap: found.Gap}
	for _, page := range found.Pages {
		b.Pages = append(b.Pages, Page{outward(page.Messages), page.Release})
	}
	return a, b, nil
}

// JoinPattern is [Table.Join] for a pattern, with no selector and no backlog.
func (t *Table) JoinPattern(text string, place int, viewer any) *Audience {
	a, _ := t.join(&Join{Name: text, Place: place, Pattern: true, Viewer: viewer}, nil) // a pattern is never refused
	return a
}

// join binds a subscriber, or else the queue of a feed.
func (t *Table) join(j *Join, f *feed) (*Audience, *limits.Error) {
	if j.Pattern {
		t.start()
		v := t.patterns.Open(j.Name, j.Viewer)
		a := t.bind(&v.Value, j, f)
		a.view = v
		return a, nil
	}
	d, err := t.open([]byte(j.Name))
	if err != nil {
		return nil, err
	}
	defer d.ForgetIfUnused()
	if d.rule.Hold > 0 && (j.Selector != nil || j.Except != 0 || f != nil) {
		return nil, limits.Syntax.Errorf("%q is a held topic, whose subscribers must take every message as it comes", d.Name)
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
	if v := a.view; v != nil {
		if t.unbind(&v.Value, a); v.Value.empty() {
			t.patterns.Close(v)
		}
		return
	}
	t.unbind(&a.partition.bindings, a)
	t.removeSubscriber(a.partition)
}

// Audiences returns all who listen to a topic, by any filter or pattern, in no order.
func (t *Table) Audiences(name string) (all []*Audience) {
	d := t.byName[name]
	if d == nil || d.rule.FilterHeader == "" {
		for _, b := range t.patterns.Match(name) {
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
