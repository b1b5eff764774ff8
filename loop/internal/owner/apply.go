package owner

import (
	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// apply does a batch's ops in order, for as long as the turn allows.
func (o *Owner) apply(b *mail.Batch) (more bool) {
	defer func() {
		if fault := o.Recovered(recover()); fault != nil && b.Flight != nil {
			b.Refuse(b.Flight.First, fault)
		}
		// What follows from a frame is mailed before the answer that leads to its receipt.
		o.CarryOut()
		if !more {
			o.Finish(b)
		}
	}()
	if !b.Numbered {
		b.Numbered = true
		o.Number(b.Messages)
	}
	for b.Next < len(b.Ops) {
		op := &b.Ops[b.Next]
		if op.Begun || b.Allows(op) {
			finished := o.doSome(b, op)
			if !finished {
				return true
			}
		}
		b.Next++
		if o.Work.Exhausted() {
			break
		}
	}
	return b.Next < len(b.Ops)
}

// Number gives messages their ids.
func (o *Owner) Number(msgs []dest.Message) {
	if n := uint64(len(msgs)); n > 0 {
		dest.Number(msgs, o.MessageIDs.Add(n)-n)
	}
}

// Finish answers a batch and releases it.
func (o *Owner) Finish(b *mail.Batch) {
	if b.Flight != nil {
		b.Flight.Answer(o.Port, b.Refusal)
	} else if b.Refusal.Err != nil {
		o.Discard(1)
	}
	b.Release()
}

// Do does one op, whose messages have been numbered. If it meets a refusal, it
// returns how many of the op's frames were done before that.
func (o *Owner) Do(b *mail.Batch, op *mail.Op) (done int, err *limits.Error) {
	o.Work.Spend(10 * int(1+op.To-op.From))
	o.Table.Sender = b.Session
	if op.Owed {
		return o.settleOwed(b.Session, op.Kind, b.IDs[op.From:op.To])
	}
	switch op.Kind {
	case mail.Publish:
		return o.Publish(b, &op.Address, b.Messages[op.From:op.To])
	case mail.Ack:
		o.Table.Ack(b.Session, b.IDs[op.From:op.To]...)
	case mail.Nack, mail.Reject:
		for _, id := range b.IDs[op.From:op.To] {
			o.Table.Nack(b.Session, id, op.Kind == mail.Nack)
		}
	case mail.Ask:
		if commit, ok := op.Request.(mail.Commit); ok {
			o.commitReplies(b, commit.Part, b.Messages[op.From:op.To])
		} else {
			err = o.Grant(op.Request)
		}
	}
	return 0, err
}

// Publish offers some of a batch's messages to their address. It returns how
// many were taken, and why the next was not.
func (o *Owner) Publish(b *mail.Batch, to *route.Address, msgs []dest.Message) (done int, err *limits.Error) {
	switch to.Kind {
	case route.Configured:
		o.Table.Sender = b.Session
		done, err = o.Table.Publish(to.Name, msgs)
		o.Pack(b, to)
		return done, err
	case route.Reply:
		return o.reply(b, to, msgs, false)
	default:
		return len(msgs), nil
	}
}

// reserve leaves a part with no room if its messages are to be dropped.
func (o *Owner) reserve(p *mail.Part) *limits.Error {
	o.Work.Spend(10 * len(p.Messages))
	admitted, err := o.admit(&p.To, len(p.Messages))
	if admitted {
		p.Room, err = o.Table.Reserve(p.To.Name, p.Messages)
	}
	return err
}

// commitReplies commits a part that has no room reserved.
func (o *Owner) commitReplies(b *mail.Batch, p *mail.Part, msgs []dest.Message) {
	defer p.Account.Close()
	if p.To.Kind == route.Reply {
		_, _ = o.reply(b, &p.To, msgs, true) // only the requester can be at fault
	}
}

// Grant does a request that has no messages.
func (o *Owner) Grant(request mail.Request) (err *limits.Error) {
	switch r := request.(type) {
	case *mail.Join:
		var joined *mail.Joined
		if joined, err = o.Join(r); err == nil {
			o.Tell(r.Place, joined)
		}
	case mail.Leave:
		watcher := o.unwatch(r)
		if !watcher {
			o.Table.Leave(r.Audience)
		}
	case mail.Attend:
		o.attend(r)
	case mail.Review:
		o.Table.Review(r.Viewer, r.Consumes)
	case mail.Consume:
		err = o.consume(r)
	case mail.Recheck:
		o.recheck(r)
	case mail.Delete:
		err = o.Table.DeleteQueue(r.Name, r.User)
	case mail.Depart:
		o.Table.Disconnect(r.Session)
	case mail.Written:
		fitWindow(r.Consumer, -min(r.Bytes, r.Unwritten))
		o.Table.Written(&r.Consumer.Consumer, r.Messages, r.Bytes)
	case mail.Cancel:
		fitWindow(r.Consumer, -r.Unwritten)
		o.Table.Cancel(&r.Consumer.Consumer, r.Partial, r.Finishing)
	case mail.Withheld:
		o.Table.Withhold(&r.Consumer.Consumer, r.ID)
	case mail.Abandon:
		o.Table.Cancel(&r.Consumer.Consumer, true, false)
	case mail.Reserve:
		err = o.reserve(r.Part)
	case mail.Unreserve:
		o.Table.Unreserve(r.Room)
	case mail.Census:
		o.census(r)
	}
	return err
}
