package dest

import (
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/internal/work"
	"xtomp/limits"
)

// A Reservation is room at one destination, set aside for a commit. It must be
// used up by [Table.Commit] or [Table.CommitSome], or passed to [Table.Unreserve].
type Reservation struct {
	at   *destination
	room stock.Size
}

// Reserve sets aside room for messages at a destination, so that
// [Table.Commit] cannot fail. Their memory is the caller's to set aside.
func (t *Table) Reserve(name []byte, msgs []Message) (*Reservation, *limits.Error) {
	d, err := t.open(name)
	if err != nil {
		return nil, err
	}
	defer t.tidy(d)
	room, err := t.wouldStore(d, msgs)
	if err == nil {
		err = d.Fits(room)
	}
	if err != nil {
		return nil, err
	}
	r := &Reservation{at: d}
	r.resize(room)
	d.Pins++
	return r, nil
}

func (r *Reservation) resize(room stock.Size) {
	r.at.Reserve(r.room, room)
	r.room = room
}

// Commit publishes the messages that room was reserved for. If subscribers have
// come or gone since, it may store more than max_messages.
func (t *Table) Commit(r *Reservation, msgs []Message) { t.commit(r, msgs, nil) }

// CommitSome is [Table.Commit], but stops once the meter has run out. It returns
// how many messages it published. The rest are to be offered in a later turn.
func (t *Table) CommitSome(r *Reservation, msgs []Message) int {
	return t.commit(r, msgs, t.depot.Meter)
}

func (t *Table) commit(r *Reservation, msgs []Message, meter *work.Meter) (n int) {
	d := r.at
	switch {
	case d.Gone: // as if the queue had been deleted just after the commit
		n = len(msgs)
		t.Counts.Discarded += uint64(n)
	case t.finishFeeding(meter):
		t.refresh(d)
		n, _ = t.publish(d, msgs, true, meter) // promised messages are never refused
	}
	if left := len(msgs) - n; left > 0 {
		r.resize(stock.Size{Messages: min(r.room.Messages, left), Bytes: max(0, r.room.Bytes-storedBytes(msgs[:n]))})
	} else {
		t.Unreserve(r)
	}
	return n
}

// Unreserve gives back reserved room.
func (t *Table) Unreserve(r *Reservation) {
	r.resize(stock.Size{})
	r.at.Pins--
	t.tidy(r.at)
}

// storedBytes estimates the cost of messages that have not been copied yet.
func storedBytes(msgs []Message) (bytes int) {
	for i := range msgs {
		bytes += len(msgs[i].Data) + message.Overhead
	}
	return bytes
}

// wouldStore returns the room that messages would take if they came now.
func (t *Table) wouldStore(d *destination, msgs []Message) (room stock.Size, err *limits.Error) {
	seen := map[string]bool{}
	for i := range msgs {
		m, p := &msgs[i], &d.only
		if m.Scheduled {
			if _, err := scheduleOf(d, m); err != nil {
				return room, err
			}
		}
		if d.rule.DedupWindow > 0 {
			t.depot.Spend(15)
			id, _ := m.Header("dedup-id")
			if len(id) > 0 && (seen[string(id)] || d.dedup.Has(id)) {
				continue
			}
			seen[string(id)] = true
		}
		if d.rule.FilterHeader != "" {
			t.depot.Spend(10)
			if other := d.partitions[string(d.filterOf(m))]; other != nil {
				p = other
			}
		}
		if m.Scheduled || d.rule.stores(p.subscribers) || p.queue.IsWatched() {
			room.Messages, room.Bytes = room.Messages+1, room.Bytes+storedBytes(msgs[i:i+1])
		}
	}
	return room, nil
}
