package simulation

import (
	"maps"
	"slices"
)

// valueKey names the latest value that a message replaces.
func (m *message) valueKey() string {
	if has(m.to, "last_value_header") {
		return m.to + " " + m.colour
	}
	return m.to
}

// successor returns the next message with the same value key, if there is one.
func (w *world) successor(m *message) *message {
	later := w.families[family(m.to)][m.index+1:]
	if i := slices.IndexFunc(later, func(other *message) bool { return other.valueKey() == m.valueKey() }); i >= 0 {
		return later[i]
	}
	return nil
}

// predecessor returns the message before with the same value key, if there is one.
func (w *world) predecessor(m *message) *message {
	for _, other := range slices.Backward(w.families[family(m.to)][:m.index]) {
		if other.valueKey() == m.valueKey() {
			return other
		}
	}
	return nil
}

// isKept reports whether a message is a latest value until its successor comes.
// A stop saves nothing of a shared topic.
func (w *world) isKept(m *message) bool {
	return m != nil && has(m.to, "last_value") && len(m.body) > 0 && (!isShared(m.to) || m.at > w.started)
}

// conflated reports whether the subscription has had cause to skip messages.
func (s *subscription) conflated() bool {
	return has(s.name, "conflate") && (s.c.socket.wasFull || has(s.name, "batch_interval"))
}

// gotValue checks that a value never goes backwards, that the retained ones come
// first and are fresh, and that live ones follow them with no gap.
func (s *subscription) gotValue(d *delivery) {
	c, m := s.c, d.m
	if !has(m.to, "last_value") && !has(m.to, "conflate") && !d.retained {
		return
	}
	before, next := s.newest[m.valueKey()], c.w.successor(m)
	s.newest[m.valueKey()] = d
	_, live := s.next[family(m.to)]
	switch {
	case before != nil && before.m.index >= m.index:
		c.failf("got %v on %q after %v", m, s.id, before.m)
	case d.retained && (!has(m.to, "last_value") || len(m.body) == 0 || live || next != nil && next.at < s.asked):
		c.failf("got %v on %q as retained, which is no value, late or stale", m, s.id)
	case !d.retained && before != nil && !s.conflated() && !c.w.plan.tight && c.w.successor(before.m) != m:
		c.failf("got %v on %q, with a gap since %v", m, s.id, before.m)
	case !d.retained && before == nil && !s.conflated() && !c.w.plan.tight && c.w.isKept(c.w.predecessor(m)):
		c.failf("got %v on %q, but not the value before it", m, s.id)
	}
}

// checkEndsOnNewest checks that a subscriber has the newest of each value.
func (s *subscription) checkEndsOnNewest() {
	w := s.c.w
	if !has(s.name, "last_value") && !has(s.name, "conflate") || s.inForce == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(w.families)) {
		for _, m := range w.families[name] {
			if !s.wants(m) || w.successor(m) != nil {
				continue
			}
			got := s.newest[m.valueKey()]
			owed := m.at > s.inForce || !w.plan.tight && (w.isKept(m) || got != nil)
			if owed && (got == nil || got.m != m) {
				s.c.failf("did not end on %v on %q", m, s.id)
			}
		}
	}
}
