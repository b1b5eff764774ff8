package backlog

import (
	"math"
	"slices"
	"sort"

	"xtomp/dest/internal/message"
	"xtomp/internal/fifo"
	"xtomp/internal/selector"
)

// A replay gathers from a log a page at a time, newest first. It keeps its place
// as an id, so the log may grow and shrink between steps.
type replay struct {
	topic    *Topic
	log      *log
	history  *history // the same log, if it is a history
	filter   string
	selector *selector.Selector

	from, below uint64 // the ids that it has yet to look at
	end         uint64 // the first id that the log did not have at the start
	wanted      int
	backlog     Backlog // with its pages newest first
	picked      []int
}

// recall starts on the part of a topic's history that a subscriber asks for.
func (t *Topic) recall(want Request) *replay {
	r := t.replayOf(&t.history.log, want.From)
	r.history, r.filter, r.selector, r.wanted = t.history, want.Filter, want.Selector, want.Last
	r.backlog.Gap = want.From < t.Floor
	return r
}

// replayOf starts on all of a log, which must not be empty, from this id on.
func (t *Topic) replayOf(l *log, from uint64) *replay {
	t.stock.Pins++
	end := l.newest().ID + 1
	return &replay{topic: t, log: l, from: from, below: end, end: end, wanted: math.MaxInt}
}

// pages returns those that may have messages for the replay, or nil.
func (r *replay) pages() *fifo.Queue[*page] {
	if r.history != nil && r.history.byFilter != nil {
		return r.history.byFilter[r.filter]
	}
	return &r.log.pages
}

func (r *replay) Step() (more bool) {
	st, pages := r.topic.store, r.pages()
	if pages == nil || r.log.length == 0 {
		return false
	}
	from := max(r.from, r.log.oldest().ID)
	n := sort.Search(pages.Len(), func(n int) bool { return (*pages.At(n)).msgs[0].ID >= r.below })
	if n == 0 || r.below <= from {
		return false
	}
	p := *pages.At(n - 1)
	r.picked = r.picked[:0]
	for i, steps := p.countBefore(r.below)-1, 0; i >= 0 && r.below > from; i-- {
		m := &p.msgs[i]
		if r.below = m.ID; m.ID < from || p.filters != nil && p.filters[i] != r.filter {
			continue
		}
		r.consider(m, i)
		if steps++; r.selector != nil && st.Overrun(steps) {
			break
		}
	}
	st.Spend(20 + len(p.msgs)/2)
	if len(r.picked) > 0 {
		r.backlog.Pages = append(r.backlog.Pages, st.share(p, r.picked))
	}
	return true
}

func (r *replay) consider(m *message.Message, i int) {
	switch {
	case r.wanted == 0 && r.from == 0:
		r.below = 0
	case !r.topic.store.Selects(r.selector, m):
	case r.wanted == 0: // what Last leaves out after From is a gap
		r.backlog.Gap, r.below = true, 0
	case message.Expired(m, r.topic.store.Now):
		r.backlog.Gap = true
	default:
		r.wanted--
		r.picked = append(r.picked, i)
	}
}

func (r *replay) Finish() Backlog {
	t := r.topic
	defer t.unpin()
	for r.Step() {
	}
	slices.Reverse(r.backlog.Pages)
	if r.history == nil {
		return r.backlog
	}
	// A gap may only come first, so what was gathered is given up if what followed it has been evicted.
	if t.Floor > r.end && (t.history == nil || t.history.oldest().ID >= r.end) {
		for _, page := range r.backlog.Pages {
			page.Release()
		}
		r.backlog = Backlog{Gap: r.from < t.Floor}
	}
	// The topic may have had more messages since the start, or even a new history.
	if t.history != nil && t.history.newest().ID >= r.end {
		rest := t.recall(Request{From: max(r.from, r.end), Last: math.MaxInt, Filter: r.filter, Selector: r.selector})
		for more := true; more; more = rest.Step() {
			if t.store.Overdrawn() {
				rest.selector = nil
			}
		}
		newer := rest.Finish()
		return Backlog{Pages: append(r.backlog.Pages, newer.Pages...), Gap: r.backlog.Gap || newer.Gap}
	}
	return r.backlog
}
