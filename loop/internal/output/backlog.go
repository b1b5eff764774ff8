package output

import (
	"slices"

	"xtomp/internal/fifo"
	"xtomp/internal/work"
)

// A stalled client can have millions of entries. Only the first few thousand
// are in a ring, and the rest are in chunks, so that no step has to copy or
// visit them all.
const frontSize, chunkSize = 4096, 1024

// A backlog is the entries behind a queue's front. It has at least one chunk.
type backlog struct {
	chunks   fifo.Queue[[]entry]
	capacity int // of all chunks
	swept    int // how many of the first chunks are known to have only wanted entries
	sweeping bool
}

// grow adds an entry wherever there is room, and reports whether it had to make some.
func (q *Queue) grow(e entry) (grew bool) {
	if q.back == nil && q.front.Len() < frontSize {
		grew = q.front.Len() == q.front.Cap()
		q.front.Push(e)
		return grew
	}
	if q.back == nil {
		q.back = new(backlog)
	}
	chunks := &q.back.chunks
	if n := chunks.Len(); n == 0 || len(*chunks.At(n - 1)) == cap(*chunks.At(n - 1)) {
		chunks.Push(make([]entry, 0, chunkSize))
		q.back.capacity += chunkSize
		grew = true
	}
	last := chunks.At(chunks.Len() - 1)
	*last = append(*last, e)
	return grew
}

// last returns the newest entry, or nil if it is not at hand.
func (q *Queue) last() *entry {
	if q.back != nil {
		if chunk := *q.back.chunks.At(q.back.chunks.Len() - 1); len(chunk) > 0 {
			return &chunk[len(chunk)-1]
		}
	} else if n := q.front.Len(); n > 0 {
		return q.front.At(n - 1)
	}
	return nil
}

// promote moves the first chunk to the front, if there is room.
func (q *Queue) promote(m *work.Meter) {
	b := q.back
	if b == nil || q.front.Len() > frontSize-chunkSize {
		return
	}
	chunk := b.chunks.Pop()
	b.capacity, b.swept = b.capacity-cap(chunk), max(0, b.swept-1)
	for _, e := range q.filter(chunk, m) {
		q.front.Push(e)
	}
	if b.chunks.Len() == 0 {
		q.back = nil
	}
}

// Withdraw ends a subscription, so that no more of its messages are begun. They
// count until [Queue.Sweep] or a write takes them out.
func (q *Queue) Withdraw(s *Subscription) {
	s.withdrawn = true
	q.markStale()
}

// DropMessages withdraws all subscriptions, and keeps the replies.
func (q *Queue) DropMessages() {
	q.wants = max(q.wants, onlyReplies)
	q.markStale()
}

// Break withdraws everything, even half a frame, which leaves the stream fit only to be closed.
func (q *Queue) Break() {
	q.wants, q.offset, q.Blocked = nothing, 0, false
	q.markStale()
}

// Broken reports whether [Queue.Break] has been called.
func (q *Queue) Broken() bool { return q.wants == nothing }

func (q *Queue) markStale() {
	q.stale = true
	if q.back != nil {
		q.back.swept, q.back.sweeping = 0, true
	}
}

// Sweeping reports whether [Queue.Sweep] has anything to do.
func (q *Queue) Sweeping() bool { return q.stale || q.back != nil && q.back.sweeping }

// Sweep is one step of taking out what has been withdrawn.
func (q *Queue) Sweep(m *work.Meter) (more bool) {
	q.sweepFront(m)
	b := q.back
	if b == nil || !b.sweeping {
		return false
	}
	switch {
	case q.front.Len() <= frontSize-chunkSize:
		q.promote(m)
	case b.swept < b.chunks.Len():
		chunk := b.chunks.At(b.swept)
		if kept := q.filter(*chunk, m); len(kept) < len(*chunk) {
			b.capacity -= cap(*chunk)
			*chunk = slices.Clone(kept)
			b.capacity += cap(*chunk)
		}
		b.swept++
	}
	b.sweeping = b.swept < b.chunks.Len()
	return b.sweeping
}

// sweepFront keeps a frame that is partly written, since the stream needs its end.
func (q *Queue) sweepFront(m *work.Meter) {
	if !q.stale {
		return
	}
	q.stale = false
	m.Spend(2 * q.front.Len())
	for i, n := 0, q.front.Len(); i < n; i++ {
		e := q.front.Pop()
		switch {
		case !q.unwanted(&e):
		case i == 0 && q.offset > 0:
			q.shorten(&e, e.from, e.from+1)
		default:
			q.shorten(&e, e.from, e.from)
			continue
		}
		q.front.Push(e)
	}
}

// filter ends a chunk's unwanted entries, and returns the others in its place.
func (q *Queue) filter(chunk []entry, m *work.Meter) []entry {
	m.Spend(2 * len(chunk))
	return slices.DeleteFunc(chunk, func(e entry) bool {
		if !q.unwanted(&e) {
			return false
		}
		q.shorten(&e, e.from, e.from)
		return true
	})
}

func (q *Queue) unwanted(e *entry) bool {
	return q.wants == nothing || e.sub != nil && (q.wants == onlyReplies || e.sub.withdrawn)
}
