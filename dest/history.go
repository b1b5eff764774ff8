package dest

import (
	"math"

	"xtomp/limits"
)

// record adds accepted messages to their topic's history. History is never
// refused: it makes room afterwards, in [Table.ShedHistory].
func (t *Table) record(l *lane, msgs []Message) {
	d := l.of
	if over := len(msgs) - d.rule.History; over > 0 {
		for d.history != nil && d.history.length > 0 {
			t.evict(d)
		}
		d.floor, msgs = msgs[over-1].ID+1, msgs[over:]
	}
	if len(msgs) == 0 {
		return
	}
	if d.history == nil {
		d.history = &log{of: d}
		d.history.expiry.Value = func() { t.trimHistory(d); t.tidy(d) }
		d.history.turn.value = d.history
		t.histories.pushBack(&d.history.turn)
	}
	cost := 0
	for _, m := range msgs {
		t.own(d, &m)
		cost += m.cost()
		p := d.history.add(m, min(d.rule.History, pageMessages), limits.History, t.Memory)
		if d.rule.FilterHeader != "" {
			p.filters = append(p.filters, l.filter)
			p.cost += len(l.filter)
			cost += len(l.filter)
		}
	}
	t.Counts.HistoryBytes += cost
	t.Memory.Add(limits.History, cost)
	t.trimHistory(d)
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
	h := d.history
	for h.length > d.rule.History || h.length > 0 && h.oldest().expired(t.now) {
		t.evict(d)
	}
	if h.length > 0 {
		t.chores.Set(&h.expiry, h.oldest().Expires)
		return
	}
	t.chores.Set(&h.expiry, 0)
	h.turn.unlink()
	d.history = nil
}

func (t *Table) evict(d *destination) (freed int) {
	d.floor = d.history.oldest().ID + 1
	freed = d.history.dropOldest()
	t.Counts.HistoryBytes -= freed
	return freed
}

// ShedHistory evicts the oldest page of one topic after another, and reports
// whether there was any. It stops at a sixteenth of the table's history, so
// that tables which share a budget shrink in proportion.
func (t *Table) ShedHistory() bool {
	had := t.Counts.HistoryBytes
	for t.Counts.HistoryBytes > had-had/16-1 && t.histories.front != nil {
		h := t.histories.front.value
		for freed := 0; freed == 0; {
			freed = t.evict(h.of)
		}
		h.turn.unlink()
		t.histories.pushBack(&h.turn)
		t.trimHistory(h.of)
		t.tidy(h.of)
	}
	return had > 0
}

// recall returns the part of a topic's history that a subscriber asks for.
func (t *Table) recall(l *lane, j Join) Backlog {
	d := l.of
	backlog := Backlog{Gap: j.From < d.floor}
	if d.history == nil {
		return backlog
	}
	wanted, most := j.Last, j.Last
	if j.From > 0 {
		most = math.MaxInt // what Last leaves out of these is a gap
	}
	backlog.Pages = d.history.replay(j.From, most, func(p *page, i int) bool {
		if p.filters != nil && p.filters[i] != l.filter {
			return false
		}
		if p.msgs[i].expired(t.now) || wanted == 0 {
			backlog.Gap = true
			return false
		}
		wanted--
		return true
	})
	return backlog
}
