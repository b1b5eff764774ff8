package owner

import (
	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// An Outcome is what became of replies to a temporary queue with a subscriber.
type Outcome uint8

// The outcomes.
const (
	Stored   Outcome = iota
	NoMemory         // the broker is full, which may or may not be the requester's doing
	Overflow         // the queue is full, or the responder can no longer be refused
)

// reply runs on the requester's loop. It feeds the requester's subscription
// like any queue or topic, or else casts to the connection as if it had one. Promised
// replies are part of a commit, and have their memory already.
func (o *Owner) reply(b *mail.Batch, to *route.Address, msgs []dest.Message, promised bool) (int, *limits.Error) {
	status, _ := o.Table.Status(string(to.Name))
	if status.Subscribers == 0 {
		o.accepted += uint64(len(msgs))
		o.cast(o.Port.Index, b, mail.Cast{Messages: msgs, Topic: to.Name, Route: to.Route})
		return len(msgs), nil
	}
	if !to.Route.Rule.Queue {
		defer o.Pack(b, to)
		return o.Table.Publish(to.Name, msgs)
	}
	publish := o.Table.Publish
	if promised {
		publish = o.publishPromised
	}
	done, err := publish(to.Name, msgs)
	outcome := Overflow
	if err == nil {
		outcome = Stored
	} else if !promised && status.Depth+done < o.Settings.Temp.MaxMessages {
		outcome = NoMemory
	}
	// A responder serves many, and must not pay for one who leaves its replies lying.
	session, temp := route.SplitPrivate(to.Name)
	closed := o.Replied(session, temp, msgs[:done], outcome)
	if closed {
		o.Discard(len(msgs) - done)
		return len(msgs), nil
	}
	return done, err
}

func (o *Owner) publishPromised(name []byte, msgs []dest.Message) (int, *limits.Error) {
	room, err := o.Table.Reserve(name, msgs)
	if err != nil {
		return 0, err
	}
	o.Table.Commit(room, msgs)
	return len(msgs), nil
}
