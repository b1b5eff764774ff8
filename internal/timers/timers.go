// Package timers keeps deadlines in a heap. It has no clock: a time is a
// duration since a start of the caller's choosing, and 0 means never.
package timers

import (
	"container/heap"
	"slices"
	"time"
)

// A Timer is a deadline for its Value. It is meant to be a field of that
// value, so that setting it allocates nothing.
type Timer[T any] struct {
	Value T
	due   time.Duration
	index int
}

// Due returns when the timer fires, or 0 if it is not set.
func (t *Timer[T]) Due() time.Duration { return t.due }

// A Heap holds the timers that are set. The zero value is empty.
type Heap[T any] struct {
	// Before, if set, orders the values of timers that are due together.
	Before func(a, b T) bool

	timers []*Timer[T]
}

// Set moves a timer to a new time, or stops it if that is 0.
func (h *Heap[T]) Set(t *Timer[T], due time.Duration) {
	was := t.due
	t.due = due
	switch {
	case due == was:
	case was == 0:
		heap.Push((*byDue[T])(h), t)
	case due == 0:
		heap.Remove((*byDue[T])(h), t.index)
	default:
		heap.Fix((*byDue[T])(h), t.index)
	}
}

// Next returns when the first timer fires, or 0 if none is set.
func (h *Heap[T]) Next() time.Duration {
	if len(h.timers) == 0 {
		return 0
	}
	return h.timers[0].due
}

// Pop stops the first timer that is due by now and returns its value.
func (h *Heap[T]) Pop(now time.Duration) (value T, ok bool) {
	if next := h.Next(); next == 0 || next > now {
		return value, false
	}
	t := h.timers[0]
	h.Set(t, 0)
	return t.Value, true
}

// Earliest returns the earliest of some times, where 0 is never.
func Earliest(times ...time.Duration) (first time.Duration) {
	for _, t := range times {
		if first == 0 || t != 0 && t < first {
			first = t
		}
	}
	return first
}

type byDue[T any] Heap[T]

func (h *byDue[T]) Len() int { return len(h.timers) }

func (h *byDue[T]) Less(i, j int) bool {
	a, b := h.timers[i], h.timers[j]
	return a.due < b.due || a.due == b.due && h.Before != nil && h.Before(a.Value, b.Value)
}

func (h *byDue[T]) Swap(i, j int) {
	s := h.timers
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *byDue[T]) Push(x any) {
	t := x.(*Timer[T])
	t.index = len(h.timers)
	h.timers = append(h.timers, t)
}

func (h *byDue[T]) Pop() any {
	const tooSmallToMatter = 4096
	last := len(h.timers) - 1
	t := h.timers[last]
	h.timers[last], h.timers = nil, h.timers[:last]
	if room := cap(h.timers); room > tooSmallToMatter && last < room/4 {
		h.timers = slices.Clone(h.timers)
	}
	return t
}
