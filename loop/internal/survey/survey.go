// Package survey makes room under max_memory, so that whoever holds the most pays
// first. A survey goes round the loops twice: first to find out who keeps the
// memory, and then to cut those who keep the most. Each round runs on one loop at a time.
package survey

import (
	"sync/atomic"

	"xtomp/dest"
	"xtomp/limits"
)

// A Surveyor is what the loops of one broker share. Any of them may use it.
type Surveyor struct {
	Memory *limits.Budget
	Loops  []Loop

	busy    atomic.Bool  // a survey is under way
	hoarded atomic.Int64 // bytes in all hoards
}

// A Loop is one of a broker's. Its methods are called on it.
type Loop interface {
	// Post has a function run on a loop, which may be this one.
	Post(loop int, run func())
	// Table returns the loop's destinations.
	Table() *dest.Table
	// Each visits the loop's connections, in slices, and then calls done.
	Each(visit func(Holder), done func())
}

// A Holder is a connection.
type Holder interface {
	// Trim frees what it can without harm, and makes its weight exact.
	Trim()
	// Weight is what cutting it could free.
	Weight() int
	// Hoarding reports whether it has a [Hoard] that is moved.
	Hoarding() bool
	// Shed cuts it, and reports whether that has yet to free all that it will.
	Shed() (pending bool)
}

// Needed reports whether the budget calls for a survey.
func (v *Surveyor) Needed() bool { return v.mayCut() || v.Memory.Crowded() }

func (v *Surveyor) mayCut() bool { return v.Memory.Exceeded() || v.hoardsAreInTheWay(0) }

// Start begins a survey, unless one is under way. It must be called on the loop
// from, where done is then told whether anything was freed.
func (v *Surveyor) Start(from int, done func(freed bool)) {
	first := v.busy.CompareAndSwap(false, true)
	if first {
		s := &survey{Surveyor: v, from: from, done: done}
		v.Loops[from].Post(0, func() { s.weigh(0) })
	}
}

type survey struct {
	*Surveyor
	from            int
	done            func(freed bool)
	history         int // bytes of it that could still be evicted
	largest, weight int // of one connection, and of all
	freed           bool
	// pending says that a cut has yet to free all that it will, so nobody else can be judged.
	pending bool
}

// passOn returns a function that takes a round to the next loop, or else to its end.
func (s *survey) passOn(at int, round func(at int), endLoop int, end func(at int)) func() {
	next, step := at+1, round
	if next == len(s.Loops) {
		next, step = endLoop, end
	}
	return func() { s.Loops[at].Post(next, func() { step(next) }) }
}

// weigh also takes what costs no client anything that it was promised.
func (s *survey) weigh(at int) {
	table, next := s.Loops[at].Table(), s.passOn(at, s.weigh, 0, s.cut)
	if s.Memory.Crowded() {
		s.freed = table.ShedHistory() || s.freed
	}
	s.history += table.Counts.HistoryBytes
	if !s.mayCut() {
		next()
		return
	}
	s.Loops[at].Each(func(h Holder) {
		h.Trim()
		s.largest, s.weight = max(s.largest, h.Weight()), s.weight+h.Weight()
	}, next)
}

// cut ends the heaviest connections until there is room. Laggards share their
// backlog, so it may take many that weigh about the same to free anything.
func (s *survey) cut(at int) {
	loop, next := s.Loops[at], s.passOn(at, s.cut, s.from, s.end)
	if !s.overdrawn() && !s.hoardsAreInTheWay(0) {
		next()
		return
	}
	cutFrom := func(weight int) func(Holder) {
		return func(h Holder) {
			inTheWay := h.Hoarding() && s.hoardsAreInTheWay(0)
			if !s.pending && (inTheWay || h.Weight() >= weight && s.overdrawn()) {
				s.freed, s.pending = true, h.Shed()
			}
		}
	}
	loop.Each(cutFrom(s.largest), func() { loop.Each(cutFrom(s.largest/8*7), next) })
}

func (s *survey) end(int) {
	s.busy.Store(false)
	s.done(s.freed)
}

// overdrawn reports whether the budget would be exceeded even with all history
// gone, or is exceeded for the sake of replays, and cutting could mend that. If
// connections keep next to nothing, the excess is in the mail and will pass, or is
// stored and will drain.
func (s *survey) overdrawn() bool {
	m := s.Memory
	return (m.Used()-int64(s.history) > m.Limit() || m.Exceeded() && !m.Crowded()) && int64(s.weight) > m.Limit()/16
}
