package dest

import (
	"slices"
	"time"

	"xtomp/dest/internal/backlog"
	"xtomp/dest/internal/dedup"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/internal/work"
	"xtomp/limits"
)

// Publish offers numbered messages to a destination, in order. It returns how
// many it took, and why it refused the next. What it stores, it copies.
func (t *Table) Publish(name []byte, msgs []Message) (int, *limits.Error) {
	return t.publishTo(name, msgs, nil)
}

// PublishSome is [Table.Publish], but stops once the meter has run out. If it
// neither takes all nor refuses, the rest is to be offered in a later turn.
func (t *Table) PublishSome(name []byte, msgs []Message) (int, *limits.Error) {
	return t.publishTo(name, msgs, t.depot.Meter)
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
			d.kept.Floor, d.accepted = msgs[n-1].ID+1, d.accepted+uint64(n)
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
		matched = t.patterns.Match(string(name))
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
	if d.rule.Queue {
		return d.only.queue.HasPolicy()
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
		bytes += len(msgs[i].Data) + message.Overhead
	}
	return msgs
}

// acceptOne accepts one message whose headers decide where it goes, if anywhere.
func (t *Table) acceptOne(d *destination, one []Message, promised bool) (n int, err *limits.Error) {
	t.depot.Spend(10)
	m := &one[0]
	var filter, id []byte
	if name := d.rule.FilterHeader; name != "" {
		var ok bool
		if filter, ok = m.Header(name); !ok && (!promised || d.rule.Borrowed) {
			return 0, limits.Syntax.Errorf("%q needs the header %q, its filter_header", d.Name, name)
		}
	}
	if d.rule.DedupWindow > 0 && !m.Dead {
		id, _ = m.Header("dedup-id")
	}
	if len(id) > 0 {
		if d.dedup.Has(id) {
			t.Counts.Repeats++
			return 1, nil
		}
		if err := d.Store(stock.Size{Bytes: dedup.Cost(len(id))}, promised); err != nil {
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
		d.remember(string(id), t.depot.Now+d.rule.DedupWindow)
	default:
		d.Account.Add(-dedup.Cost(len(id)))
	}
	return n, err
}

func (t *Table) accept(p *partition, msgs []Message, promised bool) (n int, err *limits.Error) {
	d := p.of
	switch n = len(msgs); {
	case !d.rule.stores(p.subscribers) && !d.only.queue.IsWatched():
		if p.held != nil {
			p.held.Floor = msgs[n-1].ID + 1
		}
	case d.rule.Queue:
		n, err = p.openQueue().Enqueue(inward(msgs), t.Sender, promised)
	default:
		n, err = p.hold(msgs, promised)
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
		d.kept.Add(p.filter, inward(msgs))
	}
	return n, err
}

func (p *partition) hold(msgs []Message, promised bool) (int, *limits.Error) {
	copies, err := p.of.Keep(inward(msgs), promised)
	for _, m := range copies {
		p.openHeld().Add(m, backlog.Stay{Owed: p.of.rule.Hold - p.subscribers})
	}
	clear(copies)
	return len(copies), err
}

// remember notes a dedup-id that has been paid for.
func (d *destination) remember(id string, until time.Duration) {
	if d.dedup == nil {
		d.dedup = dedup.New(&d.Stock)
	}
	d.dedup.Add(id, until)
}

func (t *Table) noteAccepted(rule *Rule, msgs []Message) {
	t.Counts.Accepted += uint64(len(msgs))
	if rule.Audit {
		t.Effects.Audited = append(t.Effects.Audited, msgs)
	}
}
