package queue

import "xtomp/internal/shrink"

// An unackedIndex finds unacknowledged messages by id. Those that are out at one time
// mostly have ids close together, so each goes in the slot that its low bits
// name, and only those that collide pay for a map.
type unackedIndex struct {
	slots    *[unackedSlots]*queued
	collided map[uint64]*queued
	peak     shrink.Peak
}

const unackedSlots = 16384

func (x *unackedIndex) add(n *queued) {
	if x.slots == nil {
		x.slots, x.collided = new([unackedSlots]*queued), map[uint64]*queued{}
	}
	if slot := &x.slots[n.Value.ID%unackedSlots]; *slot == nil {
		*slot = n
	} else {
		x.collided[n.Value.ID] = n
	}
}

func (x *unackedIndex) find(id uint64) *queued {
	if x.slots != nil {
		if n := x.slots[id%unackedSlots]; n != nil && n.Value.ID == id {
			return n
		}
	}
	return x.collided[id]
}

// remove takes out a message that was added.
func (x *unackedIndex) remove(n *queued) {
	if slot := &x.slots[n.Value.ID%unackedSlots]; *slot == n {
		*slot = nil
	} else {
		x.collided = shrink.Delete(x.collided, n.Value.ID, &x.peak)
	}
}
