package dest

import "xtomp/limits"

// A Reservation is room at one destination, set aside for a commit. It must be
// passed once to [Table.Commit] or [Table.Unreserve].
type Reservation struct {
	at   *destination
	room int
}

// Reserve sets aside room for messages at a destination, so that
// [Table.Commit] cannot fail. Their memory is the caller's to set aside.
func (t *Table) Reserve(name []byte, msgs []Message) (*Reservation, *limits.Error) {
	d, err := t.open(name)
	if err != nil {
		return nil, err
	}
	defer t.tidy(d)
	room := t.wouldStore(d, msgs)
	if room > d.room() {
		return nil, d.full()
	}
	d.commits++
	d.reserved += room
	return &Reservation{d, room}, nil
}

// Commit publishes the messages that room was reserved for. If subscribers have
// come or gone since, it may store more than max_messages.
func (t *Table) Commit(r *Reservation, msgs []Message) {
	_, _ = t.publish(r.at, msgs, true) // promised messages are never refused
	t.Unreserve(r)
}

// Unreserve gives back reserved room.
func (t *Table) Unreserve(r *Reservation) {
	r.at.commits--
	r.at.reserved -= r.room
	t.tidy(r.at)
}

// wouldStore counts the messages that would add to d's depth if they came now.
func (t *Table) wouldStore(d *destination, msgs []Message) (n int) {
	seen := map[string]bool{}
	for i := range msgs {
		if d.rule.DedupWindow > 0 {
			id, _ := msgs[i].header("dedup-id")
			if len(id) > 0 && (seen[string(id)] || d.dedup.has(id, t.now)) {
				continue
			}
			seen[string(id)] = true
		}
		subscribers := d.only.subscribers
		if name := d.rule.FilterHeader; name != "" {
			if filter, _ := msgs[i].header(name); d.lanes[string(filter)] != nil {
				subscribers = d.lanes[string(filter)].subscribers
			}
		}
		if d.rule.stores(subscribers) {
			n++
		}
	}
	return n
}
