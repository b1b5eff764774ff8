// Package timers keeps deadlines in a heap. It has no clock: a time is a
// duration since a start of the caller's choosing, and 0 means never.
package timers

import (
	"container/heap"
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
	timers byDue[T]
}

// Set moves a timer to a new time, or stops it if that is 0.
func (h *Heap[T]) Set(t *Timer[T], due time.Duration) {
	was := t.due
	t.due = due
	switch {
	case due == was:
	case was == 0:
		heap.Push(&h.timers, t)
	case due == 0:
		heap.Remove(&h.timers, t.index)
	default:
		heap.Fix(&h.timers, t.index)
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

type byDue[T any] []*Timer[T]

func (s byDue[T]) Len() int           { return len(s) }
func (s byDue[T]) Less(i, j int) bool { return s[i].due < s[j].due }

func (s byDue[T]) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (s *byDue[T]) Push(x any) {
	t := x.(*Timer[T])
	t.index = len(*s)
	*s = append(*s, t)
}

func (s *byDue[T]) Pop() any {
	last := len(*s) - 1
	t := (*s)[last]
	(*s)[last] = nil
	*s = (*s)[:last]
	return t
}
