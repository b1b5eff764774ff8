package dest

import (
	"bytes"

	"xtomp/dest/internal/list"
	"xtomp/internal/names"
	"xtomp/internal/shrink"
	"xtomp/internal/timers"
)

// values are the latest messages that a topic keeps for new subscribers.
type values struct {
	byKey   map[valueKey]*value
	peak    shrink.Peak
	shelves [3]*shelf // the topic's own, its family's and the table's
}

type valueKey struct{ filter, header string }

type value struct {
	Message // marked as retained
	of      *destination
	key     valueKey
	lease   *lease // nil until it is replayed
	expiry  timers.Timer[func()]
	nodes   [3]list.Node[*value] // on its topic's shelves
}

// A shelf has values in the order of their latest change. So a walk that
// reaches its end has seen the newest of each, whatever changed on the way.
type shelf struct {
	list.Roster[*value]
	name   string
	topics int // that share it
}

// What a value costs beyond its message, and what a topic pays to have any.
const (
	valueCost  = 224
	valuesCost = 512
)

func (v *value) cost() int {
	return v.Message.cost() + valueCost + len(v.key.filter) + len(v.key.header)
}

// retain makes accepted messages their topic's latest values.
func (t *Table) retain(p *partition, msgs []Message) {
	d := p.of
	if d.rule.LastValueHeader == "" {
		msgs = msgs[len(msgs)-1:]
	}
	for _, m := range msgs {
		t.Work.Spend(30 + m.effort())
		key := d.valueKey(p.filter, &m)
		freed := t.dropKey(d, key)
		if bytes.Index(m.Data, []byte("\n\n")) == len(m.Data)-len("\n\n\x00") {
			continue // an empty body only removes the value
		}
		m.Data = m.withLine("retained:true\n")
		t.limitLife(d, &m)
		if v := (&value{Message: m, of: d, key: key}); t.makeRoomForValue(v, freed) {
			t.addValue(v)
		} else {
			t.Counts.Discarded++
		}
	}
	t.tidyValues(d)
}

func (d *destination) valueKey(filter string, m *Message) valueKey {
	key := valueKey{filter: filter}
	if name := d.rule.LastValueHeader; name != "" {
		header, _ := m.Header(name)
		key.header = string(header)
	}
	return key
}

// makeRoomForValue pays for a value that replaces so many bytes, and reports whether it could.
// A topic does not refuse its publishers, so the values that changed longest ago give way.
func (t *Table) makeRoomForValue(v *value, freed int) bool {
	d := v.of
	for d.valuesAreFull() || !d.tryStore(size{bytes: v.cost()}) {
		if freed >= v.cost() { // the topic does not grow, though a limit may have been lowered
			d.account.Add(v.cost())
			break
		}
		if d.countValues() == 0 {
			return false
		}
		stalest := d.values.shelves[0].Front().Value
		freed += stalest.cost()
		t.dropValue(stalest)
		t.Counts.Discarded++
	}
	return true
}

func (d *destination) countValues() int {
	if d.values == nil {
		return 0
	}
	return len(d.values.byKey)
}

func (d *destination) valuesAreFull() bool {
	return d.rule.MaxMessages > 0 && d.countValues() >= d.rule.MaxMessages
}

// addValue keeps a value that has been paid for, and whose key is free.
func (t *Table) addValue(v *value) {
	d := v.of
	if d.values == nil {
		family := t.openShelf(string(names.Family([]byte(d.name))))
		d.values = &values{byKey: map[valueKey]*value{}, shelves: [...]*shelf{{}, family, t.openShelf(everyFamily)}}
		d.account.Add(valuesCost)
	}
	d.values.byKey[v.key] = v
	for i, s := range d.values.shelves {
		v.nodes[i].Value = v
		s.PushBack(&v.nodes[i])
	}
	if v.Expires != 0 {
		v.expiry.Value = func() {
			t.Counts.Expired++
			t.dropValue(v)
			t.tidyValues(d)
			t.forgetIfUnused(d)
		}
		t.timers.Set(&v.expiry, v.Expires)
	}
}

// everyFamily names the shelf that has all of a table's values. No family is a wildcard.
const everyFamily = "#"

func (t *Table) openShelf(name string) *shelf {
	s := t.shelves[name]
	if s == nil {
		s = &shelf{name: name}
		t.shelves[name] = s
	}
	s.topics++
	return s
}

// dropKey is dropValue for the value with this key, if there is one. It returns what that cost.
func (t *Table) dropKey(d *destination, key valueKey) (freed int) {
	if d.values == nil || d.values.byKey[key] == nil {
		return 0
	}
	v := d.values.byKey[key]
	t.dropValue(v)
	return v.cost()
}

// dropValue forgets a value. The caller must tidyValues afterwards.
func (t *Table) dropValue(v *value) {
	d := v.of
	t.Work.Spend(15)
	d.values.byKey = shrink.Delete(d.values.byKey, v.key, &d.values.peak)
	for i, s := range d.values.shelves {
		s.Remove(&v.nodes[i])
	}
	t.timers.Set(&v.expiry, 0)
	d.account.Add(-v.cost())
	if v.lease != nil {
		v.lease.drop(&t.replayed, cap(v.Data))
	}
}

func (t *Table) tidyValues(d *destination) {
	if d.values == nil || len(d.values.byKey) > 0 {
		return
	}
	for _, s := range d.values.shelves[1:] {
		if s.topics--; s.topics == 0 {
			t.shelves = shrink.Delete(t.shelves, s.name, &t.shelfPeak)
		}
	}
	d.account.Add(-valuesCost)
	d.values = nil
}

// reviewValues drops, as a job, the values that a new rule would not have kept.
func (t *Table) reviewValues(d *destination, was *Rule) {
	var stale uint64 // ids below this
	if !d.rule.keepsValues() || d.rule.LastValueHeader != was.LastValueHeader {
		stale = d.values.shelves[0].Back().Value.ID + 1
	}
	d.pins++ // the caller is still using it
	defer func() { d.pins-- }()
	t.jobs.Start(t.Work, func() bool {
		if d.values == nil {
			t.forgetIfUnused(d)
			return false
		}
		v, most := d.values.shelves[0].Front().Value, d.rule.MaxMessages
		if v.ID >= stale && (most == 0 || d.countValues() <= most) {
			return false
		}
		t.dropValue(v)
		t.tidyValues(d)
		return true
	})
}

// A valueSearch gathers the latest values for a subscriber.
type valueSearch struct {
	table   *Table
	join    Join
	pattern names.Patterns[bool]
	shelf   *shelf
	walk    *list.Walk[*value]
	backlog Backlog

	topic *destination // the last that the pattern was tried on,
	shown bool         // and the outcome
}

// gatherValues starts on a topic's values, or with none on a pattern's. It returns nil if there are none.
func (t *Table) gatherValues(j *Join, d *destination) gathering {
	if search := t.searchValues(j, d); search != nil {
		return search
	}
	return nil
}

// searchValues is gatherValues with the concrete type.
func (t *Table) searchValues(j *Join, d *destination) *valueSearch {
	s := t.shelfFor(j, d)
	if s == nil {
		return nil
	}
	search := &valueSearch{table: t, join: *j, shelf: s, walk: s.Walk()}
	if j.Pattern {
		search.pattern.Set(j.Name, true)
	}
	return search
}

func (t *Table) shelfFor(j *Join, d *destination) *shelf {
	if !j.Pattern {
		if d == nil || d.values == nil {
			return nil
		}
		return d.values.shelves[0]
	}
	if family := names.Family([]byte(j.Name)); names.Wildcard(family) < 0 {
		return t.shelves[string(family)]
	}
	return t.shelves[everyFamily]
}

func (s *valueSearch) step() (more bool) {
	var msgs []Message
	var leases []*lease
	for steps := 0; len(msgs) < pageMessages && !s.table.overrun(steps); steps++ {
		v, ok := s.walk.Next()
		if !ok {
			break
		}
		if s.table.Work.Spend(5); !s.wants(v) {
			continue
		}
		if v.lease == nil {
			v.lease = new(lease)
		}
		v.lease.take()
		msgs, leases = append(msgs, v.Message), append(leases, v.lease)
	}
	if len(msgs) > 0 {
		s.backlog.Pages = append(s.backlog.Pages, s.table.pageOf(msgs, leases))
	}
	return s.walk.Ahead() != nil
}

func (s *valueSearch) wants(v *value) bool {
	t, j, d := s.table, &s.join, v.of
	if j.Pattern && d != s.topic {
		t.Work.Spend(15)
		s.topic, s.shown = d, false
		s.pattern.Match(d.name, func(bool) { s.shown = d.rule.FilterHeader == "" && t.mayRead(j.Viewer, d.name) })
	}
	return (s.shown || !j.Pattern) && (v.key.filter == j.Filter || d.rule.FilterHeader == "") &&
		(v.ID >= j.From || !j.Resume) && !v.expired(t.now) && t.selects(j.Selector, &v.Message)
}

func (s *valueSearch) finish() Backlog {
	for s.step() {
	}
	s.walk.Close()
	// If the shelf emptied meanwhile, later values are on a new one.
	if d := s.table.byName[s.join.Name]; s.table.shelfFor(&s.join, d) != s.shelf {
		if newer := s.table.gatherValues(&s.join, d); newer != nil {
			s.backlog.Pages = append(s.backlog.Pages, newer.finish().Pages...)
		}
	}
	return s.backlog
}
