package dest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"xtomp/dest/internal/backlog"
	"xtomp/dest/internal/dedup"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/queue"
	"xtomp/dest/internal/stock"
	"xtomp/internal/names"
	"xtomp/internal/selector"
	"xtomp/limits"
)

// Restore adds one record of [Table.Save] to a table that has no subscribers yet.
// Records must come in the order that they were saved, and may be from several
// tables. It fails if the record is malformed, or has a message for which the
// rules and limits now in force have no place or no room. No other table may use
// the budget meanwhile.
func (t *Table) Restore(a Archive, record []byte) error {
	var s saved
	if err := s.read(record); err != nil {
		return err
	}
	t.start()
	// The order of the records must not decide whether they fit, so the budget's
	// shares are set aside and only the total is judged. A running broker stores
	// seven eighths of it at most, and a restored copy can cost a little more.
	limit := t.Memory.Limit()
	t.Memory.SetLimit(math.MaxInt64)
	err := t.restore(a, &s)
	if t.Memory.SetLimit(limit); err == nil && t.Memory.Used() > limit/16*15 {
		return fmt.Errorf("%q has no room: %s", s.name, t.depot.NoMemory().Cause)
	}
	return err
}

func (t *Table) restore(a Archive, s *saved) error {
	switch s.kind {
	case floorRecord:
		t.restoreFloor(s)
		return nil
	case declarationRecord, feedRecord:
		return t.restoreDeclared(a, s)
	case dedupRecord:
		return t.restoreDedup(a, s)
	default:
	}
	d, err := t.open(s.name)
	if err != nil {
		return errors.New(err.Cause)
	}
	defer t.tidy(d)
	if !bytes.Equal(s.home, s.name) && (d.declared == nil || len(d.declared.feeds) == 0) {
		return fmt.Errorf("%q has saved messages from %q, which is no longer configured", d.Name, s.home)
	}
	if err := d.hasPlaceFor(s); err != nil {
		return err
	}
	s.Data = bytes.Clone(s.Data)
	if s.mortal {
		s.Expires = t.resume(a, s.Expires)
	} else if s.kind != scheduledRecord {
		s.Expires = 0
	}
	return t.restoreMessage(a, d, s)
}

// Forget says that any topic may have had messages with ids below this one, which
// the table does not have. It is for a table that starts empty when others are restored.
func (t *Table) Forget(below uint64) {
	t.forgotten = max(t.forgotten, below)
	for d := range t.all.All {
		d.kept.Floor = max(d.kept.Floor, below)
	}
}

// resume returns when a deadline falls that had so long left at the save.
func (t *Table) resume(a Archive, left time.Duration) time.Duration {
	return max(1, t.depot.After(max(0, left)-max(0, a.Stopped)))
}

func (d *destination) hasPlaceFor(s *saved) error {
	r := d.rule
	var lacks string
	switch {
	case r.Borrowed:
		return fmt.Errorf("%q has saved messages, and is now shared", d.Name)
	case s.kind == queuedRecord && !r.Queue:
		lacks = "queued messages, and is no longer a queue"
	case s.kind == heldRecord && (r.Queue || r.Hold == 0):
		lacks = "held messages, and is no longer a held topic"
	case s.kind == historyRecord && (r.Queue || r.History == 0):
		lacks = "history, and no longer keeps any"
	case s.kind == valueRecord && (r.Queue || !r.keepsValues()):
		lacks = "latest values, and no longer keeps any"
	case s.kind == scheduledRecord && r.Hold > 0:
		lacks = "scheduled messages, and is now a held topic"
	}
	if name := r.FilterHeader; name != "" {
		if _, ok := s.Header(name); !ok {
			lacks = fmt.Sprintf("messages without the header %q, which is now its filter_header", name)
		}
	}
	if lacks != "" {
		return fmt.Errorf("%q has saved %s", d.Name, lacks)
	}
	return nil
}

// lowered reports whether a destination's limits are tighter than when a message was saved.
func (s *saved) lowered(r *Rule) bool {
	tighter := func(now, then int) bool { return now > 0 && (then == 0 || now < then) }
	return tighter(r.MaxMessages, s.limits.Messages) || tighter(r.MaxBytes, s.limits.Bytes)
}

// storeSaved pays for a message. A running destination can be over its limits, as
// it is after a reload has lowered them, so only those that have since been lowered
// refuse it. Otherwise a broker could not start with the settings that it stopped with.
func (d *destination) storeSaved(s *saved, more stock.Size) error {
	if err := d.Fits(more); err != nil && s.lowered(d.rule) {
		return errors.New(err.Cause)
	}
	d.Account.Add(more.Bytes)
	return nil
}

var errOutOfOrder = errors.New("a topic's saved messages are out of order")

func (t *Table) restoreMessage(a Archive, d *destination, s *saved) error {
	m, filter := message.Message(s.Message), string(d.filterOf(&s.Message))
	switch s.kind {
	case historyRecord:
		if !d.kept.RestoreHistory(m, filter, s.floor) {
			return errOutOfOrder
		}
		return nil
	case valueRecord:
		return d.kept.RestoreValue(m, filter, func(bytes int, full bool) error {
			if full && s.lowered(d.rule) {
				return fmt.Errorf("%q has more saved latest values than the %d of max_messages", d.Name, d.rule.MaxMessages)
			}
			return d.storeSaved(s, stock.Size{Bytes: bytes})
		})
	default:
	}
	if p := d.findPartition(filter); s.kind == heldRecord && p != nil && !p.held.Precedes(m.ID) {
		return errOutOfOrder
	}
	if err := d.storeSaved(s, stock.Size{Messages: 1, Bytes: message.Cost(&m)}); err != nil {
		return err
	}
	if s.kind == scheduledRecord {
		t.addScheduled(&scheduled{Message: s.Message, of: d, period: s.period, repeat: s.count, repeated: s.marked}, t.depot.After(s.left-max(0, a.Stopped)))
		return nil
	}
	p, age := t.partitionOf(d, &s.Message), s.age+a.Stopped
	if d.AddDepth(1); s.kind == heldRecord {
		p.openHeld().Add(m, backlog.Stay{Owed: s.count, Age: age})
		p.held.Floor = s.floor
	} else {
		p.openQueue().Restore(&queue.Stored{Message: m, Age: age, Reports: s.marked})
	}
	return nil
}

func (t *Table) restoreFloor(s *saved) {
	var d *destination
	if len(s.name) > 0 {
		d, _ = t.open(s.name) // a topic that cannot exist is as good as forgotten
	}
	if d == nil {
		t.forgotten = max(t.forgotten, s.floor)
		return
	}
	d.kept.Floor = s.floor
	t.tidy(d)
}

func (t *Table) restoreDedup(a Archive, s *saved) error {
	until := t.resume(a, s.left)
	if rule := t.Rule(s.name); rule == nil || rule.DedupWindow == 0 || until <= t.depot.Soon() {
		return nil
	}
	d, refusal := t.open(s.name)
	if refusal != nil {
		return errors.New(refusal.Cause)
	}
	defer t.tidy(d)
	d.Account.Add(dedup.Cost(len(s.id)))
	d.remember(s.id, until)
	return nil
}

// restoreDeclared passes over a queue or feed whose topic is no longer configured.
// If the queue had messages, their records are refused.
func (t *Table) restoreDeclared(a Archive, s *saved) (err error) {
	want := s.declaration
	want.Name = string(s.name)
	if s.kind == feedRecord {
		d := t.byName[want.Name]
		if d == nil || d.declared == nil {
			return nil
		}
		want = d.declared.Declaration
		if want.Feed, err = t.readFeed(a, s); err != nil {
			return fmt.Errorf("%q has a saved feed that cannot be used: %w", want.Name, err)
		}
	}
	var refusal *limits.Error
	if d := t.byName[want.Name]; want.Feed != nil {
		refusal = t.bindFeed(d, &want)
	} else if d, refusal = t.declare(&want); refusal == nil {
		d.queues.Dropped, d.queues.Unreported = s.dropped, s.unreported
	}
	if refusal != nil && refusal.Word != limits.DestinationUnknown {
		return errors.New(refusal.Cause)
	}
	return nil
}

func (t *Table) readFeed(a Archive, s *saved) (*Feed, error) {
	f := s.feed
	var badSelector, badViewer error
	if s.selector != "" {
		f.Selector, badSelector = selector.Parse(s.selector)
	}
	if len(s.viewer) > 0 {
		f.Viewer, badViewer = a.DecodeViewer(s.viewer)
	}
	rule := t.Rule([]byte(f.Topic))
	if f.Pattern && (!names.WellFormed(f.Topic) || f.Viewer == nil && t.MayRead != nil) || !f.Pattern && rule != nil && rule.Queue {
		return nil, fmt.Errorf("%q is neither a topic nor a pattern with a viewer", f.Topic)
	}
	return &f, cmp.Or(badSelector, badViewer)
}
