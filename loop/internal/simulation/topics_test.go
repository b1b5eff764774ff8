package simulation

import (
	"maps"
	"slices"
	"strings"
)

// wants reports whether a message is for this subscription.
func (s *subscription) wants(m *message) bool {
	if s.feed != nil || m.feed != nil {
		return s.feed == m.feed
	}
	return s.browse == nil && s.selects(m)
}

func (s *subscription) selects(m *message) bool {
	return (s.colour == "" || s.colour == m.colour) && matches(s.name, m.to) && (!s.noLocal || m.from != s.c)
}

func matches(pattern, name string) bool {
	start := len(directory(pattern))
	return directory(pattern) == directory(name) && matchSegments(strings.Split(pattern[start:], "."), strings.Split(name[start:], "."))
}

func matchSegments(want, have []string) bool {
	switch {
	case len(want) == 0:
		return len(have) == 0
	case want[0] == "#":
		return matchSegments(want[1:], have) || len(have) > 0 && matchSegments(want, have[1:])
	case len(have) == 0:
		return false
	}
	return want[0] == ">" || (want[0] == "*" || want[0] == have[0]) && matchSegments(want[1:], have[1:])
}

// count returns how many of the messages it wants were accepted after a moment.
func (s *subscription) count(messages []*message, after int) (n int) {
	for _, m := range messages {
		if m.at > after && s.wants(m) {
			n++
		}
	}
	return n
}

// owed returns how many of the messages it must get, or be told that it dropped.
func (s *subscription) owed(messages []*message) int {
	if s.inForce == 0 {
		return 0
	}
	return s.count(messages, s.inForce)
}

// A lineage is one publisher's messages to one family. They keep their order
// across a client's subscriptions, where another publisher's may pass them.
type lineage struct {
	from   *client
	family string
}

// gotFromTopic checks that a subscription sees an unbroken stretch of each
// family's one order, starting no later than it was promised.
func (s *subscription) gotFromTopic(m *message, dropped int, gap bool) {
	c, name := s.c, family(m.to)
	past := c.w.families[name]
	next, begun := s.next[name]
	if m.index < next {
		c.failf("got %v on %q twice or out of order", m, s.id)
		return
	}
	s.next[name] = m.index + 1
	skipped := past[next:m.index]
	least, most := s.owed(skipped), s.count(skipped, s.asked)
	if begun {
		least, most = s.count(skipped, 0), s.count(skipped, 0)
	}
	switch {
	case dropped < least || dropped > most || dropped > 0 && !has(m.to, "drop"):
		c.failf("got %v on %q with dropped:%d, having missed %d to %d", m, s.id, dropped, least, most)
	case gap && !isShared(m.to) && (begun || s.since < 0):
		c.failf("got %v on %q with a gap that it cannot have", m, s.id)
	case s.since >= 0 || s.last > 0:
		if !begun {
			s.checkResume(m, gap)
		}
	case has(m.to, "min_delivery"):
		if len(m.deliveries) >= holdFor && m.deliveries[holdFor-1].at < s.asked {
			c.failf("got %v on %q, which was held too long", m, s.id)
		}
	case m.at < s.asked:
		c.failf("got %v on %q, which is older than the subscription", m, s.id)
	case m.schedule != nil: // it has left its publisher's order
	default:
		line := lineage{m.from, name}
		if newest := c.newest[line]; newest == nil || newest.index < m.index {
			c.newest[line] = m
		} else if newest.to != m.to {
			c.failf("got %v after %v, of the same publisher and family", m, newest)
		}
	}
}

// checkResume checks the first message after since or last.
func (s *subscription) checkResume(m *message, gap bool) {
	c, log := s.c, s.c.w.log(m.to)
	i := slices.Index(log, m)
	missed := slices.DeleteFunc(slices.Clone(log[:i]), func(other *message) bool { return other.id <= s.since || !s.wants(other) })
	// With memory to spare, a message is evicted only by enough newer ones.
	kept := func(old *message) bool { return !c.w.plan.tight && len(log)-slices.Index(log, old) <= historyLength }
	switch replayed := s.count(log[i:], 0) - s.count(log[i:], s.asked); {
	case m.id <= s.since || s.last > 0 && replayed > s.last:
		c.failf("got %v on %q, which is more than it asked for", m, s.id)
	case s.since >= 0 && len(missed) > 0 && !gap:
		c.failf("resumed %q at %v with no gap, and missed %v", s.id, m, missed[0])
	case len(missed) > 0 && kept(missed[len(missed)-1]) && (s.last == 0 || s.count(log[i:], 0) < s.last):
		c.failf("resumed %q at %v, though older ones were kept", s.id, m)
	case gap && kept(c.w.byID[s.since]):
		c.failf("resumed %q at %v with a gap, though nothing was evicted", s.id, m)
	}
}

// checkCaughtUp checks that a topic's subscriber has all that it is owed.
func (s *subscription) checkCaughtUp() {
	s.checkEndsOnNewest()
	if isQueue(s.name) || has(s.name, "drop") || s.conflated() {
		return
	}
	families := s.c.w.families
	for _, name := range slices.Sorted(maps.Keys(families)) {
		next, begun := s.next[name]
		for i, m := range families[name][next:] {
			if s.wants(m) && !m.tooLate && (begun || s.owed(families[name][next+i:][:1]) > 0) {
				s.c.failf("never got %v on %q", m, s.id)
			}
		}
	}
}

// checkHeld checks a held topic's message once enough subscribers have come for it.
// One who left may have had it in its output.
func (w *world) checkHeld(m *message) {
	had := len(m.deliveries)
	for _, s := range w.subs {
		if !s.alive() && s.wants(m) && s.next[family(m.to)] <= m.index {
			had++
		}
	}
	if had < holdFor {
		w.failf("%v was let go after %d deliveries", m, had)
	}
}
