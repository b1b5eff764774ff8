package backlog

import (
	"time"

	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/dest/internal/turn"
	"xtomp/internal/fifo"
)

// Held is the messages that a held topic still owes to future subscribers with
// one filter value. A nil Held is empty.
//
// Whoever got a message also got every older one that was still held, so the
// oldest is the first to have been delivered enough. A subscriber who resumes
// past messages that it never had can only make the newer ones stay longer.
type Held struct {
	// Floor is an id below which messages may have been published and not be held.
	Floor uint64

	log
	of      *Topic
	emptied func()
	joins   int              // subscribers who have been handed the log
	stays   fifo.Queue[stay] // one for each message
}

type stay struct {
	until   int // the number of joins that ends it
	arrived turn.Stamp
}

// A Stay describes the holding of one message.
type Stay struct {
	// Owed is how many more subscribers are to have it.
	Owed int
	// Age is how long it has been held.
	Age time.Duration
}

// Hold starts on messages to hold, the first of which must follow at once. When
// the last has gone it calls emptied, and must not be used again.
func (t *Topic) Hold(emptied func()) *Held {
	h := &Held{of: t, emptied: emptied, Floor: t.nextID()}
	h.expiry.Value = func() { h.trim(); t.stock.Owner.ForgetIfUnused() }
	return h
}

// Add holds a message that has been paid for, and counted in the depth.
func (h *Held) Add(m message.Message, s Stay) {
	st := h.of.store
	if h.length == 0 {
		st.Timers.Set(&h.expiry, m.Expires)
	}
	h.add(m, stock.Size{Messages: pageMessages, Bytes: pageBytes})
	h.stays.Push(stay{h.joins + s.Owed, st.Stamp(s.Age)})
}

// Precedes reports whether all that is held came before the message with this id.
func (h *Held) Precedes(id uint64) bool { return h == nil || h.newest().ID < id }

// All yields the messages, oldest first.
func (h *Held) All(yield func(*message.Message, Stay) bool) {
	if h == nil {
		return
	}
	i := 0
	h.all(func(m *message.Message) bool {
		s := h.stays.At(i)
		i++
		return yield(m, Stay{max(0, s.until-h.joins), h.of.store.Since(s.arrived)})
	})
}

// HandOver gives a new subscriber everything that is held, less what it says it has had.
func (h *Held) HandOver(want Request) (backlog Backlog) {
	t := h.of
	var from uint64
	if want.Resume {
		from = want.From
	}
	needed := h.length // of the newest in history, to have all that is held
	if t.history != nil && h.Floor > h.oldest().ID {
		needed = t.history.length // some that were not held lie in between
	}
	if want.Resume && t.history != nil && t.Floor <= h.oldest().ID && want.Last >= needed {
		backlog = t.recall(want).Finish() // history has all that is held, and may have more
	} else {
		backlog = t.replayOf(&h.log, from).Finish()
		backlog.Gap = want.Resume && (backlog.Gap || from < h.Floor)
	}
	h.joins++
	for i := range h.countBefore(from) {
		h.stays.At(i).until++ // this join is no delivery of theirs
	}
	h.trim()
	return backlog
}

// Purge drops up to most of the oldest messages.
func (h *Held) Purge(most int) {
	if h == nil {
		return
	}
	for range min(most, h.length) {
		h.drop()
	}
	h.trim()
}

// trim drops the messages that are delivered enough or too old. It takes
// several turns if many expire together.
func (h *Held) trim() {
	st := h.of.store
	for steps := 0; h.length > 0; h.drop() {
		if h.stays.At(0).until <= h.joins {
			continue
		}
		if m := h.oldest(); !message.Expired(m, st.Now) || steps == turn.MostSteps || st.Overrun(steps) {
			st.Timers.Set(&h.expiry, m.Expires)
			return
		}
		steps++
		st.Count(1)
	}
	st.Timers.Set(&h.expiry, 0)
	h.emptied()
}

// drop drops the oldest message. The caller must trim afterwards.
func (h *Held) drop() {
	s, m := h.of.stock, h.oldest()
	if message.Expired(m, s.Now) {
		s.Owner.GiveUp(m, message.Outlived)
	}
	s.Spend(1)
	h.Floor = max(h.Floor, m.ID+1)
	h.of.store.dropOldest(&h.log, &s.Account)
	h.stays.Pop()
	h.stays.Shrink()
	s.AddDepth(-1)
}
