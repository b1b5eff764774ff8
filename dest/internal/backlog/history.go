package backlog

import (
	"math/bits"
	"slices"

	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/dest/internal/turn"
	"xtomp/internal/fifo"
	"xtomp/internal/memory"
	"xtomp/internal/shrink"
	"xtomp/limits"
)

// A history is the messages that a topic keeps for subscribers who resume.
type history struct {
	log
	of      *Topic
	account memory.Account
	turn    list.Node[*history] // in the one of Store.histories that is for its size

	// byFilter has the pages on which each filter value occurs, so that a replay
	// need not read the others. It is nil if the topic has no filter.
	byFilter map[string]*fifo.Queue[*page]
	peak     shrink.Peak
}

// historyClasses is how many sizes of history are told apart. Each is twice the one before.
const historyClasses = 32

// record adds accepted messages to their topic's history. History is never
// refused: it makes room afterwards, in [Store.Shed].
func (t *Topic) record(filter string, msgs []message.Message) {
	if over := len(msgs) - t.settings.History; over > 0 {
		for t.history != nil && t.history.length > 0 {
			t.evictPage()
		}
		t.Floor, msgs = msgs[over-1].ID+1, msgs[over:]
	}
	cost := 0
	for _, m := range msgs {
		t.stock.Own(&m)
		cost += t.addHistory(m, filter)
	}
	if t.history != nil {
		t.chargeHistory(cost)
	}
}

// addHistory appends a message that has memory of its own, and returns what
// the caller must pass to chargeHistory.
func (t *Topic) addHistory(m message.Message, filter string) (cost int) {
	h := t.openHistory()
	most := stock.Size{Messages: min(t.settings.History, pageMessages), Bytes: pageBytes}
	if t.stock.Limits.MaxBytes > 0 {
		most.Bytes = min(pageBytes, t.stock.Limits.MaxBytes/8)
	}
	p := h.add(m, most)
	if h.byFilter != nil {
		cost = h.index(p, filter)
		p.cost += cost
	}
	return cost + message.Cost(&m)
}

func (t *Topic) openHistory() *history {
	if t.history == nil {
		h := &history{of: t, account: memory.Open(t.store.Budget, limits.History)}
		h.expiry.Value = func() { t.trimHistory(); t.stock.Owner.ForgetIfUnused() }
		h.turn.Value, t.history = h, h
		if t.settings.Filtered {
			h.byFilter = map[string]*fifo.Queue[*page]{}
		}
	}
	return t.history
}

func (t *Topic) chargeHistory(cost int) {
	t.store.Spend(cost / 16)
	*t.store.Totals.HistoryBytes += cost
	t.history.account.Add(cost)
	t.trimHistory()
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
func (t *Topic) nextID() uint64 {
	if t.history == nil {
		return t.Floor
	}
	return t.history.newest().ID + 1
}

// trimHistory drops what is too much or too old.
func (t *Topic) trimHistory() {
	h, st, most := t.history, t.store, t.stock.Limits.MaxBytes
	for steps := 0; h.length > 0; steps++ {
		due := h.oldest().Expires
		if h.length > t.settings.History || most > 0 && t.stock.Account.Held()+h.account.Held() > most || message.Expired(h.oldest(), st.Now) {
			if steps < 2*turn.MostSteps || !st.Exhausted() {
				t.evict()
				continue
			}
			due = st.Soon()
		}
		st.Timers.Set(&h.expiry, due)
		if class := &st.histories[min(historyClasses-1, bits.Len(uint(h.account.Held()/pageBytes)))]; h.turn.In() != class {
			h.turn.Unlink()
			class.PushBack(&h.turn)
		}
		return
	}
	st.Timers.Set(&h.expiry, 0)
	h.turn.Unlink()
	t.history = nil
}

// evict drops the oldest message, and reports whether that freed its page.
func (t *Topic) evict() bool {
	h := t.history
	t.Floor = max(t.Floor, h.oldest().ID+1)
	t.store.Spend(1)
	p := t.store.dropOldest(&h.log, &h.account)
	if p != nil {
		*t.store.Totals.HistoryBytes -= p.cost
		t.store.Spend(5 * len(p.filters))
		h.unindex(p)
	}
	return p != nil
}

func (t *Topic) evictPage() {
	for freed := false; !freed; {
		freed = t.evict()
	}
}

// Shed evicts the oldest page of one topic after another, of those that
// have the most, and reports whether there was any. It stops at a sixteenth of
// the table's history, so that tables which share a budget shrink in proportion.
func (st *Store) Shed() bool {
	total := st.Totals.HistoryBytes
	had := *total
	for steps := 0; *total > max(0, had-had/16-1) && !st.Overrun(steps); steps++ {
		t := st.largestHistory().of
		st.Spend(30)
		t.evictPage()
		t.history.turn.Unlink()
		t.trimHistory()
		t.stock.Owner.ForgetIfUnused()
	}
	return had > 0
}

func (st *Store) largestHistory() *history {
	for _, class := range slices.Backward(st.histories[:]) {
		if !class.Empty() {
			return class.Front().Value
		}
	}
	return nil
}

// HistorySize returns how many messages the history has, and their memory.
func (t *Topic) HistorySize() stock.Size {
	if t.history == nil {
		return stock.Size{}
	}
	return stock.Size{Messages: t.history.length, Bytes: t.history.account.Held()}
}

// History yields the messages of the history, oldest first.
func (t *Topic) History(yield func(*message.Message) bool) {
	if t.history != nil {
		t.history.all(yield)
	}
}

// RestoreHistory adds a saved message, which has memory of its own, to a history
// that had this floor. It reports false if the message is out of order.
func (t *Topic) RestoreHistory(m message.Message, filter string, floor uint64) bool {
	if t.history == nil {
		t.Floor = floor
	} else if m.ID < t.nextID() {
		return false
	}
	t.chargeHistory(t.addHistory(m, filter))
	return true
}
