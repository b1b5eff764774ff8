package simulation

import (
	"strconv"
	"time"

	"xtomp/frame"
)

// A schedule is what a SEND asked for, and how much of that has happened.
type schedule struct {
	sent, delay, period time.Duration
	repeat, due         int
	promised            bool // its publisher knows that it was taken
}

// addFeatures gives a SEND the headers that its destination is there to try.
func (m *message) addFeatures(f *frame.Frame) {
	w := m.from.w
	switch {
	case in(m.to, "/urgent/"):
		if m.priority = pick(w, 0, 4, 4, 9); m.priority != 4 || w.oneIn(2) {
			f.Add("priority", strconv.Itoa(m.priority))
		}
	case !w.plan.jms():
	case in(m.to, "/sole/"):
		m.group = "all" // its consumers are exclusive
	case in(m.to, "/grouped/") && !w.oneIn(4):
		m.group = pick(w, "g", "h", "i")
		f.Add("JMSXGroupID", m.group)
	case in(m.to, "/due/", "/later/") && w.oneIn(2):
		s := &schedule{sent: w.now, delay: pick(w, time.Millisecond, 2*time.Second), period: 50 * time.Millisecond, repeat: pick(w, 0, 0, 2)}
		m.schedule = s
		f.Add("AMQ_SCHEDULED_DELAY", strconv.Itoa(int(s.delay.Milliseconds())))
		f.Add("AMQ_SCHEDULED_PERIOD", strconv.Itoa(int(s.period.Milliseconds()))).Add("AMQ_SCHEDULED_REPEAT", strconv.Itoa(s.repeat))
	}
}

// comeDue checks one delivery of a scheduled message, and returns its record.
func (w *world) comeDue(m *message) *message {
	s := m.schedule
	if earliest := s.sent + s.delay + time.Duration(s.due)*s.period; m.request == nil || s.due > s.repeat || w.now < earliest {
		w.failf("%v came due for time %d, which is uncommitted, too often or before %v", m, s.due+1, earliest)
	}
	if s.due++; s.due > 1 {
		m = &message{key: m.key, to: m.to, body: m.body, colour: m.colour, note: m.note, schedule: s}
		w.copies = append(w.copies, m)
	}
	m.tooLate = w.stopping && !w.plan.restart
	return m
}

// checkSchedules runs once every delay has passed.
func (w *world) checkSchedules() {
	for _, m := range w.messages {
		if s := m.schedule; s != nil && (s.promised || s.due > 0) && s.due <= s.repeat && !w.plan.cramped() {
			w.failf("%v came due %d times of %d", m, s.due, s.repeat+1)
		}
	}
}
