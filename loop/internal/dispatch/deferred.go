package dispatch

import (
	"iter"

	"xtomp/dest"
	"xtomp/internal/fifo"
	"xtomp/loop/internal/mail"
)

// A message that is too large for one step is deferred, and the mail behind it
// goes on. Only the mail that must follow it is deferred too: what concerns the
// same session, destination or audience. So a large job delays those who are
// part of it, and nobody else.
type deferredMail struct {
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
	message   mail.Message
	concerns  []concern
	waits     int // how many it follows
	followers []*deferred
}

func concernsOf(m mail.Message) iter.Seq[concern] {
	return func(yield func(concern) bool) {
		switch m := m.(type) {
		case *mail.Batch:
			more := yield(concern{session: m.Session})
			for i := m.Next; more && i < len(m.Ops); i++ {
				more = m.Ops[i].Name == nil || yield(concern{destination: string(m.Ops[i].Name)})
			}
		case *mail.Parcel:
			more := yield(concern{session: m.Batch.Session})
			for i := 0; more && i < len(m.Casts); i++ {
				more = m.Casts[i].Audience == nil || yield(concern{audience: m.Casts[i].Audience})
			}
		case *mail.Joined:
			_ = yield(concern{session: m.Subscription.(*subscription).conn.id}) && yield(concern{audience: m.Audience})
		case mail.Gap:
			yield(concern{audience: m.Audience})
		case mail.Answer:
			yield(concern{session: m.Sender.(sender).session()})
		case mail.Notice:
			yield(concern{session: m.Session})
		case mail.Barrier:
			yield(concern{})
		}
	}
}

func (all *deferredMail) empty() bool { return len(all.newest) == 0 }

// holdsUp reports whether a message must follow one that is deferred.
func (all *deferredMail) holdsUp(m mail.Message) bool {
	for c := range concernsOf(m) {
		if all.newest[c] != nil {
			return true
		}
	}
	return false
}

// add defers a message, behind those that it must follow. It returns the effort.
func (all *deferredMail) add(m mail.Message) (effort int) {
	if all.newest == nil {
		all.newest = map[concern]*deferred{}
	}
	item := &deferred{message: m}
	for c := range concernsOf(m) {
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

// finish lets go of a message that was taken from ready, and readies its followers.
func (all *deferredMail) finish(item *deferred) {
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
	if all.empty() {
		*all = deferredMail{}
	}
}
