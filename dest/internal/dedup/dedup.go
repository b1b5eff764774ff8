// Package dedup remembers the ids that a destination has lately accepted.
package dedup

import (
	"time"

	"xtomp/dest/internal/stock"
	"xtomp/internal/fifo"
	"xtomp/internal/shrink"
	"xtomp/internal/timers"
)

// A Window holds ids, each until its time. A nil Window is empty.
type Window struct {
	stock *stock.Stock
	until map[string]time.Duration
	peak  shrink.Peak
	order fifo.Queue[remembered]
	timer timers.Timer[func()]
}

type remembered struct {
	id    string
	until time.Duration
}

// New returns an empty window, which gives back to a stock the cost of each id that it forgets.
func New(s *stock.Stock) *Window {
	w := &Window{stock: s, until: map[string]time.Duration{}}
	w.timer.Value = w.sweep
	return w
}

// Cost returns the memory of an id of this length, with its places in the map and the queue.
func Cost(length int) int { return length + 128 }

// Empty reports whether every id has been forgotten.
func (w *Window) Empty() bool { return w == nil || w.order.Len() == 0 }

// Has reports whether a message with this id would be a repeat.
func (w *Window) Has(id []byte) bool { return w != nil && w.until[string(id)] > w.stock.Now }

// Add remembers an id that has been paid for.
func (w *Window) Add(id string, until time.Duration) {
	if w.Empty() {
		w.stock.Timers.Set(&w.timer, until)
	}
	w.until[id] = until
	w.order.Push(remembered{id, until})
}

// All yields the ids that are still in force, with the time that each has left.
func (w *Window) All(yield func(id string, left time.Duration) bool) {
	for i := 0; w != nil && i < w.order.Len(); i++ {
		if r := w.order.At(i); r.until > w.stock.Now && !yield(r.id, r.until-w.stock.Now) {
			return
		}
	}
}

// Close stops the window's timer. What it holds goes with the stock's account.
func (w *Window) Close() {
	if w != nil {
		w.stock.Timers.Set(&w.timer, 0)
	}
}

// sweep frees the ids whose time has passed. Since Has compares times, it can
// run late, and so wake the loop seldom.
func (w *Window) sweep() {
	const pause = 100 * time.Millisecond
	s := w.stock
	defer w.order.Shrink()
	for !w.Empty() {
		if until := w.order.At(0).until; until > s.Now {
			s.Timers.Set(&w.timer, max(until, s.Now+pause))
			return
		}
		if s.Tired() {
			s.Timers.Set(&w.timer, s.Soon())
			return
		}
		s.Count(1)
		s.Spend(10)
		old := w.order.Pop()
		if w.until[old.id] == old.until {
			w.until = shrink.Delete(w.until, old.id, &w.peak)
		}
		s.Account.Add(-Cost(len(old.id)))
	}
	s.Owner.ForgetIfUnused()
}
