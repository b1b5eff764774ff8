package dest

import (
	"xtomp/dest/internal/record"
	"xtomp/internal/work"
)

// Save passes to write, one record at a time, all that should outlast a restart:
// messages, durable queues, dedup-ids and what [Backlog.Gap] depends on. A record
// is only valid during the call. Unacknowledged messages are saved as if their
// consumers had left, and borrowed queues not at all.
//
// It first finishes the table's jobs, whatever [Table.Work] says. To leave no
// effects of theirs undone, call [Table.Advance] until nothing is due beforehand.
func (t *Table) Save(a Archive, write func(record []byte) error) error {
	defer func(meter *work.Meter) { t.Work = meter }(t.Work)
	t.Work = nil
	t.jobs.Resume(nil)

	w := &saver{table: t, archive: a, write: write}
	for d := range t.all.All {
		if d.declared != nil && w.turnTo(d) {
			w.saveDeclared(d.declared)
		}
	}
	for c := range t.consumers.All {
		for n := c.held.Front(); n != nil; n = n.Next() {
			if w.turnTo(n.Value.partition.of) {
				w.saveQueued(n, !c.saw(n))
			}
		}
	}
	for d := range t.all.All {
		if w.turnTo(d) {
			w.saveContents(d)
		}
	}
	w.home, w.name = nil, nil
	w.emit(&saved{kind: floorRecord, floor: t.forgotten})
	return w.err
}

// A saver writes the records of one destination after another, until the first error.
type saver struct {
	table   *Table
	archive Archive
	write   func([]byte) error
	buf     []byte
	err     error

	at          *destination
	kept        bool
	home, name  []byte
	homeIsQueue bool
	limits      size
}

// turnTo makes the next records a destination's, and reports whether it should have any.
func (w *saver) turnTo(d *destination) bool {
	if d != w.at {
		have := d.declared
		w.at, w.home, w.name, w.homeIsQueue = d, []byte(d.name), nil, d.rule.Queue
		w.limits = size{d.rule.MaxMessages, d.rule.MaxBytes}
		w.kept = !d.gone && !d.rule.Borrowed && (have == nil || have.durable()) && (w.archive.Keep == nil || w.archive.Keep(d.name))
		if have != nil && len(have.feeds) > 0 {
			w.home, w.name, w.homeIsQueue = []byte(have.feeds[0].Topic), w.home, false
		}
	}
	return w.kept && w.err == nil
}

func (w *saver) emit(s *saved) {
	if w.err != nil {
		return
	}
	s.home, s.name, s.homeIsQueue, s.limits = w.home, w.name, w.homeIsQueue, w.limits
	c := record.Writer(w.buf[:0])
	s.code(&c)
	w.buf = c.Written()
	w.err = w.write(w.buf)
}

func (w *saver) emitMessage(s *saved, m *Message) {
	if s.Message = *m; m.Expires != 0 {
		s.mortal, s.Expires = true, m.Expires-w.table.now
	}
	w.emit(s)
}

func (w *saver) saveDeclared(have *declared) {
	w.emit(&saved{kind: declarationRecord, declaration: have.Declaration, dropped: have.dropped, unreported: have.unreported})
	for _, f := range have.feeds {
		s := &saved{kind: feedRecord, feed: f.Feed}
		if f.Selector != nil {
			s.selector = f.Selector.String()
		}
		if f.Viewer != nil {
			s.viewer = w.archive.EncodeViewer(f.Viewer)
		}
		w.emit(s)
	}
}

func (w *saver) saveQueued(n *queued, unwritten bool) {
	m := n.Value.Message
	if unwritten {
		m.Deliveries--
	}
	w.emitMessage(&saved{kind: queuedRecord, age: n.Value.arrived.age(w.table.now), marked: n.Value.reports}, &m)
}

func (w *saver) saveContents(d *destination) {
	now := w.table.now
	if d.history != nil {
		// Each has the floor that it would have as the oldest, since those before it may expire during the stop.
		floor := d.floor
		for m := range d.history.all {
			w.emitMessage(&saved{kind: historyRecord, floor: floor}, m)
			floor = m.ID + 1
		}
	}
	for p := range d.allPartitions {
		for n := range p.queue.allWaiting {
			w.saveQueued(n, false)
		}
		if p.held != nil {
			w.saveHeld(p.held)
		}
	}
	if d.values != nil {
		for v := range d.values.shelves[0].All {
			w.emitMessage(&saved{kind: valueRecord}, &v.Message)
		}
	}
	for s := range d.schedule.All {
		w.emit(&saved{kind: scheduledRecord, Message: s.Message, left: s.timer.Due() - now, period: s.period, count: s.repeat, marked: s.repeated})
	}
	for i := 0; d.dedup != nil && i < d.dedup.order.Len(); i++ {
		if r := d.dedup.order.At(i); r.until > now {
			w.emit(&saved{kind: dedupRecord, id: r.id, left: r.until - now})
		}
	}
	if !d.rule.Queue && d.history == nil {
		w.emit(&saved{kind: floorRecord, floor: d.floor})
	}
}

func (w *saver) saveHeld(h *held) {
	i := 0
	for m := range h.all {
		stay := h.stays.At(i)
		w.emitMessage(&saved{kind: heldRecord, floor: h.floor, count: max(0, stay.until-h.joins), age: stay.arrived.age(w.table.now)}, m)
		i++
	}
}
