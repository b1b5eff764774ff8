package owner

import (
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// doSome does as much of an op as the turn allows, and leaves in it what is
// still to do. The ops that can be large are the three that it knows.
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
	done, err := o.Do(b, op)
	if err != nil {
		b.Refuse(op.Seq+uint64(done), err)
	}
	return true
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
