package backlog

import (
	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/internal/names"
)

// A Search goes through the latest values that a request wants. It is a [Gathering].
type Search struct {
	store   *Store
	want    Request
	find    func() *shelf // the shelf that the values are on now, or nil
	done    func()
	shelf   *shelf
	walk    *list.Walk[*value]
	newest  uint64 // the id of the last value at the start
	backlog Backlog

	shows func(*Topic) bool
	topic *Topic // the last that shows was asked about,
	shown bool   // and its answer
}

// SearchValues starts on a topic's latest values. It returns nil if there are none.
func (t *Topic) SearchValues(want Request) *Search {
	if t.values == nil {
		return nil
	}
	t.stock.Pins++
	s := &Search{store: t.store, want: want, done: t.unpin, shows: func(*Topic) bool { return true }}
	s.find = func() *shelf {
		if t.values == nil {
			return nil
		}
		return t.values.shelves[0]
	}
	s.begin()
	return s
}

// SearchValues starts on the latest values of the unfiltered topics that a pattern
// matches and mayRead allows. It returns nil if it can tell that there are none.
func (st *Store) SearchValues(pattern string, mayRead func(name string) bool, want Request) *Search {
	family := names.Family([]byte(pattern))
	if names.Wildcard(family) >= 0 {
		family = []byte(everyFamily)
	}
	if st.shelves[string(family)] == nil {
		return nil
	}
	var only names.Patterns[bool]
	only.Set(pattern, true)
	s := &Search{store: st, want: want, done: func() {}, find: func() *shelf { return st.shelves[string(family)] }}
	s.shows = func(t *Topic) (shown bool) {
		st.Spend(only.Match(t.stock.Name, func(bool) { shown = !t.settings.Filtered && mayRead(t.stock.Name) }))
		return shown
	}
	s.begin()
	return s
}

func (s *Search) begin() {
	s.shelf = s.find()
	s.walk, s.newest = s.shelf.Walk(), s.shelf.Back().Value.ID
}

// Next looks at one more value, and returns it if it is wanted. It is for a caller
// who copies the values itself, and who must [Search.Close] at the end.
func (s *Search) Next() (wanted *message.Message, more bool) {
	v, more := s.walk.Next()
	if !more || !s.wants(v) {
		return nil, more
	}
	return &v.Message, true
}

// Close ends a search that is not finished as a [Gathering].
func (s *Search) Close() {
	s.walk.Close()
	s.done()
}

// Step collects a page.
func (s *Search) Step() (more bool) {
	var msgs []message.Message
	var leases []*lease
	for steps := 0; steps < pageMessages && (s.want.Selector == nil || !s.store.Overrun(steps)); steps++ {
		v, ok := s.walk.Next()
		if !ok {
			break
		}
		if !s.wants(v) {
			continue
		}
		if v.lease == nil {
			v.lease = new(lease)
		}
		v.lease.take()
		msgs, leases = append(msgs, v.Message), append(leases, v.lease)
	}
	if len(msgs) > 0 {
		s.backlog.Pages = append(s.backlog.Pages, s.store.pageOf(msgs, leases))
	}
	// Values can change faster than a selector gets through them, so those are left to Finish.
	next := s.walk.Ahead()
	return next != nil && (s.want.Selector == nil || next.Value.ID <= s.newest)
}

func (s *Search) wants(v *value) bool {
	st, want := s.store, &s.want
	if st.Spend(5); v.of != s.topic {
		s.topic, s.shown = v.of, s.shows(v.of)
	}
	return s.shown && (v.key.filter == want.Filter || !v.of.settings.Filtered) &&
		(v.ID >= want.From || !want.Resume) && !message.Expired(&v.Message, st.Now) && st.Selects(want.Selector, &v.Message)
}

// Finish collects the rest.
func (s *Search) Finish() Backlog {
	// If the shelf emptied meanwhile, later values are on a new one.
	if now := s.find(); now != nil && now != s.shelf {
		s.walk.Close()
		s.begin()
	}
	for s.walk.Ahead() != nil {
		if s.store.Overdrawn() {
			s.want.Selector = nil
		}
		s.Step()
	}
	s.Close()
	return s.backlog
}
