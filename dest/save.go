package dest

import (
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/queue"
	"xtomp/dest/internal/record"
	"xtomp/dest/internal/stock"
)

// Save passes to write, one record at a time, all that should outlast a restart:
// messages, durable queues, dedup-ids and what [Backlog.Gap] depends on. A record
// is only valid during the call. Unacknowledged messages are saved as if their
// consumers had left, and borrowed queues not at all.
//
// It first finishes the table's jobs, whatever the meter says. To leave no
// effects of theirs undone, call [Table.Advance] until nothing is due beforehand.
func (t *Table) Save(a Archive, write func(record []byte) error) error {
	t.depot.Finish()

	w := &saver{table: t, archive: a, write: write}
	for d := range t.all.All {
		if d.declared != nil && w.turnTo(d) {
			w.saveDeclared(d)
		}
	}
	for host, s := range t.queues.Held {
		if w.turnTo(host.(*partition).of) {
			w.saveQueued(&s)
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
	limits      stock.Size
}

// turnTo makes the next records a destination's, and reports whether it should have any.
func (w *saver) turnTo(d *destination) bool {
	if d != w.at {
		have := d.declared
		w.at, w.home, w.name, w.homeIsQueue = d, []byte(d.Name), nil, d.rule.Queue
		w.limits = stock.Size{Messages: d.rule.MaxMessages, Bytes: d.rule.MaxBytes}
		w.kept = !d.Gone && !d.rule.Borrowed && (have == nil || have.durable()) && (w.archive.Keep == nil || w.archive.Keep(d.Name))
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

func (w *saver) emitMessage(s *saved, m *message.Message) {
	if s.Message = Message(*m); m.Expires != 0 {
		s.mortal, s.Expires = true, m.Expires-w.table.depot.Now
	}
	w.emit(s)
}

func (w *saver) saveDeclared(d *destination) {
	have := d.declared
	w.emit(&saved{kind: declarationRecord, declaration: have.Declaration, dropped: d.queues.Dropped, unreported: d.queues.Unreported})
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

func (w *saver) saveQueued(s *queue.Stored) {
	w.emitMessage(&saved{kind: queuedRecord, age: s.Age, marked: s.Reports}, &s.Message)
}

func (w *saver) saveContents(d *destination) {
	// Each has the floor that it would have as the oldest, since those before it may expire during the stop.
	floor := d.kept.Floor
	for m := range d.kept.History {
		w.emitMessage(&saved{kind: historyRecord, floor: floor}, m)
		floor = m.ID + 1
	}
	for p := range d.allPartitions {
		for s := range p.queue.Waiting {
			w.saveQueued(&s)
		}
		for m, stay := range p.held.All {
			w.emitMessage(&saved{kind: heldRecord, floor: p.held.Floor, count: stay.Owed, age: stay.Age}, m)
		}
	}
	for m := range d.kept.Values {
		w.emitMessage(&saved{kind: valueRecord}, m)
	}
	for s := range d.schedule.All {
		w.emit(&saved{kind: scheduledRecord, Message: s.Message, left: s.timer.Due() - d.Now, period: s.period, count: s.repeat, marked: s.repeated})
	}
	for id, left := range d.dedup.All {
		w.emit(&saved{kind: dedupRecord, id: id, left: left})
	}
	if !d.rule.Queue && d.kept.HistorySize().Messages == 0 {
		w.emit(&saved{kind: floorRecord, floor: floor})
	}
}
