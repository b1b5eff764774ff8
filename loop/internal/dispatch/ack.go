package dispatch

import (
	"math"

	"xtomp/frame"
	"xtomp/limits"
)

// A heldAck is an ACK or NACK that has not gone to its owner yet.
type heldAck struct {
	kind    opKind
	seq, id uint64
}

func (c *Conn) ack(f *frame.Frame, tx *transaction) *limits.Error {
	name, present := ackID(f, c.version)
	if !present {
		return limits.IDRequired.Errorf("%s needs an id or message-id header", f.Command)
	}
	if err := checkLength("id", name); err != nil {
		return err
	}
	id, ok := frame.Number(name)
	if !ok || len(c.subs.ackOwners()) == 0 {
		return nil // it names no message that the connection holds
	}

	a := heldAck{kind: opAck, seq: c.seq, id: uint64(id)}
	if f.Command == frame.Nack {
		a.kind = opNack
		if requeue, _ := f.Get("requeue"); string(requeue) == "false" {
			a.kind = opReject
		}
	}
	switch s := c.session; {
	case tx != nil:
		c.chargeTransaction(tx, 64)
		tx.acks = append(tx.acks, a)
	case s.heldAcks.Len() > 0 || a.seq > c.firstUnacceptedSend():
		s.heldAcks.Push(a)
	default:
		c.passOn(a)
	}
	return nil
}

// firstUnacceptedSend returns a frame number from which ACKs must be held, so
// that a worker whose output is refused has not acknowledged its input. They
// are held rather than parked so that the SENDs behind them need not wait.
func (c *Conn) firstUnacceptedSend() uint64 {
	owners, first := c.subs.ackOwners(), uint64(math.MaxUint64)
	for _, f := range c.session.flights {
		if f.sends && (len(owners) != 1 || owners[0].owner != f.owner) {
			first = min(first, f.first)
		}
	}
	return first
}

// releaseAcks passes on the held ACKs whose earlier SENDs have been accepted.
func (c *Conn) releaseAcks() {
	s := c.session
	if s.heldAcks.Len() == 0 {
		return
	}
	for limit := c.firstUnacceptedSend(); s.heldAcks.Len() > 0 && s.heldAcks.At(0).seq < limit; {
		if a := s.heldAcks.Pop(); s.end == nil || a.seq < s.end.at {
			c.passOn(a)
		}
	}
}

// passOn gives an ACK to each owner that may know the id, which is nearly always one.
func (c *Conn) passOn(a heldAck) {
	for _, at := range c.subs.ackOwners() {
		c.batchFor(at.owner, a.seq).acknowledge(a)
	}
}
