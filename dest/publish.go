package dest

import (
	"bytes"
	"math"
	"time"

	"xtomp/internal/timers"
	"xtomp/limits"
)

// Publish offers numbered messages to a destination, in order. It returns how
// many it took, and why it refused the next. What it stores, it copies.
func (t *Table) Publish(name []byte, msgs []Message) (int, *limits.Error) {
	d := t.byName[string(name)]
	if d == nil {
		if rule := t.Rule(name); rule != nil && !rule.remembers() && len(msgs) > 0 {
			t.passThrough(name, rule, msgs)
			return len(msgs), nil
		}
		var err *limits.Error
		if d, err = t.open(name); err != nil {
			return 0, err
		}
	}
	n, err := t.publish(d, msgs, false)
	t.tidy(d)
	return n, err
}

// passThrough serves a topic that would be forgotten again at once, without
// creating it. Only patterns can be listening.
func (t *Table) passThrough(name []byte, rule *Rule, msgs []Message) {
	t.forgotten = msgs[len(msgs)-1].ID + 1
	t.noteAccepted(rule, msgs)
	if !t.patterns.Empty() && rule.FilterHeader == "" {
		t.broadcast(t.match(string(name)), msgs)
	}
	if t.Forgot != nil {
		t.Forgot(Status{Name: string(name), Rule: rule, Accepted: uint64(len(msgs))})
	}
}

func (t *Table) publish(d *destination, msgs []Message, promised bool) (int, *limits.Error) {
	if d.rule.FilterHeader == "" && d.rule.DedupWindow == 0 {
		return t.accept(&d.only, msgs, promised)
	}
	for i := range msgs {
		if err := t.acceptOne(d, msgs[i:i+1], promised); err != nil {
			return i, err
		}
	}
	return len(msgs), nil
}

// acceptOne accepts one message whose headers decide where it goes, if anywhere.
func (t *Table) acceptOne(d *destination, one []Message, promised bool) *limits.Error {
	var filter, id []byte
	if name := d.rule.FilterHeader; name != "" {
		var ok bool
		if filter, ok = one[0].header(name); !ok && !promised {
			return limits.Syntax.Errorf("%q needs the header %q, its filter_header", d.name, name)
		}
	}
	if d.rule.DedupWindow > 0 && !one[0].Dead {
		id, _ = one[0].header("dedup-id")
	}
	if len(id) > 0 {
		if d.dedup.has(id, t.now) {
			t.Counts.Repeats++
			return nil
		}
		if err := t.store(dedupCost(len(id)), promised); err != nil {
			return err
		}
	}

	l := t.openLane(d, filter)
	_, err := t.accept(l, one, promised)
	t.tidyLane(l)

	switch {
	case len(id) == 0:
	case err == nil:
		t.remember(d, string(id))
	default:
		t.Memory.Add(limits.Stored, -dedupCost(len(id)))
	}
	return err
}

func (t *Table) accept(l *lane, msgs []Message, promised bool) (n int, err *limits.Error) {
	d := l.of
	if n = len(msgs); n == 0 {
		return 0, nil
	}
	switch {
	case !d.rule.stores(l.subscribers):
		if l.held != nil {
			l.held.floor = msgs[n-1].ID + 1
		}
	case d.rule.Queue:
		n, err = t.enqueue(l, msgs, promised)
	default:
		n, err = t.hold(l, msgs, promised)
	}
	if n == 0 {
		return 0, err
	}
	if !d.rule.Borrowed {
		d.accepted += uint64(n)
		t.noteAccepted(d.rule, msgs[:n])
	}
	if !d.rule.Queue {
		t.announce(l, msgs[:n])
	}
	return n, err
}

func (t *Table) noteAccepted(rule *Rule, msgs []Message) {
	t.Counts.Accepted += uint64(len(msgs))
	if rule.Audit {
		t.Effects.Audited = append(t.Effects.Audited, msgs)
	}
}

// keep copies as many messages as d and the budget have room for, and says why
// not the next. The copies count toward d's depth and have been paid for at their
// cost; they let the batch be freed. The caller must clear the slice, which is reused.
func (t *Table) keep(d *destination, msgs []Message, promised bool) (copies []Message, err *limits.Error) {
	if room := d.room(); !promised && room < len(msgs) {
		msgs, err = msgs[:room], d.full()
	}
	copies = append(t.copies[:0], msgs...)
	cost := 0
	for i := range copies {
		t.own(d, &copies[i])
		cost += copies[i].cost()
	}
	// The budget is shared by all loops, so it is asked once, unless it is nearly full.
	if t.store(cost, promised) != nil {
		for i := range copies {
			if refusal := t.store(copies[i].cost(), false); refusal != nil {
				clear(copies[i:])
				copies, err = copies[:i], refusal
				break
			}
		}
	}
	if cap(copies) <= 4096 {
		t.copies = copies
	}
	t.addDepth(d, len(copies))
	return copies, err
}

// own gives a message memory of its own, and d's expiry.
func (t *Table) own(d *destination, m *Message) {
	m.Data = bytes.Clone(m.Data)
	if m.Expires == Fleeting {
		m.Expires = t.now + time.Millisecond
	}
	if d.rule.Expiry > 0 {
		m.Expires = timers.Earliest(m.Expires, t.now+d.rule.Expiry)
	}
}

// cost is the memory of a stored message, with its place in a list and a map.
func (m *Message) cost() int { return cap(m.Data) + 160 }

// room returns how many more messages max_messages allows.
func (d *destination) room() int {
	if d.rule.MaxMessages <= 0 {
		return math.MaxInt
	}
	return max(0, d.rule.MaxMessages-d.depth-d.reserved)
}

func (d *destination) full() *limits.Error {
	return limits.QueueFull.Errorf("%q has no room under the %d of max_messages", d.name, d.rule.MaxMessages)
}

func (t *Table) store(bytes int, promised bool) *limits.Error {
	if promised {
		t.Memory.Add(limits.Stored, bytes)
	} else if !t.Memory.Store(bytes) {
		return limits.QueueFull.Errorf("stored data fills its share of the %d bytes of max_memory", t.Memory.Limit())
	}
	return nil
}
