package dest

import (
	"slices"

	"xtomp/dest/internal/list"
	"xtomp/dest/internal/selection"
	"xtomp/dest/internal/viewers"
	"xtomp/internal/selector"
	"xtomp/internal/shrink"
)

// An Audience is the subscribers at one place who get the same messages. A
// topic knows only how many they are, so its work per message grows with the
// number of places, not of subscribers.
type Audience struct {
	// Place is where the subscribers are, such as the index of a loop.
	Place int
	// Local belongs to that place. The table never looks at it.
	Local any

	members   int
	partition *partition              // what it is bound to: a topic's partition,
	view      *viewers.View[bindings] // or a pattern as someone sees it
	choice    *choice                 // nil if it gets every message
	lastCast  int                     // its latest in Effects.Broadcasts, if that is still there
}

// A choice makes a binding more than a broadcast of everything.
type choice struct {
	key      choiceKey
	selector *selector.Selector
	node     list.Node[*Audience]
}

// A choiceKey is the same for subscribers who can share an audience.
type choiceKey struct {
	place    int
	selector string
	except   uint64 // a sender whose messages it leaves out
	feed     *feed  // set if the messages go to a queue, and to no place
}

// bindings are all that one topic or pattern feeds.
type bindings struct {
	plain     []*Audience // at most one for each place
	selective *selective  // nil if there are no others
}

type selective struct {
	byKey map[choiceKey]*Audience
	peak  shrink.Peak
	index selection.Index[*Audience]
}

func (b *bindings) isSelective() bool { return b.selective != nil }

func (b *bindings) empty() bool { return len(b.plain) == 0 && b.selective == nil }

// all yields the audiences of subscribers, in no order.
func (b *bindings) all(yield func(*Audience) bool) {
	for _, a := range b.plain {
		if !yield(a) {
			return
		}
	}
	if b.selective == nil {
		return
	}
	for key, a := range b.selective.byKey {
		if key.feed == nil && !yield(a) {
			return
		}
	}
}

// audienceCost is the memory of an audience, here and at its place.
const audienceCost = 320

// bind adds a member to the audience that suits it.
func (t *Table) bind(b *bindings, j *Join, f *feed) (a *Audience) {
	key := choiceKey{j.Place, selection.Key(j.Selector), j.Except, f}
	if key == (choiceKey{place: j.Place}) {
		i := slices.IndexFunc(b.plain, func(a *Audience) bool { return a.Place == j.Place })
		if i < 0 {
			i, b.plain = len(b.plain), append(b.plain, &Audience{Place: j.Place})
		}
		b.plain[i].members++
		return b.plain[i]
	}
	if b.selective == nil {
		b.selective = &selective{byKey: map[choiceKey]*Audience{}}
	}
	if a = b.selective.byKey[key]; a == nil {
		a = &Audience{Place: j.Place, choice: &choice{key: key, selector: j.Selector}}
		a.choice.node.Value, b.selective.byKey[key] = a, a
		b.selective.index.Add(j.Selector, &a.choice.node)
		t.working.Add(audienceCost + selection.Cost(j.Selector))
	}
	a.members++
	return a
}

// unbind undoes bind.
func (t *Table) unbind(b *bindings, a *Audience) {
	if a.members--; a.members > 0 {
		return
	}
	c, s := a.choice, b.selective
	if c == nil {
		b.plain = slices.DeleteFunc(b.plain, func(other *Audience) bool { return other == a })
		return
	}
	s.index.Remove(c.selector, &c.node)
	s.byKey = shrink.Delete(s.byKey, c.key, &s.peak)
	t.working.Add(-audienceCost - selection.Cost(c.selector))
	if s.index.Empty() {
		b.selective = nil
	}
}

// matchesOf returns the bindings that patterns give to a topic.
func (t *Table) matchesOf(d *destination) []*bindings {
	if t.patterns.Empty() || d.rule.FilterHeader != "" {
		return nil
	}
	return t.patterns.Match(d.Name)
}

// announce gives accepted messages to a topic's own bindings, if it has any, and
// to those of the patterns that match it. If any is selective, there is just one message.
func (t *Table) announce(own *bindings, matched []*bindings, msgs []Message) {
	if own != nil {
		t.announceTo(own, msgs)
	}
	for _, b := range matched {
		t.announceTo(b, msgs)
	}
	if t.unfed.fresh.Len() > 0 {
		t.startFeeding(&msgs[0])
	}
}

func (t *Table) announceTo(b *bindings, msgs []Message) {
	for _, a := range b.plain {
		t.broadcast(a, msgs)
	}
	if b.selective == nil {
		return
	}
	b.selective.index.Match(t.depot.Headers(msgs[0].inner()), t.depot.Meter, func(a *Audience) {
		switch key := &a.choice.key; {
		case key.except != 0 && key.except == t.Sender:
		case key.feed != nil:
			t.unfed.fresh.Push(key.feed)
		default:
			t.broadcast(a, msgs)
		}
	})
}

// broadcast lengthens the audience's last run if these messages follow on from
// it, so that taking messages one at a time does not slow their fan-out.
func (t *Table) broadcast(a *Audience, msgs []Message) {
	t.depot.Spend(1)
	casts := t.Effects.Broadcasts
	if i := a.lastCast; i >= t.firstCast && i < len(casts) && casts[i].Audience == a {
		if run := casts[i].Messages; cap(run) >= len(run)+len(msgs) && &run[:len(run)+1][len(run)] == &msgs[0] {
			casts[i].Messages = run[:len(run)+len(msgs)]
			return
		}
	}
	a.lastCast = len(casts)
	t.Effects.Broadcasts = append(casts, Broadcast{a, msgs})
}
