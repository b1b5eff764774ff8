package dest

import (
	"slices"

	"xtomp/limits"
)

// An Audience is the subscribers at one place who get the same messages. A
// topic knows only how many they are, so its work per message grows with the
// number of places, not of subscribers.
type Audience struct {
	// Place is where the subscribers are, such as the index of a loop.
	Place int
	// Local belongs to that place. The table never looks at it.
	Local any

	members int
	lane    *lane    // nil for a pattern's audience
	pattern *pattern // nil for a topic's audience
	viewer  any
}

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

// Join adds a subscriber to a topic. Broadcasts to the audience from now on
// follow the backlog with no gap or repeat.
func (t *Table) Join(j Join) (*Audience, Backlog, *limits.Error) {
	// A replay would keep alive the history that is about to be evicted.
	for more := j.Resume; more && t.Memory.Crowded(); {
		more = t.ShedHistory()
	}
	l, err := t.addSubscriber(j.Name, j.Filter)
	if err != nil {
		return nil, Backlog{}, err
	}
	i := slices.IndexFunc(l.audiences, func(a *Audience) bool { return a.Place == j.Place })
	if i < 0 {
		i, l.audiences = len(l.audiences), append(l.audiences, &Audience{Place: j.Place, lane: l})
	}
	a := l.audiences[i]
	a.members++

	var backlog Backlog
	if l.held != nil {
		backlog = t.handOver(l, j)
	} else if j.Resume {
		backlog = t.recall(l, j)
	}
	return a, backlog, nil
}

// Leave takes one subscriber out of an audience.
func (t *Table) Leave(a *Audience) {
	a.members--
	if a.pattern != nil {
		t.leavePattern(a)
		return
	}
	if a.members == 0 {
		a.lane.audiences = slices.DeleteFunc(a.lane.audiences, func(other *Audience) bool { return other == a })
	}
	t.removeSubscriber(a.lane)
}

// Audiences returns all who listen to a topic, by any filter or pattern, in no order.
func (t *Table) Audiences(name string) []*Audience {
	d := t.byName[name]
	if d == nil {
		return slices.Clone(t.match(name))
	}
	all := slices.Clone(t.matches(d))
	for l := range d.allLanes {
		all = append(all, l.audiences...)
	}
	return all
}

// announce gives a topic's accepted messages to its listeners and its history.
func (t *Table) announce(l *lane, msgs []Message) {
	t.broadcast(l.audiences, msgs)
	if !t.patterns.Empty() {
		t.broadcast(t.matches(l.of), msgs)
	}
	t.record(l, msgs)
}

func (t *Table) broadcast(audiences []*Audience, msgs []Message) {
	for _, a := range audiences {
		t.Effects.Broadcasts = append(t.Effects.Broadcasts, Broadcast{a, msgs})
	}
}
