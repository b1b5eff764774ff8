package backlog

import (
	"bytes"

	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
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
	message.Message // marked as retained
	of              *Topic
	key             valueKey
	lease           *lease // nil until it is replayed
	expiry          timers.Timer[func()]
	nodes           [3]list.Node[*value] // on its topic's shelves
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
	return message.Cost(&v.Message) + valueCost + len(v.key.filter) + len(v.key.header)
}

// retain makes accepted messages their topic's latest values. A topic does not
// refuse its publishers, so the values that changed longest ago give way.
func (t *Topic) retain(filter string, msgs []message.Message) {
	if t.settings.ValueHeader == "" {
		msgs = msgs[len(msgs)-1:]
	}
	for _, m := range msgs {
		t.store.Spend(30 + message.Effort(&m))
		key := t.valueKey(filter, &m)
		freed := t.dropKey(key)
		if bytes.Index(m.Data, []byte("\n\n")) == len(m.Data)-len("\n\n\x00") {
			continue // an empty body only removes the value
		}
		m.Data = message.WithLine(&m, "retained:true\n")
		t.stock.LimitLife(&m)
		if freed == 0 && t.valuesAreFull() {
			freed = t.evictValue()
		}
		if v := (&value{Message: m, of: t, key: key}); t.stock.Displace(stock.Size{Bytes: v.cost()}, freed, t.evictValue) {
			t.addValue(v)
		} else {
			*t.store.Totals.Discarded++
		}
	}
	t.tidyValues()
}

func (t *Topic) valueKey(filter string, m *message.Message) valueKey {
	key := valueKey{filter: filter}
	if name := t.settings.ValueHeader; name != "" {
		header, _ := m.Header(name)
		key.header = string(header)
	}
	return key
}

// evictValue discards the value that changed longest ago, if there is one, and returns what it cost.
func (t *Topic) evictValue() (freed int) {
	if t.CountValues() == 0 {
		return 0
	}
	*t.store.Totals.Discarded++
	return t.dropKey(t.stalest().key)
}

func (t *Topic) stalest() *value { return t.values.shelves[0].Front().Value }

// CountValues returns how many latest values the topic has.
func (t *Topic) CountValues() int {
	if t.values == nil {
		return 0
	}
	return len(t.values.byKey)
}

func (t *Topic) valuesAreFull() bool {
	most := t.stock.Limits.MaxMessages
	return most > 0 && t.CountValues() >= most
}

// addValue keeps a value that has been paid for, and whose key is free.
func (t *Topic) addValue(v *value) {
	st := t.store
	if t.values == nil {
		family := st.openShelf(string(names.Family([]byte(t.stock.Name))))
		t.values = &values{byKey: map[valueKey]*value{}, shelves: [...]*shelf{{}, family, st.openShelf(everyFamily)}}
		t.stock.Account.Add(valuesCost)
	}
	t.values.byKey[v.key] = v
	for i, s := range t.values.shelves {
		v.nodes[i].Value = v
		s.PushBack(&v.nodes[i])
	}
	if v.Expires != 0 {
		v.expiry.Value = func() {
			*st.Totals.Expired++
			t.dropValue(v)
			t.tidyValues()
			t.stock.Owner.ForgetIfUnused()
		}
		st.Timers.Set(&v.expiry, v.Expires)
	}
}

// everyFamily names the shelf that has all of a table's values. No family is a wildcard.
const everyFamily = "#"

func (st *Store) openShelf(name string) *shelf {
	s := st.shelves[name]
	if s == nil {
		s = &shelf{name: name}
		st.shelves[name] = s
	}
	s.topics++
	return s
}

// dropKey is dropValue for the value with this key, if there is one. It returns what that cost.
func (t *Topic) dropKey(key valueKey) (freed int) {
	if t.values == nil || t.values.byKey[key] == nil {
		return 0
	}
	v := t.values.byKey[key]
	t.dropValue(v)
	return v.cost()
}

// dropValue forgets a value. The caller must tidyValues afterwards.
func (t *Topic) dropValue(v *value) {
	t.store.Spend(15)
	t.values.byKey = shrink.Delete(t.values.byKey, v.key, &t.values.peak)
	for i, s := range t.values.shelves {
		s.Remove(&v.nodes[i])
	}
	t.store.Timers.Set(&v.expiry, 0)
	t.stock.Account.Add(-v.cost())
	if v.lease != nil {
		v.lease.drop(&t.store.replayed, cap(v.Data))
	}
}

func (t *Topic) tidyValues() {
	if t.values == nil || len(t.values.byKey) > 0 {
		return
	}
	st := t.store
	for _, s := range t.values.shelves[1:] {
		if s.topics--; s.topics == 0 {
			st.shelves = shrink.Delete(st.shelves, s.name, &st.shelfPeak)
		}
	}
	t.stock.Account.Add(-valuesCost)
	t.values = nil
}

// reviewValues drops, as a job, the values that new settings would not have kept.
func (t *Topic) reviewValues(was Settings) {
	var stale uint64 // ids below this
	if !t.settings.KeepsValues || t.settings.ValueHeader != was.ValueHeader {
		stale = t.values.shelves[0].Back().Value.ID + 1
	}
	t.stock.Pins++ // the caller is still using it
	defer func() { t.stock.Pins-- }()
	t.store.Start(func() bool {
		if t.values == nil {
			t.stock.Owner.ForgetIfUnused()
			return false
		}
		if most := t.stock.Limits.MaxMessages; t.stalest().ID >= stale && (most == 0 || t.CountValues() <= most) {
			return false
		}
		t.PurgeValues(1)
		return true
	})
}

// PurgeValues drops up to most values, of those that changed longest ago.
func (t *Topic) PurgeValues(most int) {
	for range min(most, t.CountValues()) {
		t.dropValue(t.stalest())
	}
	t.tidyValues()
}

// Values yields the latest values, in the order of their latest change.
func (t *Topic) Values(yield func(*message.Message) bool) {
	if t.values != nil {
		t.values.shelves[0].All(func(v *value) bool { return yield(&v.Message) })
	}
}

// RestoreValue adds a saved value, which has memory of its own. It is kept if pay,
// which is told whether max_messages has been reached, takes its cost.
func (t *Topic) RestoreValue(m message.Message, filter string, pay func(bytes int, full bool) error) error {
	v := &value{Message: m, of: t, key: t.valueKey(filter, &m)}
	defer t.tidyValues()
	t.dropKey(v.key) // in case last_value_header has changed
	if err := pay(v.cost(), t.valuesAreFull()); err != nil {
		return err
	}
	t.addValue(v)
	return nil
}
