package dest

// A ledger finds unacknowledged messages by id. Those that are out at one time
// mostly have ids close together, so each goes in the slot that its low bits
// name, and only those that collide pay for a map.
type ledger struct {
	slots    *[ledgerSlots]*queued
	collided map[uint64]*queued
}

const ledgerSlots = 16384

func (l *ledger) add(n *queued) {
	if l.slots == nil {
		l.slots, l.collided = new([ledgerSlots]*queued), map[uint64]*queued{}
	}
	if slot := &l.slots[n.value.ID%ledgerSlots]; *slot == nil {
		*slot = n
	} else {
		l.collided[n.value.ID] = n
	}
}

func (l *ledger) find(id uint64) *queued {
	if l.slots != nil {
		if n := l.slots[id%ledgerSlots]; n != nil && n.value.ID == id {
			return n
		}
	}
	return l.collided[id]
}

// remove takes out a message that was added.
func (l *ledger) remove(n *queued) {
	if slot := &l.slots[n.value.ID%ledgerSlots]; *slot == n {
		*slot = nil
	} else {
		delete(l.collided, n.value.ID)
	}
}
