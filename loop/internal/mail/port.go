// Package mail is all that passes between a broker's loops, and the mailboxes
// that carry it. It knows nothing of who handles what.
//
// A connection's loop sends an owner a [Batch] of operations, or a [Notice]. The
// owner sends back an [Answer], and to its subscribers' loops a [Parcel],
// [Joined], [Consuming] or [Delivery]. Mail from one loop to another arrives in
// the order in which it was sent.
//
// Sending a value hands it over, with what it points to, unless its comment
// says that it is shared. A [Handle] is never handed over.
package mail

import (
	"slices"
	"sync/atomic"
)

// A Message is any of this package's types that can be mailed by itself.
type Message interface{ message() }

// A Handle stands for something of one loop's, such as a subscription. Other
// loops only keep it and mail it back.
type Handle any

// A Task is a function to run on the receiving loop. It is for the rare work
// that a package asks of itself on another loop, and for callers off the loops.
type Task func()

// A Barrier is a task that runs only once the broker's own messages that were mailed
// before it have been fanned out, however many turns that takes.
type Barrier func()

func (Task) message()    {}
func (Barrier) message() {}

// A Port is one loop's mailbox, and its way to the others. The mailbox takes
// no lock and has no bound of its own, so that sending never blocks: credit
// bounds what clients can cause to be sent.
type Port struct {
	// Index is the loop's place among all of them.
	Index int

	all    []*Port
	owed   []int // loops that it has mailed and not woken
	wake   func()
	newest atomic.Pointer[envelope]
	oldest *envelope   // taken out of the mailbox and not yet received
	spare  []*envelope // received, and kept for what this loop sends
}

type envelope struct {
	message Message
	next    *envelope
}

// Connect returns one port for each function, which must wake that port's loop.
func Connect(wakers []func()) []*Port {
	all := make([]*Port, len(wakers))
	for i, wake := range wakers {
		all[i] = &Port{Index: i, all: all, wake: wake}
	}
	return all
}

// Post puts a message in this port's mailbox. Any goroutine may call it; the
// other methods are for the port's own loop.
func (p *Port) Post(m Message) {
	p.put(&envelope{message: m})
	p.wake()
}

// Send mails a loop, and wakes nobody. Before it sleeps, the sender must see to all
// that [Port.Owed] returns, and to its own mail if any is [Port.Waiting].
func (p *Port) Send(to int, m Message) {
	var e *envelope
	if last := len(p.spare) - 1; last >= 0 {
		e, p.spare = p.spare[last], p.spare[:last]
	} else {
		e = new(envelope)
	}
	e.message = m
	p.all[to].put(e)
	if to != p.Index && !slices.Contains(p.owed, to) {
		p.owed = append(p.owed, to)
	}
}

// Owed returns the other loops that have been sent mail since the last call. The
// result is valid until the next Send.
func (p *Port) Owed() (loops []int) {
	loops, p.owed = p.owed, p.owed[:0]
	return loops
}

func (p *Port) put(e *envelope) {
	for {
		e.next = p.newest.Load()
		if p.newest.CompareAndSwap(e.next, e) {
			return
		}
	}
}

// Receive returns the oldest message, or nil if there is none.
func (p *Port) Receive() Message {
	if p.oldest == nil && p.newest.Load() != nil {
		for e := p.newest.Swap(nil); e != nil; {
			e.next, p.oldest, e = p.oldest, e, e.next
		}
	}
	e := p.oldest
	if e == nil {
		return nil
	}
	m := e.message
	p.oldest, *e = e.next, envelope{}
	if len(p.spare) < 64 {
		p.spare = append(p.spare, e)
	}
	return m
}

// Waiting reports whether there is a message to receive.
func (p *Port) Waiting() bool { return p.oldest != nil || p.newest.Load() != nil }

// Drafts hold what is being put together for each loop.
type Drafts[T any] struct {
	byLoop []*T
	used   []int
}

// NewDrafts returns empty drafts for so many loops.
func NewDrafts[T any](loops int) Drafts[T] { return Drafts[T]{byLoop: make([]*T, loops)} }

// For returns the draft for a loop, or nil.
func (d *Drafts[T]) For(loop int) *T { return d.byLoop[loop] }

// Start sets the draft for a loop that has none.
func (d *Drafts[T]) Start(loop int, draft *T) { d.byLoop[loop], d.used = draft, append(d.used, loop) }

// Drain takes the drafts out, in the order in which they were started.
func (d *Drafts[T]) Drain(send func(loop int, draft *T)) {
	for _, loop := range d.used {
		draft := d.byLoop[loop]
		d.byLoop[loop] = nil
		send(loop, draft)
	}
	d.used = d.used[:0]
}
