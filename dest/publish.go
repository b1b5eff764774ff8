package dest

import (
	"slices"

	"xtomp/internal/work"
	"xtomp/limits"
)

// Publish offers numbered messages to a destination, in order. It returns how
// many it took, and why it refused the next. What it stores, it copies.
func (t *Table) Publish(name []byte, msgs []Message) (int, *limits.Error) {
	return t.publishTo(name, msgs, nil)
}

// PublishSome is [Table.Publish], but stops once [Table.Work] has run out. If it
// neither takes all nor refuses, the rest is to be offered in a later turn.
func (t *Table) PublishSome(name []byte, msgs []Message) (int, *limits.Error) {
	return t.publishTo(name, msgs, t.Work)
}

func (t *Table) publishTo(name []byte, msgs []Message, meter *work.Meter) (int, *limits.Error) {
	if !t.finishFeeding(meter) {
		return 0, nil
	}
	var rule *Rule
	d := t.find(name)
	if d != nil {
		rule = d.rule
	} else {
		rule = t.Rule(name)
	}
	if rule != nil && !rule.remembers() && len(msgs) > 0 && !anyScheduled(msgs) {
		if d == nil {
			return t.passThrough(name, rule, msgs, meter), nil
		}
		if rule.FilterHeader == "" {
			n := t.relay(rule, &d.only.bindings, t.matchesOf(d), msgs, meter)
			d.floor, d.accepted = msgs[n-1].ID+1, d.accepted+uint64(n)
			return n, nil
		}
	}
	if d == nil {
		var err *limits.Error
		if d, err = t.admit(string(name), rule); err != nil {
			return 0, err
		}
		t.refresh(d)
	}
	n, err := t.publish(d, msgs, d.rule.Borrowed, meter)
	t.tidy(d)
	return n, err
}

func anyScheduled(msgs []Message) bool {
	for i := range msgs {
		if msgs[i].Scheduled {
			return true
		}
	}
	return false
}

// relay is publish for a topic that keeps nothing, and so refuses nothing. It
// takes at least one message.
func (t *Table) relay(rule *Rule, own *bindings, matched []*bindings, msgs []Message, meter *work.Meter) (n int) {
	t.firstCast = len(t.Effects.Broadcasts)
	step := len(msgs)
	if own != nil && own.isSelective() || slices.ContainsFunc(matched, (*bindings).isSelective) {
		step = 1
	}
	for ; n == 0 || n < len(msgs) && !meter.Exhausted(); n += step {
		t.announce(own, matched, msgs[n:n+step])
	}
	t.noteAccepted(rule, msgs[:n])
	return n
}

// passThrough serves a topic that would be forgotten again at once, without
// creating it. Only patterns can be listening.
func (t *Table) passThrough(name []byte, rule *Rule, msgs []Message, meter *work.Meter) int {
	var matched []*bindings
	if !t.patterns.Empty() && rule.FilterHeader == "" {
		matched = t.match(string(name))
	}
	n := t.relay(rule, nil, matched, msgs, meter)
	t.forgotten = max(t.forgotten, msgs[n-1].ID+1)
	if t.Forgot != nil {
		t.Forgot(Status{Name: string(name), Rule: rule, Accepted: uint64(n)})
	}
	return n
}

// publish takes messages in runs where their headers do not matter, and
// otherwise one at a time.
func (t *Table) publish(d *destination, msgs []Message, promised bool, meter *work.Meter) (n int, err *limits.Error) {
	t.firstCast = len(t.Effects.Broadcasts)
	singly := d.rule.FilterHeader != "" || d.rule.DedupWindow > 0 || t.isSelective(d)
	for n < len(msgs) && err == nil && (n == 0 || !meter.Exhausted()) {
		var taken int
		if singly || msgs[n].Scheduled {
			taken, err = t.acceptOne(d, msgs[n:n+1], promised)
		} else {
			taken, err = t.accept(&d.only, firstRun(msgs[n:]), promised)
		}
		n += taken
	}
	return n, err
}

// isSelective reports whether a message's headers can matter to an unfiltered destination.
func (t *Table) isSelective(d *destination) bool {
	if q := d.only.queue; d.rule.Queue {
		return q != nil && q.policy != nil
	}
	return d.only.bindings.isSelective() || slices.ContainsFunc(t.matchesOf(d), (*bindings).isSelective)
}

// firstRun returns the leading messages that are not scheduled, as far as they
// can be stored in a small part of a turn.
func firstRun(msgs []Message) []Message {
	const mostBytes = 1 << 20
	bytes := 0
	for i := range msgs {
		if msgs[i].Scheduled || bytes > mostBytes {
			return msgs[:i]
		}
		bytes += len(msgs[i].Data) + messageCost
	}
	return msgs
}

// acceptOne accepts one message whose headers decide where it goes, if anywhere.
func (t *Table) acceptOne(d *destination, one []Message, promised bool) (n int, err *limits.Error) {
	t.Work.Spend(10)
	m := &one[0]
	var filter, id []byte
	if name := d.rule.FilterHeader; name != "" {
		var ok bool
		if filter, ok = m.Header(name); !ok && (!promised || d.rule.Borrowed) {
			return 0, limits.Syntax.Errorf("%q needs the header %q, its filter_header", d.name, name)
		}
	}
	if d.rule.DedupWindow > 0 && !m.Dead {
		id, _ = m.Header("dedup-id")
	}
	if len(id) > 0 {
		if d.dedup.has(id, t.now) {
			t.Counts.Repeats++
			return 1, nil
		}
		if err := t.store(d, size{bytes: dedupCost(len(id))}, promised); err != nil {
			return 0, err
		}
	}

	if m.Scheduled {
		n, err = t.postpone(d, m, promised)
	} else {
		p := t.openPartition(d, filter)
		n, err = t.accept(p, one, promised)
		t.tidyPartition(p)
	}

	switch {
	case len(id) == 0:
	case err == nil:
		t.remember(d, string(id), t.now+d.rule.DedupWindow)
	default:
		d.account.Add(-dedupCost(len(id)))
	}
	return n, err
}

func (t *Table) accept(p *partition, msgs []Message, promised bool) (n int, err *limits.Error) {
	d := p.of
	switch n = len(msgs); {
	case !d.rule.stores(p.subscribers) && !d.only.queue.isWatched():
		if p.held != nil {
			p.held.floor = msgs[n-1].ID + 1
		}
	case d.rule.Queue:
		n, err = t.enqueue(p, msgs, promised)
	default:
		n, err = t.hold(p, msgs, promised)
	}
	if n == 0 {
		return 0, err
	}
	msgs = msgs[:n]
	if !d.rule.Borrowed {
		d.accepted += uint64(n)
		t.noteAccepted(d.rule, msgs)
	}
	if !d.rule.Queue {
		t.announce(&p.bindings, t.matchesOf(d), msgs)
		t.record(p, msgs)
		if d.rule.keepsValues() {
			t.retain(p, msgs)
		}
	}
	return n, err
}

func (t *Table) noteAccepted(rule *Rule, msgs []Message) {
	t.Counts.Accepted += uint64(len(msgs))
	if rule.Audit {
		t.Effects.Audited = append(t.Effects.Audited, msgs)
	}
}
