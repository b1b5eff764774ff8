package dest

import (
	"math"
	"slices"
	"sort"

	"xtomp/internal/fifo"
	"xtomp/internal/selector"
)

// A replay gathers from a log a page at a time, newest first. It keeps its place
// as an id, so the log may grow and shrink between steps.
type replay struct {
	table    *Table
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
func (t *Table) recall(d *destination, j *Join) *replay {
	r := t.replayOf(&d.history.log, j.From)
	r.history, r.filter, r.selector, r.wanted = d.history, j.Filter, j.Selector, j.Last
	r.backlog.Gap = j.From < d.floor
	return r
}

// replayOf starts on all of a log, which must not be empty, from this id on.
func (t *Table) replayOf(l *log, from uint64) *replay {
	end := l.newest().ID + 1
	return &replay{table: t, log: l, from: from, below: end, end: end, wanted: math.MaxInt}
}

// pages returns those that may have messages for the replay, or nil.
func (r *replay) pages() *fifo.Queue[*page] {
	if r.history != nil && r.history.byFilter != nil {
		return r.history.byFilter[r.filter]
	}
	return &r.log.pages
}

func (r *replay) step() (more bool) {
	t, pages := r.table, r.pages()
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
		if steps++; r.selector != nil && t.overrun(steps) {
			break
		}
	}
	t.Work.Spend(20 + len(p.msgs)/2)
	if len(r.picked) > 0 {
		r.backlog.Pages = append(r.backlog.Pages, t.share(p, r.picked))
	}
	return true
}

func (r *replay) consider(m *Message, i int) {
	switch {
	case r.wanted == 0 && r.from == 0:
		r.below = 0
	case !r.table.selects(r.selector, m):
	case r.wanted == 0: // what Last leaves out after From is a gap
		r.backlog.Gap, r.below = true, 0
	case m.expired(r.table.now):
		r.backlog.Gap = true
	default:
		r.wanted--
		r.picked = append(r.picked, i)
	}
}

func (r *replay) finish() Backlog {
	for r.step() {
	}
	slices.Reverse(r.backlog.Pages)
	if r.history == nil {
		return r.backlog
	}
	// The topic may have had more messages since the start, or even a new history.
	if d := r.table.byName[r.history.of.name]; d != nil && d.history != nil && d.history.newest().ID >= r.end {
		j := &Join{From: max(r.from, r.end), Last: math.MaxInt, Filter: r.filter, Selector: r.selector}
		newer := r.table.recall(d, j).finish()
		return Backlog{Pages: append(r.backlog.Pages, newer.Pages...), Gap: r.backlog.Gap || newer.Gap}
	}
	return r.backlog
}
