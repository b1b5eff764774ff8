package owner

import (
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// doSome does as much of an op as the turn allows, and leaves in it what is
// still to do.
func (o *Owner) doSome(b *mail.Batch, op *mail.Op) (finished bool) {
	if op.Kind == mail.Publish && op.Address.Kind == route.Configured {
		return o.publishSome(b, op)
	}
	switch r := op.Request.(type) {
	case mail.Commit:
		if r.Room != nil {
			return o.commitSome(b, op, r.Part)
		}
	case *mail.Join:
		op.Begun = o.Table.Gather(&r.Join)
		if op.Begun {
			return false
		}
	}
	return o.doFew(b, op)
}

// doFew does an op a few frames at a time, since any one of them can cost a lot: a NACK
// may copy a large message, and a reply may meet many selectors.
func (o *Owner) doFew(b *mail.Batch, op *mail.Op) (finished bool) {
	few := int32(1)
	switch {
	case op.Kind == mail.Ask:
		few = op.To - op.From
	case op.Kind == mail.Ack, op.Kind == mail.Publish && op.Route.Rule.Queue:
		few = 256
	}
	for end := op.To; ; {
		op.To = min(end, op.From+few)
		done, err := o.Do(b, op)
		if err != nil {
			b.Refuse(op.Seq+uint64(done), err)
		}
		if err != nil || op.To == end {
			return true
		}
		op.Seq, op.From, op.To = op.Seq+uint64(few), op.To, end
		if o.Work.Exhausted() {
			return false
		}
	}
}

func (o *Owner) publishSome(b *mail.Batch, op *mail.Op) (finished bool) {
	admitted, err := o.admit(&op.Address, int(op.To-op.From))
	if !admitted {
		if err != nil {
			b.Refuse(op.Seq, err)
		}
		return true
	}
	o.Table.Sender = b.Session
	done, err := o.Table.PublishSome(op.Name, b.Messages[op.From:op.To])
	o.Work.Spend(10 * (1 + done))
	o.Pack(b, &op.Address)
	if err != nil {
		b.Refuse(op.Seq+uint64(done), err)
		return true
	}
	if op.From += int32(done); op.Seq != 0 {
		op.Seq += uint64(done)
	}
	return op.From == op.To
}

func (o *Owner) commitSome(b *mail.Batch, op *mail.Op, p *mail.Part) (finished bool) {
	o.Table.Sender = b.Session
	msgs := b.Messages[op.From:op.To]
	done := o.Table.CommitSome(p.Room, msgs)
	o.Work.Spend(10 * (1 + done))
	o.Pack(b, &p.To)
	if done == len(msgs) {
		p.Account.Close()
		return true
	}
	p.Account.Add(-min(p.Account.Held(), mail.SizeOf(msgs[:done])))
	op.From, op.Begun = op.From+int32(done), true
	return false
}
