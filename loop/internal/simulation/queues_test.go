package simulation

import (
	"slices"

	"xtomp/frame"
)

// answerable returns how many unanswered deliveries the client has read.
func (s *subscription) answerable() (n int) {
	for !s.leaving && n < len(s.unanswered) && s.unanswered[n].end <= s.c.socket.read {
		n++
	}
	return n
}

func (s *subscription) gotFromQueue(d *delivery) {
	c, m := s.c, d.m
	if d.dropped > 0 && (m.feed == nil || !c.w.mayDiscard(m)) {
		c.failf("got %v with dropped:%d, from a queue that drops nothing", m, d.dropped)
	}
	if slices.ContainsFunc(m.deliveries, func(other *delivery) bool { return other.count == d.count }) {
		c.failf("got %v again, with nothing to mark it as a new delivery", m)
	}
	if d.count > 3 && has(m.to, "max_deliveries 3") && !d.followsStop() {
		c.failf("got %v more often than max_deliveries", m)
	}
	s.checkGroup(m)
	s.noteOrder(d)
	s.got = append(s.got, d)
	if s.mode == "auto" {
		return
	}
	if s.unanswered = append(s.unanswered, d); len(s.unanswered) > s.prefetch {
		c.failf("holds more on %q than its prefetch of %d", s.id, s.prefetch)
	}
}

// followsStop reports whether this is the one delivery more that a message gets
// if the broker stopped while a consumer had it for what would have been the last time.
func (d *delivery) followsStop() bool {
	since := d.m.at // if the delivery before was only partly written
	if last := d.previous(); last != nil {
		since = last.at
	}
	started := d.sub.c.w.started
	return d.count == 4 && since < started && started < d.at
}

// bury checks a dead letter, and returns its record.
func (w *world) bury(m *message, f *frame.Frame) *message {
	reason := header(f, "dead-reason")
	rejected := slices.ContainsFunc(m.deliveries, func(d *delivery) bool { return d.answer != nil && d.answer.rejects })
	if m.letter != nil || !has(m.to, "dead_letter") || header(f, "original-destination") != m.to || reason == "rejected" && !rejected {
		w.failf("%v wrongly became a dead letter, as %s", m, reason)
	}
	m.letter = &message{key: m.key, to: deadLetters, body: m.body, colour: m.colour, note: m.note}
	w.copies = append(w.copies, m.letter)
	return m.letter
}

// decisive returns the request that makes a delivery's ACK or NACK take effect, if any.
func (d *delivery) decisive() *request {
	if d.answer != nil && d.answer.tx != nil {
		return d.answer.tx.commit
	}
	return d.answer
}

// mayHaveEnded reports whether the broker had the right to take the delivery
// for the message's last. An ACK behind a refused frame gives no such right.
func (d *delivery) mayHaveEnded() bool {
	if d.sub.mode == "auto" {
		return true
	}
	c, r := d.sub.c, d.decisive()
	discards := r != nil && (d.answer.command == frame.Ack || d.answer.rejects && !has(d.m.to, "dead_letter"))
	return discards && r.seq < c.firstBlunder() &&
		!slices.ContainsFunc(c.sent, func(m *message) bool { return m.request.seq <= r.seq && m.missing() })
}

// mustHaveEnded reports whether the message had no right to go on after the delivery.
func (d *delivery) mustHaveEnded() bool {
	s, r := d.sub, d.decisive()
	switch {
	case s.mode == "auto": // an error takes back a message that is partly written
		return s.c.orderly() || s.c.alive()
	case r == nil:
		return s.alive()
	}
	return r.confirmed && d.answer.command == frame.Ack
}

// gone reports whether a message has left its queue in a proper way.
func (m *message) gone() bool {
	return m.letter != nil || m.doneElsewhere || slices.ContainsFunc(m.deliveries, (*delivery).mayHaveEnded)
}

// queued returns the messages that queues have accepted.
func (w *world) queued() []*message {
	return slices.DeleteFunc(slices.Concat(w.messages, w.copies), func(m *message) bool { return !m.accepted() || !m.queued() })
}

// mayDiscard reports whether a message may be lost for want of room: for its dead
// letter, or in a subscription queue.
func (w *world) mayDiscard(m *message) bool {
	if m.feed != nil {
		return w.plan.tight || has(m.to, "max_messages")
	}
	return has(m.to, "dead_letter") && w.plan.cramped()
}

// checkServed checks, when all is quiet, that no message waits beside a consumer.
func (w *world) checkServed() {
	for _, m := range w.queued() {
		if !m.gone() && !m.optional && !w.mayDiscard(m) && slices.ContainsFunc(w.subs, func(s *subscription) bool { return s.alive() && s.wants(m) }) {
			w.failf("%v is lost or stuck, though it has a consumer", m)
		}
	}
}

// checkRepeats checks that no message went on after it was acknowledged, or while it was held.
func (w *world) checkRepeats() {
	for _, m := range w.queued() {
		for _, d := range m.deliveries {
			later := slices.ContainsFunc(m.deliveries, func(other *delivery) bool { return other.count > d.count })
			if (later || m.letter != nil || m.doneElsewhere) && !m.lapsed && d.mustHaveEnded() {
				d.sub.c.failf("was done with %v on %q, or still held it, yet it went on", m, d.sub.id)
			}
		}
	}
}

// An overtaking is a message that came after one that it should have been before.
type overtaking struct {
	m, by    *message
	from, to *subscription // from is nil for a fresh message
}

// previous returns the delivery before a redelivery, if a client got that.
func (d *delivery) previous() *delivery {
	if i := slices.IndexFunc(d.m.deliveries, func(other *delivery) bool { return other.count == d.count-1 }); i >= 0 {
		return d.m.deliveries[i]
	}
	return nil
}

// noteOrder expects fresh messages by priority and then in the order of their
// ids, and those that a consumer left behind in the order that it got them.
func (s *subscription) noteOrder(d *delivery) {
	m, before := d.m, d.previous()
	var from *subscription
	passedBy := func(other *delivery) bool {
		higher := m.priority - other.m.priority
		return other.count == 1 && (higher >= 0 && m.at < other.m.at || higher > 0 && m.at < s.asked)
	}
	if d.count > 1 {
		// The cluster decides where it goes, and a NACK may put it anywhere.
		if isShared(m.to) || before == nil || before.answer != nil {
			return
		}
		from = before.sub
		passedBy = func(other *delivery) bool {
			its := other.previous()
			return its != nil && its.sub == from && its.answer == nil && before.at < its.at && m.priority >= other.m.priority
		}
	}
	for _, other := range s.got {
		if family(other.m.to) == family(m.to) && passedBy(other) {
			s.c.w.overtakings = append(s.c.w.overtakings, overtaking{m, other.m, from, s})
		}
	}
}

// A handover is a message that went to one consumer while its group seemed to be with another.
type handover struct {
	m        *message
	from, to *subscription
}

// checkGroup notes if two consumers who both seem to be there share a group. The
// broker may have ended one whose ERROR is still on its way, so checkQueueOrder judges it.
func (s *subscription) checkGroup(m *message) {
	if m.group == "" || !s.alive() || s.c.socket.closing() { // it may yet finish a frame that was begun
		return
	}
	for _, other := range s.c.w.subs {
		if other != s && other.name == s.name && other.alive() && !other.c.socket.closing() &&
			slices.ContainsFunc(other.got, func(d *delivery) bool { return d.m.group == m.group }) {
			s.c.w.handovers = append(s.c.w.handovers, handover{m, other, s})
		}
	}
}

// checkQueueOrder checks that a message was overtaken only where a third
// consumer could have given one of the two back unwritten.
func (w *world) checkQueueOrder() {
	for _, h := range w.handovers {
		if h.from.alive() {
			h.to.c.failf("got %v, whose group is with %v", h.m, h.from.c)
		}
	}
	for _, o := range w.overtakings {
		third := func(s *subscription) bool {
			return s != o.from && s != o.to && !s.alive() && (s.wants(o.m) || s.wants(o.by))
		}
		if !slices.ContainsFunc(w.subs, third) {
			o.to.c.failf("got %v on %q after %v", o.m, o.to.id, o.by)
		}
	}
}

// checkNothingLost runs once the queues are empty.
func (w *world) checkNothingLost() {
	discarded := w.discarded
	for _, h := range w.hosts {
		discarded += h.d.Counts().Discarded
	}
	for _, m := range w.queued() {
		// A shared queue stays full if max_destinations keeps its last consumer out.
		if m.gone() || m.optional || m.feed != nil && !m.feed.lasting || isShared(m.to) && w.plan.maxDestinations < 100 {
			continue
		}
		if !w.mayDiscard(m) || discarded == 0 {
			w.failf("%v is lost", m)
		}
		discarded--
	}
}
