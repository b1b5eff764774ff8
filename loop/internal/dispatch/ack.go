package dispatch

import (
	"math"

	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/transaction"
)

// A heldAck is an ACK or NACK that has not gone to its owner yet.
type heldAck struct {
	kind    mail.Kind
	owed    bool
	seq, id uint64
}

func (c *Conn) ack(f *frame.Frame, tx *transaction.Transaction) *limits.Error {
	name, present := intent.AckID(f, c.out.Version)
	if !present {
		return limits.IDRequired.Errorf("%s needs an id or message-id header", f.Command)
	}
	if err := route.CheckLength("id", name); err != nil {
		return err
	}
	id, ok := frame.Number(name)
	a := heldAck{kind: mail.Ack, owed: c.d.intent.Dialect.Foreign && c.acksAreChecked(), seq: c.seq, id: uint64(id)}
	if f.Command == frame.Nack {
		if err := c.d.intent.Dialect.CheckNack(c.out.Version); err != nil {
			return err
		}
		a.kind = mail.Nack
		if !c.d.intent.Dialect.Requeues(f) {
			a.kind = mail.Reject
		}
	}
	if !ok || len(c.out.Subs.AckOwners()) == 0 { // it names no message that the connection holds
		if a.owed {
			return c.d.intent.Dialect.NotOwed(string(name))
		}
		return nil
	}
	if tx != nil {
		tx.Acknowledge(transaction.Ack{Kind: a.kind, ID: a.id})
		if !a.owed {
			return nil
		}
		a.kind = mail.Owe // it is checked now, since nothing can be refused once a commit is decided
	}
	if w := c.work; w.heldAcks.Len() > 0 || a.seq > c.firstUnacceptedSend() {
		w.heldAcks.Push(a)
	} else {
		c.passOn(a)
	}
	return nil
}

// acksAreChecked reports whether one owner knows of every ACK that the connection can owe.
func (c *Conn) acksAreChecked() bool {
	return len(c.out.Subs.AckOwners()) <= 1 && (c.extra == nil || !c.extra.acksFreely)
}

// firstUnacceptedSend returns a frame number from which ACKs must be held, so
// that a worker whose output is refused has not acknowledged its input. They
// are held rather than parked so that the SENDs behind them need not wait.
func (c *Conn) firstUnacceptedSend() uint64 {
	owners, first := c.out.Subs.AckOwners(), uint64(math.MaxUint64)
	for _, f := range c.work.flights {
		if f.sends && (len(owners) != 1 || owners[0].Owner != f.owner) {
			first = min(first, f.First)
		}
	}
	return first
}

// releaseAcks passes on the held ACKs whose earlier SENDs have been accepted.
func (c *Conn) releaseAcks() {
	w := c.work
	if w.heldAcks.Len() == 0 {
		return
	}
	for limit := c.firstUnacceptedSend(); w.heldAcks.Len() > 0 && w.heldAcks.At(0).seq < limit; {
		a := w.heldAcks.Pop()
		if w.end == nil || a.seq < w.end.at {
			c.passOn(a)
		}
	}
}

// passOn gives an ACK to each owner that may know the id, which is nearly always one.
func (c *Conn) passOn(a heldAck) {
	for _, at := range c.out.Subs.AckOwners() {
		c.batchFor(at.Owner, a.seq).Acknowledge(a.kind, a.owed, a.seq, a.id)
	}
}
