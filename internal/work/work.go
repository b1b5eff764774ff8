// Package work keeps a loop's turns short. Whatever runs on a loop counts its
// effort on the loop's [Meter], and a job whose size a client decides is a
// [Job]: it goes on in later turns once the meter has run out.
//
// Effort is counted and not timed, so that a simulation repeats exactly. Its
// unit is one append to one subscriber's output, or about 10 ns.
package work

import (
	"iter"

	"xtomp/internal/fifo"
)

// Slice is the effort that one phase of a turn may take: about 2 ms.
const Slice = 200_000

// A Meter counts the effort of a turn. A nil Meter never runs out, so work
// that is given none is done at once.
type Meter struct {
	// Magnify doubles all effort so many times. It lets a test's small jobs be sliced.
	Magnify uint8

	spent, limit int
}

// Allow lets the turn spend so much more from now on.
func (m *Meter) Allow(effort int) { m.limit = m.spent + effort }

// Spend counts effort.
func (m *Meter) Spend(effort int) {
	if m != nil {
		m.spent += effort << (m.Magnify & 63)
	}
}

// Spent returns all the effort that was ever counted.
func (m *Meter) Spent() int { return m.spent }

// Exhausted reports whether what was allowed has been spent.
func (m *Meter) Exhausted() bool { return m != nil && m.spent >= m.limit }

// Overdrawn reports whether a whole slice more than was allowed has been spent. Only
// very costly steps bring that about, and what can be put off at all must be then.
func (m *Meter) Overdrawn() bool { return m != nil && m.spent-m.limit >= Slice }

// A Job takes one small step of a large task, counts it on the meter, and
// reports whether there is more to do. Anything may happen between two steps.
type Job func() (more bool)

// Run takes at least one step, and more until the job is done or the meter
// has run out. It reports whether there is more to do.
func (m *Meter) Run(step Job) (more bool) {
	for more = step(); more && !m.Exhausted(); more = step() {
		m.Spend(1) // so that a step which counts nothing cannot hold the loop
	}
	return more
}

// Jobs are those that a turn has left unfinished. The zero value is empty.
type Jobs struct {
	waiting fifo.Queue[Job]
}

// Start runs a job as far as the meter allows, and keeps the rest for [Jobs.Resume].
func (j *Jobs) Start(m *Meter, job Job) {
	if m.Run(job) {
		j.waiting.Push(job)
	}
}

// Add keeps a job for [Jobs.Resume] without running any of it now.
func (j *Jobs) Add(job Job) { j.waiting.Push(job) }

// Resume goes on with the jobs in turn, so that a long one does not starve the others.
func (j *Jobs) Resume(m *Meter) {
	for j.waiting.Len() > 0 {
		if j.Start(m, j.waiting.Pop()); m.Exhausted() {
			return
		}
	}
	j.waiting.Shrink()
}

// Pending reports whether any job is unfinished.
func (j *Jobs) Pending() bool { return j.waiting.Len() > 0 }

// Each returns a job that visits a sequence, at so much effort for each value.
// The sequence must bear changes between values, as a map's iterator does. The
// job calls done at its end, even if a visit has panicked.
func Each[T any](m *Meter, all iter.Seq[T], effort int, visit func(T), done func()) Job {
	// The job always runs to its end, so there is nothing to stop.
	next, _ := iter.Pull(func(pause func(struct{}) bool) {
		defer done()
		for v := range all {
			visit(v)
			m.Spend(effort)
			if m.Exhausted() && !pause(struct{}{}) {
				return
			}
		}
	})
	return func() bool {
		_, more := next()
		return more
	}
}

// Step is the effort of taking up one message, timer or connection.
const Step = 100
