package dest

import (
	"math/bits"
	"slices"

	"xtomp/dest/internal/list"
	"xtomp/internal/fifo"
	"xtomp/internal/memory"
	"xtomp/internal/shrink"
	"xtomp/limits"
)

// A history is the messages that a topic keeps for subscribers who resume.
type history struct {
	log
	of      *destination
	account memory.Account
	turn    list.Node[*history] // in the one of Table.histories that is for its size

	// byFilter has the pages on which each filter value occurs, so that a replay
	// need not read the others. It is nil if the topic has no filter.
	byFilter map[string]*fifo.Queue[*page]
	peak     shrink.Peak
}

// historyClasses is how many sizes of history are told apart. Each is twice the one before.
const historyClasses = 32

// record adds accepted messages to their topic's history. History is never
// refused: it makes room afterwards, in [Table.ShedHistory].
func (t *Table) record(p *partition, msgs []Message) {
	d := p.of
	if over := len(msgs) - d.rule.History; over > 0 {
		for d.history != nil && d.history.length > 0 {
			t.evictPage(d)
		}
		d.floor, msgs = msgs[over-1].ID+1, msgs[over:]
	}
	cost := 0
	for _, m := range msgs {
		t.own(d, &m)
		cost += t.addHistory(d, m, p.filter)
	}
	if d.history != nil {
		t.chargeHistory(d, cost)
	}
}

// addHistory appends a message that has memory of its own, and returns what
// the caller must pass to chargeHistory.
func (t *Table) addHistory(d *destination, m Message, filter string) (cost int) {
	h := t.openHistory(d)
	most := size{min(d.rule.History, pageMessages), pageBytes}
	if d.rule.MaxBytes > 0 {
		most.bytes = min(pageBytes, d.rule.MaxBytes/8)
	}
	p := h.add(m, most)
	if h.byFilter != nil {
		cost = h.index(p, filter)
		p.cost += cost
	}
	return cost + m.cost()
}

func (t *Table) openHistory(d *destination) *history {
	if d.history == nil {
		h := &history{of: d, account: memory.Open(t.Memory, limits.History)}
		h.expiry.Value = func() { t.trimHistory(d); t.forgetIfUnused(d) }
		h.turn.Value, d.history = h, h
		if d.rule.FilterHeader != "" {
			h.byFilter = map[string]*fifo.Queue[*page]{}
		}
	}
	return d.history
}

func (t *Table) chargeHistory(d *destination, cost int) {
	t.Work.Spend(cost / 16)
	t.Counts.HistoryBytes += cost
	d.history.account.Add(cost)
	t.trimHistory(d)
}

// index notes the filter value of a page's newest message, and returns what that costs.
func (h *history) index(p *page, filter string) (cost int) {
	p.filters = append(p.filters, filter)
	pages := h.byFilter[filter]
	if pages == nil {
		pages = new(fifo.Queue[*page])
		h.byFilter[filter] = pages
	}
	if n := pages.Len(); n == 0 || *pages.At(n - 1) != p {
		pages.Push(p)
		cost = 96
	}
	return cost + len(filter)
}

// unindex undoes index for the oldest page.
func (h *history) unindex(p *page) {
	for _, filter := range p.filters {
		pages := h.byFilter[filter]
		if pages == nil || *pages.At(0) != p {
			continue
		}
		pages.Pop()
		if pages.Shrink(); pages.Len() == 0 {
			h.byFilter = shrink.Delete(h.byFilter, filter, &h.peak)
		}
	}
}

// nextID returns an id above that of every message that the topic has recorded.
func (d *destination) nextID() uint64 {
	if d.history == nil {
		return d.floor
	}
	return d.history.newest().ID + 1
}

// trimHistory drops what is too much or too old.
func (t *Table) trimHistory(d *destination) {
	h, r := d.history, d.rule
	for steps := 0; h.length > 0; steps++ {
		due := h.oldest().Expires
		if h.length > r.History || r.MaxBytes > 0 && d.bytes() > r.MaxBytes || h.oldest().expired(t.now) {
			if steps < 2*mostSteps || !t.Work.Exhausted() {
				t.evict(d)
				continue
			}
			due = t.soon()
		}
		t.timers.Set(&h.expiry, due)
		if class := &t.histories[min(historyClasses-1, bits.Len(uint(h.account.Held()/pageBytes)))]; h.turn.In() != class {
			h.turn.Unlink()
			class.PushBack(&h.turn)
		}
		return
	}
	t.timers.Set(&h.expiry, 0)
	h.turn.Unlink()
	d.history = nil
}

// evict drops the oldest message, and reports whether that freed its page.
func (t *Table) evict(d *destination) bool {
	h := d.history
	d.floor = max(d.floor, h.oldest().ID+1)
	t.Work.Spend(1)
	p := t.dropOldest(&h.log, &h.account)
	if p != nil {
		t.Counts.HistoryBytes -= p.cost
		t.Work.Spend(5 * len(p.filters))
		h.unindex(p)
	}
	return p != nil
}

func (t *Table) evictPage(d *destination) {
	for freed := false; !freed; {
		freed = t.evict(d)
	}
}

// ShedHistory evicts the oldest page of one topic after another, of those that
// have the most, and reports whether there was any. It stops at a sixteenth of
// the table's history, so that tables which share a budget shrink in proportion.
func (t *Table) ShedHistory() bool {
	had := t.Counts.HistoryBytes
	for steps := 0; t.Counts.HistoryBytes > max(0, had-had/16-1) && !t.overrun(steps); steps++ {
		d := t.largestHistory().of
		t.Work.Spend(30)
		t.evictPage(d)
		d.history.turn.Unlink()
		t.trimHistory(d)
		t.forgetIfUnused(d)
	}
	return had > 0
}

func (t *Table) largestHistory() *history {
	for _, class := range slices.Backward(t.histories[:]) {
		if !class.Empty() {
			return class.Front().Value
		}
	}
	return nil
}
