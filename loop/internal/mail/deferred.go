package mail

import (
	"iter"

	"xtomp/dest"
	"xtomp/internal/fifo"
)

// Deferred is one loop's mail that could not be done at once. A message that is
// too large for one step is deferred, and the mail behind it goes on. Only the mail
// that must follow it is deferred too: what concerns the same session, destination
// or audience. So a large job delays those who are part of it, and nobody else.
type Deferred struct {
	// SessionOf must be set. It is given this loop's handles for subscriptions and flights.
	SessionOf func(Handle) uint64

	ready  fifo.Queue[*deferred] // those that follow nothing, taking turns
	newest map[concern]*deferred
}

// A concern is something whose mail must stay in order. One field is set, unless
// it is session 0, which is the broker itself.
type concern struct {
	session     uint64
	destination string
	audience    *dest.Audience
}

type deferred struct {
	message   Message
	concerns  []concern
	waits     int // how many it follows
	followers []*deferred
}

func (all *Deferred) concernsOf(m Message) iter.Seq[concern] {
	return func(yield func(concern) bool) {
		switch m := m.(type) {
		case *Batch:
			more := yield(concern{session: m.Session})
			for i := m.Next; more && i < len(m.Ops); i++ {
				more = m.Ops[i].Name == nil || yield(concern{destination: string(m.Ops[i].Name)})
			}
		case *Parcel:
			more := yield(concern{session: m.Batch.Session})
			for i := 0; more && i < len(m.Casts); i++ {
				more = m.Casts[i].Audience == nil || yield(concern{audience: m.Casts[i].Audience})
			}
		case *Joined:
			_ = yield(concern{session: all.SessionOf(m.Subscription)}) && yield(concern{audience: m.Audience})
		case Gap:
			yield(concern{audience: m.Audience})
		case Answer:
			yield(concern{session: all.SessionOf(m.Sender)})
		case Notice:
			yield(concern{session: m.Session})
		case Barrier:
			yield(concern{})
		}
	}
}

// Empty reports whether nothing is deferred.
func (all *Deferred) Empty() bool { return len(all.newest) == 0 }

// HoldsUp reports whether a message must follow one that is deferred.
func (all *Deferred) HoldsUp(m Message) bool {
	for c := range all.concernsOf(m) {
		if all.newest[c] != nil {
			return true
		}
	}
	return false
}

// Add defers a message, behind those that it must follow. It returns the effort.
func (all *Deferred) Add(m Message) (effort int) {
	if all.newest == nil {
		all.newest = map[concern]*deferred{}
	}
	item := &deferred{message: m}
	for c := range all.concernsOf(m) {
		effort += 10
		before := all.newest[c]
		if before == item {
			continue
		}
		if before != nil {
			before.followers = append(before.followers, item)
			item.waits++
		}
		item.concerns, all.newest[c] = append(item.concerns, c), item
	}
	if item.waits == 0 {
		all.ready.Push(item)
	}
	return effort
}

// Ready reports whether [Deferred.Resume] has anything to do.
func (all *Deferred) Ready() bool { return all.ready.Len() > 0 }

// Resume gives one step to the message whose turn it is. One must be ready.
func (all *Deferred) Resume(step func(Message) (more bool)) {
	item := all.ready.Pop()
	more := step(item.message)
	if more {
		all.ready.Push(item)
	} else {
		all.finish(item)
	}
}

// finish lets go of a message that was taken from ready, and readies its followers.
func (all *Deferred) finish(item *deferred) {
	for _, c := range item.concerns {
		if all.newest[c] == item {
			delete(all.newest, c)
		}
	}
	for _, follower := range item.followers {
		follower.waits--
		if follower.waits == 0 {
			all.ready.Push(follower)
		}
	}
	if all.Empty() {
		*all = Deferred{SessionOf: all.SessionOf}
	}
}
