package dest

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/dest/internal/turn"
	"xtomp/frame"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A Schedule delays a message, and may repeat it. Each delivery is a new
// message, with the lifetime that the original had when it was published.
type Schedule struct {
	// Delay comes before the first delivery, and Period before each of Repeat more.
	// A Period is at least a millisecond.
	Delay, Period time.Duration
	Repeat        int
}

const scheduleHeader = "xtomp-schedule"

// Header returns the header of a message that is marked [Message.Scheduled]. It
// must come before the publisher's own. The table takes it out again.
func (s Schedule) Header() frame.Header {
	return frame.Header{Name: []byte(scheduleHeader), Value: fmt.Appendf(nil, "%d,%d,%d", int64(s.Delay), int64(s.Period), s.Repeat)}
}

func scheduleOf(d *destination, m *Message) (Schedule, *limits.Error) {
	if d.rule.Hold > 0 || d.rule.Borrowed {
		return Schedule{}, limits.Syntax.Errorf("%q is held or shared, so it takes no scheduled messages", d.Name)
	}
	text, _ := m.Header(scheduleHeader)
	var numbers [3]int64
	for i := range numbers {
		var field []byte
		var ok bool
		field, text, _ = bytes.Cut(text, []byte(","))
		if numbers[i], ok = frame.Number(field); !ok {
			return Schedule{}, limits.Syntax.Errorf("a schedule's delay, period and repeat cannot be negative")
		}
	}
	return Schedule{time.Duration(numbers[0]), time.Duration(numbers[1]), int(numbers[2])}, nil
}

// A scheduled message waits for its time. Its ID only orders it among those that
// are due together, its Data is unnumbered, and its Expires counts from each delivery.
type scheduled struct {
	Message
	of       *destination
	period   time.Duration
	repeat   int
	repeated bool // it has been delivered before
	timer    timers.Timer[*scheduled]
	node     list.Node[*scheduled]
}

// postpone accepts a scheduled message. It takes room as a stored one would, so
// that its last delivery cannot be refused.
func (t *Table) postpone(d *destination, m *Message, promised bool) (int, *limits.Error) {
	plan, err := scheduleOf(d, m)
	if err != nil {
		return 0, err
	}
	t.depot.Spend(100 + message.Effort(m.inner()))
	f := without(message.Decode(m.inner()), scheduleHeader)
	if d.rule.DedupWindow > 0 {
		without(f, "dedup-id") // or the topic would take each delivery for a repeat
	}
	to, _ := f.Get("destination")
	s := &scheduled{Message: *m, of: d, period: plan.Period, repeat: plan.Repeat}
	s.Data, s.Scheduled = bytes.Clone(Encode(to, f).Data), false
	if s.Expires > 0 {
		s.Expires = max(s.Expires-t.depot.Now, 1)
	}
	if err := d.Store(stock.Size{Messages: 1, Bytes: message.Cost(s.inner())}, promised); err != nil {
		return 0, err
	}
	t.addScheduled(s, t.depot.After(plan.Delay))
	return 1, nil
}

// addScheduled keeps a message that has been paid for. One that fell due during a
// stop has a time before the clock began, so that such messages keep their order.
func (t *Table) addScheduled(s *scheduled, due time.Duration) {
	s.timer.Value, s.node.Value = s, s
	s.of.schedule.PushBack(&s.node)
	s.of.Scheduled++
	t.Counts.Scheduled++
	t.schedules.Set(&s.timer, cmp.Or(due, 1))
}

func (t *Table) dropScheduled(s *scheduled) {
	t.depot.Spend(30)
	t.schedules.Set(&s.timer, 0)
	s.node.Unlink()
	s.of.Scheduled--
	t.Counts.Scheduled--
	s.of.Account.Add(-message.Cost(s.inner()))
}

// schedulesWait reports whether none may be delivered now, whatever the time.
func (t *Table) schedulesWait() bool { return t.queues.Stopped || len(t.Effects.Due) > 0 }

// deliverScheduled delivers some of the messages whose time has come.
func (t *Table) deliverScheduled() {
	if t.schedulesWait() {
		return
	}
	for steps := 0; steps < turn.MostSteps && !t.depot.Overrun(steps); steps++ {
		s, ok := t.schedules.Pop(t.depot.Now)
		if !ok {
			return
		}
		t.depot.Spend(150 + message.Effort(s.inner()))
		d, m := s.of, s.Message
		if m.Expires > 0 {
			m.Expires = t.depot.After(m.Expires)
		}
		// The last delivery takes over the schedule's room, and those before it have none.
		// The first may pass the destination's limits, but not the broker's.
		promised := s.repeat == 0 || !s.repeated && int64(message.Cost(m.inner())) <= t.depot.Unused()
		if s.repeat > 0 {
			m.Data = bytes.Clone(m.Data)
			s.repeat, s.repeated = s.repeat-1, true
			t.schedules.Set(&s.timer, t.depot.After(max(s.period, time.Millisecond)))
		} else {
			t.dropScheduled(s)
		}
		t.deliverDue(d, m, promised)
		t.tidy(d)
	}
}

func (t *Table) deliverDue(d *destination, m Message, promised bool) {
	if !d.rule.Queue {
		t.Effects.Due = append(t.Effects.Due, Posting{d.Name, m})
		return
	}
	if d.Gone {
		t.Counts.Discarded++
		return
	}
	t.refresh(d)
	p, sender := t.partitionOf(d, &m), t.Sender
	t.Sender = 0
	if _, err := t.accept(p, []Message{t.numbered(m)}, promised); err != nil {
		t.Counts.Discarded++
	}
	t.Sender = sender
	t.tidyPartition(p)
}
