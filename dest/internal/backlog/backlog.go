// Package backlog keeps what a topic has for subscribers who come later: its
// history, the messages that it holds, and its latest values.
//
// A subscriber is lent these in pages, which it reads in place on its own loop.
// Memory stays charged until the last page that uses it has been released.
package backlog

import (
	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/internal/selector"
	"xtomp/internal/shrink"
)

// A Store is what the topics of one table share. It must not be copied.
type Store struct {
	*stock.Depot

	replayed  replayed
	histories [historyClasses]list.List[*history]
	shelves   map[string]*shelf
	shelfPeak shrink.Peak
}

// Open readies a store.
func (st *Store) Open(depot *stock.Depot) {
	st.Depot, st.replayed.budget, st.shelves = depot, depot.Budget, map[string]*shelf{}
}

// Replayed returns the bytes that only unreleased pages keep alive.
func (st *Store) Replayed() int { return int(st.replayed.bytes.Load()) }

// Settings are those of a topic's rule.
type Settings struct {
	// History is how many messages it keeps for subscribers who resume.
	History int
	// KeepsValues makes it keep the newest message for each value of ValueHeader, if that is set.
	KeepsValues bool
	ValueHeader string
	// Filtered says that each message is for one filter value.
	Filtered bool
}

// A Topic is one topic's history and latest values. It must not be copied.
type Topic struct {
	// Floor is an id below which messages may have been published and not kept.
	Floor uint64

	store    *Store
	stock    *stock.Stock
	settings Settings
	history  *history // nil while it is empty
	values   *values  // likewise
}

// Open readies a topic, which pays from a stock.
func (t *Topic) Open(st *Store, s *stock.Stock) { t.store, t.stock = st, s }

// Configure applies new settings, and the stock's new limits.
func (t *Topic) Configure(settings Settings) {
	was := t.settings
	if t.settings = settings; t.history != nil {
		t.trimHistory()
	}
	if t.values != nil {
		t.reviewValues(was)
	}
}

// Empty reports whether the topic keeps nothing.
func (t *Topic) Empty() bool { return t.history == nil && t.values == nil }

// Add takes messages that the topic has accepted for one filter value.
func (t *Topic) Add(filter string, msgs []message.Message) {
	if t.record(filter, msgs); t.settings.KeepsValues {
		t.retain(filter, msgs)
	}
}

// A Request says which messages a new subscriber wants.
type Request struct {
	Filter   string
	Selector *selector.Selector
	// Resume asks for history: of the messages with an id of at least From, the newest Last.
	Resume bool
	From   uint64
	Last   int
}

// A Backlog is what a new subscriber gets before any live message.
type Backlog struct {
	// Pages hold the messages, oldest first.
	Pages []Page
	// Gap is set if a message from [Request.From] on is, or may be, no longer kept.
	Gap bool
}

// A Page is a run of kept messages, which all who replay it share.
type Page struct {
	Messages []message.Message
	// Release must be called once, by any goroutine.
	Release func()
}

// A Gathering collects a backlog in steps, between which anything may happen.
// It keeps its topic from being forgotten, so it must be finished.
type Gathering interface {
	Step() (more bool)
	// Finish takes what steps are left, so that the backlog reaches the present. Once
	// the meter is overdrawn, it takes the messages that came meanwhile without selecting.
	Finish() Backlog
}

// Gather starts on the history, if the request resumes, or else on the latest
// values. It returns nil if there is nothing to collect.
func (t *Topic) Gather(r Request) Gathering {
	switch {
	case r.Resume && t.history != nil:
		return t.recall(r)
	case t.values != nil:
		return t.SearchValues(r)
	default:
		return nil
	}
}

// unpin ends a gathering's or a job's need of the topic.
func (t *Topic) unpin() {
	t.stock.Pins--
	t.stock.Owner.ForgetIfUnused()
}
