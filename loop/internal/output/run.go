// Package output is what a connection has yet to be written, and the making of
// its bytes. It knows nothing of sessions: a subscription is only a prefix and
// a few flags to it.
//
// A [Queue] refers to messages and does not copy them, so any number of
// laggards cost one copy. Bytes are made just before a write, by the loop's one
// [Writer], in the connection's [Framing].
//
// Everything here belongs to one loop. The messages in a [Run] are shared with
// other loops, and must not be changed.
package output

import (
	"bytes"
	"slices"
	"time"
	"unicode/utf8"
	"unsafe"

	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/limits"
)

// A Run is messages that go out one after another.
type Run struct {
	msgs  []dest.Message
	size  int    // the bytes of their Data
	lease *Lease // nil if the garbage collector is all it needs
	// Queued is when it was added to an output. Only faults set it.
	Queued time.Duration
	// Origin is set if its messages may be conflated.
	Origin *Origin
	// Replayed marks history, which goes at the socket's pace and so does not
	// count toward max_pending.
	Replayed bool
	// checked is set once binary lists the messages that are not valid UTF-8.
	checked bool
	binary  []int32
}

// NewRun returns a run of messages that are valid for as long as the lease, if any.
func NewRun(msgs []dest.Message, lease *Lease) Run {
	return Run{msgs: msgs, size: sizeOf(msgs), lease: lease}
}

// Messages returns the run's messages.
func (r *Run) Messages() []dest.Message { return r.msgs }

// Size returns the bytes of its messages.
func (r *Run) Size() int { return r.size }

// Release ends the caller's use of the run's lease.
func (r *Run) Release() { r.lease.Release() }

// isText reports whether a message can go in a WebSocket text frame. The run is
// checked for the first WebSocket subscriber, so it costs others nothing.
func (r *Run) isText(i int32) bool {
	if !r.checked {
		r.checked = true
		for j := range r.msgs {
			if !utf8.Valid(r.msgs[j].Data) {
				r.binary = append(r.binary, int32(j))
			}
		}
	}
	_, binary := slices.BinarySearch(r.binary, i)
	return !binary
}

// Copy returns a run of messages with memory of its own, which the caller must release.
func Copy(msgs []dest.Message, budget *limits.Budget) *Run {
	own := new(struct {
		Run
		Lease
		memory.Account
	})
	own.Run = NewRun(slices.Clone(msgs), &own.Lease)
	for i := range own.msgs {
		own.msgs[i].Data = bytes.Clone(msgs[i].Data)
	}
	own.Account = memory.Open(budget, limits.Working)
	own.Add(int(unsafe.Sizeof(*own)) + own.size + len(msgs)*2*int(unsafe.Sizeof(dest.Message{})))
	own.End = own.Close
	return &own.Run
}

// A Lease keeps the memory behind some runs. Its maker is its first user, and
// each entry in a queue is another. It is counted on one loop only, so that
// fan-out needs no atomic operation per subscriber.
type Lease struct {
	// End is called when the last user has gone. The lease is then as new.
	End    func()
	others int
}

// Release ends one use.
func (l *Lease) Release() {
	switch {
	case l == nil:
	case l.others > 0:
		l.others--
	default:
		l.End()
	}
}

func sizeOf(msgs []dest.Message) (size int) {
	for i := range msgs {
		size += len(msgs[i].Data)
	}
	return size
}

// A Subscription is what an output needs to know of one.
type Subscription struct {
	// Prefix starts each of its MESSAGE frames, through the subscription header.
	// Subscriptions with equal prefixes can be written the very same bytes.
	Prefix string
	// Progress is set if its messages are a queue's, which must hear of writes.
	Progress *Progress
	// Dropped and Gap are what its next message must report.
	Dropped uint32
	Gap     bool
	// Acks says that its messages carry an ack header.
	Acks bool
	// Binary says that its id is not valid UTF-8, so neither are its frames.
	Binary bool

	withdrawn bool
}

// Withdrawn reports whether [Queue.Withdraw] has ended it.
func (s *Subscription) Withdrawn() bool { return s.withdrawn }

// Progress is what has been written for a consumer since its queue was last told.
type Progress struct {
	Messages, Bytes int
	// Finishing may be set when it ends with a message partly written. Writing the rest clears it.
	Finishing bool
	// Local is for the caller.
	Local any
}
