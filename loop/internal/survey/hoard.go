package survey

import (
	"xtomp/internal/memory"
	"xtomp/limits"
)

// A Hoard is stored data that a connection keeps to itself, in open transactions
// and temporary queues.
//
// Once that is more than a quarter of max_memory, the connection must be cut before
// anybody else is refused. But the refusal would be made on another loop, which cannot
// wait. So such a hoard is moved from the stored share of the budget to the working one.
// Others then find room, and if they needed the hoard's, a survey cuts the hoarder.
type Hoard struct {
	// Replies is no less than what the connection's temporary queues hold.
	Replies int

	surveyor        *Surveyor
	stored, working memory.Account // what is moved, as a debit and a credit
}

// NewHoard returns an empty hoard.
func (v *Surveyor) NewHoard() *Hoard {
	return &Hoard{surveyor: v, stored: memory.Open(v.Memory, limits.Stored), working: memory.Open(v.Memory, limits.Working)}
}

// TooMuch reports whether a hoard of so many bytes would be moved.
func (v *Surveyor) TooMuch(bytes int) bool { return int64(bytes) > v.Memory.Limit()/4 }

// Set says how many bytes the hoard has.
func (h *Hoard) Set(bytes int) {
	if !h.surveyor.TooMuch(bytes) {
		bytes = 0
	}
	if change := bytes - h.working.Held(); change != 0 {
		h.surveyor.hoarded.Add(int64(change))
		h.working.Set(bytes)
		h.stored.Set(-bytes)
	}
}

// Moved reports whether the hoard, which may be nil, is in the working share.
func (h *Hoard) Moved() bool { return h != nil && h.working.Held() > 0 }

// MayGrow keeps a hoarder from using the room that was made for others. The hoard may be nil.
func (h *Hoard) MayGrow(bytes int) bool { return !h.Moved() || !h.surveyor.hoardsAreInTheWay(bytes) }

// hoardsAreInTheWay reports whether stored data would be over its share with the
// hoards and so many more bytes.
func (v *Surveyor) hoardsAreInTheWay(bytes int) bool {
	hoarded := v.hoarded.Load()
	return hoarded > 0 && hoarded+v.Memory.UsedFor(limits.Stored)+int64(bytes) > v.Memory.Limit()/4*3
}
