package output

import (
	"sync"
	"unsafe"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/fifo"
)

// A Queue is one connection's output. The zero value is empty and holds no memory.
type Queue struct {
	// What fan-out touches comes first, to share a cache line.
	front   fifo.Queue[entry]
	pending int // bytes that count toward max_pending
	// Version and Framing say how frames are spelled and wrapped.
	Version frame.Version
	Framing Framing
	// Blocked says that the socket is full. A write sets it, and the caller clears it.
	Blocked bool
	wary    bool // the socket has been full since the queue was last empty
	stale   bool // front may have entries that are no longer wanted
	wants   wanted

	back    *backlog // nil unless front has overflowed
	offset  int      // bytes of the first frame that are written
	replies int      // the part of pending that is not messages
	lent    int      // the part of pending that queues still hold
	replay  int      // bytes of history, which are no part of pending
}

// wanted says what a queue still writes.
type wanted uint8

const (
	everything wanted = iota
	onlyReplies
	nothing
)

// An entry is a stretch of an output: part of a run, for one subscription. With
// no subscription it is bytes that are ready for the wire.
type entry struct {
	run      *Run
	sub      *Subscription
	from, to int32
	// What the first of its messages must report.
	dropped uint32
	gap     bool
}

// Empty reports whether there is nothing to write or to sweep.
func (q *Queue) Empty() bool { return q.front.Len() == 0 && q.back == nil }

// Long reports whether the queue has so many entries that it is better written
// now, before the references outweigh the messages.
func (q *Queue) Long() bool { return q.front.Len() >= longQueue }

const longQueue = 512

// Lag returns the bytes that count toward max_pending. What queues have given the
// connection is not among them, since their window bounds that, and nor is history.
func (q *Queue) Lag() int { return q.pending - q.lent }

// Bytes returns the size of all that is waiting.
func (q *Queue) Bytes() int { return q.pending + q.replay }

// Replies returns the bytes that are not messages.
func (q *Queue) Replies() int { return q.replies }

// Topical returns the bytes of topics' messages, history included.
func (q *Queue) Topical() int { return q.Bytes() - q.lent - q.replies }

// Cost returns the memory that the queue keeps for itself. Its messages are
// shared, and counted where they are.
func (q *Queue) Cost() int {
	entries := q.front.Cap()
	if q.back != nil {
		entries += q.back.capacity
	}
	return entries*int(unsafe.Sizeof(entry{})) + 2*q.replies // a reply's buffer grows by doubling
}

// Roomy reports whether [Queue.Trim] would free much.
func (q *Queue) Roomy() bool { return q.front.Cap() > 2*longQueue && q.Empty() }

// Trim frees the memory of a queue that is empty.
func (q *Queue) Trim() {
	if q.Empty() {
		q.front = fifo.Queue[entry]{}
	}
}

// Push adds a run for a subscription, and reports whether [Queue.Cost] has grown.
// It must not follow [Queue.DropMessages].
func (q *Queue) Push(r *Run, s *Subscription) (grew bool) {
	if r.lease != nil {
		r.lease.others++
	}
	e := entry{run: r, sub: s, to: int32(len(r.msgs)), dropped: s.Dropped, gap: s.Gap}
	s.Dropped, s.Gap = 0, false
	q.count(&e, r.size+len(r.msgs)*len(s.Prefix))
	if q.front.Len() == q.front.Cap() || q.back != nil {
		return q.grow(e)
	}
	q.front.Push(e)
	return false
}

// count adds bytes of an entry to the totals, or takes them off.
func (q *Queue) count(e *entry, bytes int) {
	if e.run.Replayed {
		q.replay += bytes
		return
	}
	q.pending += bytes
	if e.sub == nil {
		q.replies += bytes
	} else if e.sub.Progress != nil {
		q.lent += bytes
	}
}

// shorten takes messages off either end of an entry, and returns the bytes of their Data.
func (q *Queue) shorten(e *entry, from, to int32) int {
	r, size := e.run, e.run.size
	gone := int(e.to - e.from - (to - from))
	if gone != len(r.msgs) {
		size = sizeOf(r.msgs[e.from:from]) + sizeOf(r.msgs[to:e.to])
	}
	if e.sub == nil {
		q.count(e, -size)
	} else {
		q.count(e, -size-gone*len(e.sub.Prefix))
	}
	if from != e.from {
		e.dropped, e.gap = 0, false
	}
	e.from, e.to = from, to
	if from == to {
		r.lease.Release()
	}
	return size
}

// Unfinished returns the subscription whose message is partly written, or nil.
func (q *Queue) Unfinished() *Subscription {
	if q.offset == 0 {
		return nil
	}
	return q.front.At(0).sub
}

// Raw adds a copy of bytes that need no framing, in the last entry if it can.
func (q *Queue) Raw(bytes []byte) {
	const longest = 32 << 10
	if len(bytes) == 0 || q.Broken() {
		return
	}
	e := q.last()
	if e == nil || e.sub != nil || e.run.size >= longest {
		q.grow(entry{run: newReplies(), to: 1})
		e = q.last()
	}
	e.run.msgs[0].Data = append(e.run.msgs[0].Data, bytes...)
	e.run.size += len(bytes)
	q.count(e, len(bytes))
}

// replies is a run for [Queue.Raw], with room for a usual reply. They are recycled, since
// garbage made at each CONNECT would lie between the connections and keep their pages resident.
type replies struct {
	Run
	Lease
	one  [1]dest.Message
	room [160]byte
}

var spareReplies sync.Pool

// newReplies returns an empty run, whose one user is the entry that will have it.
func newReplies() *Run {
	r, _ := spareReplies.Get().(*replies)
	if r == nil {
		r = new(replies)
		r.End = func() {
			r.one[0].Data = nil // it may have outgrown its room
			spareReplies.Put(r)
		}
	}
	r.one[0].Data, r.Run = r.room[:0], Run{msgs: r.one[:], lease: &r.Lease}
	return &r.Run
}
