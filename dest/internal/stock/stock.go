// Package stock counts what a destination keeps, and holds that to max_messages,
// max_bytes and max_memory. Whatever stores anything for a destination pays here.
package stock

import (
	"bytes"
	"math"
	"time"

	"xtomp/dest/internal/message"
	"xtomp/dest/internal/turn"
	"xtomp/internal/memory"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A Depot is what the stocks of one table share.
type Depot struct {
	turn.Clock
	Budget *limits.Budget
	Totals Totals

	copies []message.Message // lent out by Keep
}

// Totals point to the table's counts over all its destinations.
type Totals struct {
	Depth, HistoryBytes *int
	Expired, Discarded  *uint64
}

// An Owner is the destination that a stock belongs to.
type Owner interface {
	// ForgetIfUnused is called when a timer or a job may have left it with nothing.
	ForgetIfUnused()
	// GiveUp makes a dead letter of a message, or counts it as discarded.
	GiveUp(m *message.Message, why message.Reason)
}

// Limits are those of a destination's rule. Each is 0 if there is none.
type Limits struct {
	MaxMessages, MaxBytes int
	Expiry                time.Duration
}

// A Stock is all that one destination keeps, but its history.
type Stock struct {
	*Depot
	Owner   Owner
	Name    string
	Limits  Limits
	Account memory.Account

	// Depth counts the messages that are waiting, unacknowledged or held, and
	// Scheduled the places of those that wait for their time.
	Depth, Scheduled int
	// Pins counts the reservations and jobs that need the destination to stay.
	Pins int
	// Gone is set once its name no longer leads to it. From then on it only empties.
	Gone bool

	reserved Size
}

// A Size is an amount of room, as max_messages and max_bytes count it.
type Size struct{ Messages, Bytes int }

// AddDepth counts messages that have come, or with a negative number gone.
func (s *Stock) AddDepth(n int) {
	s.Depth += n
	*s.Totals.Depth += n
}

// Reserve changes the room that one reservation keeps from others.
func (s *Stock) Reserve(was, now Size) {
	s.reserved.Messages += now.Messages - was.Messages
	s.reserved.Bytes += now.Bytes - was.Bytes
}

// room returns how much more max_messages and max_bytes allow.
func (s *Stock) room() Size {
	room := Size{math.MaxInt, math.MaxInt}
	if most := s.Limits.MaxMessages; most > 0 {
		room.Messages = max(0, most-s.Depth-s.Scheduled-s.reserved.Messages)
	}
	if most := s.Limits.MaxBytes; most > 0 {
		room.Bytes = max(0, most-s.Account.Held()-s.reserved.Bytes)
	}
	return room
}

// Fits says why the destination's own limits have no room for so much, if they have none.
func (s *Stock) Fits(more Size) *limits.Error {
	switch room := s.room(); {
	case more.Messages > room.Messages:
		return limits.QueueFull.Errorf("%q has no room under the %d of max_messages", s.Name, s.Limits.MaxMessages)
	case more.Bytes > room.Bytes:
		return limits.QueueFull.Errorf("%q has no room under the %d bytes of max_bytes", s.Name, s.Limits.MaxBytes)
	}
	return nil
}

// TryStore charges for more, if the limits and the budget have room.
func (s *Stock) TryStore(more Size) bool {
	room := s.room()
	return more.Messages <= room.Messages && more.Bytes <= room.Bytes && s.Account.StoreFor(s.Account.Held(), more.Bytes)
}

// Store is [Stock.TryStore] with a reason. What has been promised is never refused.
func (s *Stock) Store(more Size, promised bool) *limits.Error {
	if promised {
		s.Account.Add(more.Bytes)
		return nil
	}
	if s.TryStore(more) {
		return nil
	}
	if err := s.Fits(more); err != nil {
		return err
	}
	return s.NoMemory()
}

// Displace charges for something that cannot be refused to its publisher, and that
// replaces so many bytes. While there is no room, it has evict drop the oldest of its
// kind and return what that cost. It reports false if evict has nothing left, or
// could not make enough room however much it dropped.
func (s *Stock) Displace(more Size, freed int, evict func() int) bool {
	for !s.TryStore(more) {
		if freed >= more.Bytes { // the stock does not grow, though a limit may have been lowered
			s.Account.Add(more.Bytes)
			break
		}
		if !s.couldFit(more.Bytes) {
			return false
		}
		cost := evict()
		if cost == 0 {
			return false
		}
		freed += cost
	}
	return true
}

// couldFit reports whether there might be room for so many bytes if the stock were emptied.
func (s *Stock) couldFit(bytes int) bool {
	return (s.Limits.MaxBytes == 0 || bytes <= s.Limits.MaxBytes) && int64(bytes-s.Account.Held()) <= s.Unused()
}

// Unused returns the most that the budget would still let any destination store.
func (d *Depot) Unused() int64 { return max(0, d.Budget.Limit()/8*7-d.Budget.UsedFor(limits.Stored)) }

// NoMemory returns the refusal for a full budget.
func (d *Depot) NoMemory() *limits.Error {
	return limits.QueueFull.Errorf("stored data fills its share of the %d bytes of max_memory", d.Budget.Limit())
}

// Keep copies as many messages as there is room for, and says why not the next.
// The copies count toward the depth and have been paid for at their cost; they let
// the batch be freed. The caller must clear the slice, which is reused.
func (s *Stock) Keep(msgs []message.Message, promised bool) (copies []message.Message, err *limits.Error) {
	room := s.room()
	if !promised && room.Messages < len(msgs) {
		msgs = msgs[:room.Messages+1] // the last is there to be refused
	}
	copies = append(s.copies[:0], msgs...)
	s.copies = copies
	cost := 0
	for i := range copies {
		s.Own(&copies[i])
		cost += message.Cost(&copies[i])
	}
	s.Spend(cost / 16)
	// The budget is shared by all loops, so it is asked once, unless something is nearly full.
	if promised {
		s.Account.Add(cost)
	} else if len(copies) > room.Messages || cost > room.Bytes || !s.Account.Store(cost) {
		return s.keepSome(copies)
	}
	s.AddDepth(len(copies))
	return copies, nil
}

func (s *Stock) keepSome(copies []message.Message) ([]message.Message, *limits.Error) {
	for i := range copies {
		if err := s.Store(Size{1, message.Cost(&copies[i])}, false); err != nil {
			clear(copies[i:])
			return copies[:i], err
		}
		s.AddDepth(1)
	}
	return copies, nil
}

// Own gives a message memory of its own, and the destination's expiry.
func (s *Stock) Own(m *message.Message) {
	// Clone rounds the capacity up to what is really allocated, but takes longer
	// to do so than to copy a small message. Those sizes are rounded by Cost.
	if data := m.Data; len(data) <= 256 {
		small := make([]byte, len(data))
		copy(small, data)
		m.Data = small
	} else {
		m.Data = bytes.Clone(data)
	}
	if m.Expires < 0 || s.Limits.Expiry > 0 {
		s.LimitLife(m)
	}
}

// FleetingLife is long enough for a waiting consumer to be served.
const FleetingLife = time.Millisecond

// LimitLife gives a message the destination's expiry.
func (s *Stock) LimitLife(m *message.Message) {
	if m.Expires == message.Fleeting {
		m.Expires = s.Now + FleetingLife
	}
	if s.Limits.Expiry > 0 {
		m.Expires = timers.Earliest(m.Expires, s.After(s.Limits.Expiry))
	}
}
