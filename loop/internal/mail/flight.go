package mail

import (
	"sync/atomic"

	"xtomp/limits"
)

// A Flight is the part of a client's batch that its sender and its owner share.
// The owner answers it once. The sender's credit comes back once too, with the
// answer or later, when the last reference to the flight is released.
type Flight struct {
	// Sender is the record that loop Home keeps of the batch.
	Sender Handle
	Home   int
	// FirstError is the connection's, and is shared by all its flights.
	FirstError *FirstError
	// First is a frame number that none in the batch is below.
	First uint64

	// Refusal and Paid are the owner's to set. The sender reads them after the [Answer].
	Refusal Refusal
	Paid    bool

	// others counts the references beside the owner's: one for each loop with
	// subscribers, and one for each topic that is being paced.
	others atomic.Int32
}

// An Answer says that an owner has finished a flight's batch.
type Answer struct{ *Flight }

// A Credit says that a flight which was answered unpaid is now paid.
type Credit struct{ *Flight }

func (Answer) message() {}
func (Credit) message() {}

// Retain adds a reference. The caller must have one already.
func (f *Flight) Retain() { f.others.Add(1) }

// Release ends a reference, on any loop.
func (f *Flight) Release(p *Port) {
	if f.others.Add(-1) < 0 {
		p.Send(f.Home, Credit{f})
	}
}

// Answer ends the owner's reference, and tells the sender how the batch went.
func (f *Flight) Answer(p *Port, refusal Refusal) {
	f.Refusal, f.Paid = refusal, f.others.Add(-1) < 0
	p.Send(f.Home, Answer{f})
}

// A Refusal is the earliest frame of a batch that its owner refused, if Err is set.
type Refusal struct {
	Seq uint64
	Err *limits.Error
}

// A FirstError tells owners which of a connection's frames was refused, so that
// they drop the later ones that are already in the mail. Any loop may use it.
type FirstError struct {
	seq atomic.Uint64 // 0 for none
}

func (e *FirstError) lower(seq uint64) {
	for was := e.seq.Load(); was == 0 || seq < was; was = e.seq.Load() {
		if e.seq.CompareAndSwap(was, seq) {
			return
		}
	}
}

func (e *FirstError) allows(seq uint64) bool {
	refused := e.seq.Load()
	return refused == 0 || seq <= refused
}
