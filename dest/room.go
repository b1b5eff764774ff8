package dest

import (
	"bytes"
	"math"
	"time"

	"xtomp/internal/timers"
	"xtomp/limits"
)

// room returns how much more max_messages and max_bytes allow.
func (d *destination) room() size {
	room := size{math.MaxInt, math.MaxInt}
	if most := d.rule.MaxMessages; most > 0 {
		room.messages = max(0, most-d.depth-d.scheduled-d.reserved.messages)
	}
	if most := d.rule.MaxBytes; most > 0 {
		room.bytes = max(0, most-d.account.Held()-d.reserved.bytes)
	}
	return room
}

// fits says why the destination's own limits have no room for so much, if they have none.
func (d *destination) fits(more size) *limits.Error {
	switch room := d.room(); {
	case more.messages > room.messages:
		return limits.QueueFull.Errorf("%q has no room under the %d of max_messages", d.name, d.rule.MaxMessages)
	case more.bytes > room.bytes:
		return limits.QueueFull.Errorf("%q has no room under the %d bytes of max_bytes", d.name, d.rule.MaxBytes)
	}
	return nil
}

// tryStore charges a destination for more, if its limits and the budget have room.
func (d *destination) tryStore(more size) bool {
	room := d.room()
	return more.messages <= room.messages && more.bytes <= room.bytes && d.account.StoreFor(d.account.Held(), more.bytes)
}

// store is tryStore with a reason. What has been promised is never refused.
func (t *Table) store(d *destination, more size, promised bool) *limits.Error {
	if promised {
		d.account.Add(more.bytes)
		return nil
	}
	if d.tryStore(more) {
		return nil
	}
	if err := d.fits(more); err != nil {
		return err
	}
	return t.noMemory()
}

func (t *Table) noMemory() *limits.Error {
	return limits.QueueFull.Errorf("stored data fills its share of the %d bytes of max_memory", t.Memory.Limit())
}

// keep copies as many messages as d and the budget have room for, and says why
// not the next. The copies count toward d's depth and have been paid for at their
// cost; they let the batch be freed. The caller must clear the slice, which is reused.
func (t *Table) keep(d *destination, msgs []Message, promised bool) (copies []Message, err *limits.Error) {
	room := d.room()
	if !promised && room.messages < len(msgs) {
		msgs = msgs[:room.messages+1] // the last is there to be refused
	}
	copies = append(t.copies[:0], msgs...)
	t.copies = copies
	cost := 0
	for i := range copies {
		t.own(d, &copies[i])
		cost += copies[i].cost()
	}
	t.Work.Spend(cost / 16)
	// The budget is shared by all loops, so it is asked once, unless something is nearly full.
	if promised {
		d.account.Add(cost)
	} else if len(copies) > room.messages || cost > room.bytes || !d.account.Store(cost) {
		return t.keepSome(d, copies)
	}
	t.addDepth(d, len(copies))
	return copies, nil
}

func (t *Table) keepSome(d *destination, copies []Message) ([]Message, *limits.Error) {
	for i := range copies {
		if err := t.store(d, size{1, copies[i].cost()}, false); err != nil {
			clear(copies[i:])
			return copies[:i], err
		}
		t.addDepth(d, 1)
	}
	return copies, nil
}

// own gives a message memory of its own, and d's expiry.
func (t *Table) own(d *destination, m *Message) {
	// Clone rounds the capacity up to what is really allocated, but takes longer
	// to do so than to copy a small message. Those sizes are rounded by cost.
	if data := m.Data; len(data) <= 256 {
		small := make([]byte, len(data))
		copy(small, data)
		m.Data = small
	} else {
		m.Data = bytes.Clone(data)
	}
	t.limitLife(d, m)
}

// fleetingLife is long enough for a waiting consumer to be served.
const fleetingLife = time.Millisecond

func (t *Table) limitLife(d *destination, m *Message) {
	if m.Expires == Fleeting {
		m.Expires = t.now + fleetingLife
	}
	if d.rule.Expiry > 0 {
		m.Expires = timers.Earliest(m.Expires, after(t.now, d.rule.Expiry))
	}
}
