package dispatch

import (
	"bytes"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/transaction"
)

// A target is where the loop's last SEND went. It is remembered, since the next
// frame usually goes the same way.
type target struct {
	intent.Target

	sender     uint64 // the connection that may send there; 0 if none is remembered
	since      uint64 // its first frame that did, with none to anywhere else since
	seq        uint64 // its last frame that did, which asks once for its head and once when whole
	repeatable uint64 // its last frame whose head may be taken again as it is
	ignored    bool   // the sender's screen has no interest in it, for the rest of this read
}

// resolve returns the target of the SEND that is frame seq, valid until the next call.
func (c *Conn) resolve(f *frame.Frame, seq uint64) (*target, *limits.Error) {
	to := &c.d.target
	if to.sender == c.id && to.seq == seq {
		return to, nil
	}
	name, present := intent.Destination(f)
	if to.sender == c.id && bytes.Equal(to.Written, name) {
		to.seq = seq
		return to, nil
	}
	if !present {
		return nil, intent.NoDestination(f)
	}
	return to, c.retarget(name, seq)
}

// retarget makes a destination the loop's target, for the SEND that is frame seq.
func (c *Conn) retarget(name []byte, seq uint64) *limits.Error {
	to := &c.d.target
	to.sender = 0
	if err := c.d.intent.Resolve(&to.Target, c.client(), name); err != nil {
		return err
	}
	to.sender, to.since, to.seq, to.repeatable, to.ignored = c.id, seq, seq, 0, false
	return nil
}

func (c *Conn) send(f *frame.Frame, has intent.Options, tx *transaction.Transaction) *limits.Error {
	to, err := c.resolve(f, c.seq)
	switch {
	case err != nil:
		return err
	case !to.Plain || !has.Plain():
		return c.sendInFull(to, f, has, tx)
	case c.mustWaitToSend(&to.First):
		return errWait
	}
	c.publish(&to.First, f, c.seq > to.since)
	if !has.Receipt {
		to.repeatable = c.seq
	}
	return nil
}

// publish adds a SEND to the batch for its owner. The message is valid until the next is added.
func (c *Conn) publish(to *route.Target, f *frame.Frame, again bool) *dest.Message {
	b := c.batchFor(to.Owner, c.seq)
	if len(b.Messages) == 0 {
		flightOf(b).sends = true
	}
	return b.Publish(&to.Address, c.seq, again, b.Encode(&to.Encoder, f))
}

// sendInFull is send for a frame or a destination that asks for more than delivery.
func (c *Conn) sendInFull(to *target, f *frame.Frame, has intent.Options, tx *transaction.Transaction) *limits.Error {
	if to.First.Kind == route.Token {
		return c.renewToken(f.Body, tx != nil)
	}
	copied := 0
	for i, t := range to.All {
		copied = i * len(f.Body)
		if tx == nil && c.mustWaitToSend(t) {
			return errWait // before the headers are edited, since the frame will come again
		}
	}
	if tx == nil && !c.hasRoomForCopies(copied) {
		return c.noRoomForFrame()
	}
	declared := to.First.Declaration
	asked, err := c.d.intent.Send(&to.Target, c.client(), f, has)
	if err != nil {
		return err
	}
	if to.First.Declaration != declared {
		to.since = c.seq
		c.noteDeclaration(to.First.Declaration)
	}
	for i, t := range to.All {
		if i > 0 {
			c.d.meter.Spend(frameEffort*(1+len(f.Headers)) + len(f.Body)/32)
		}
		switch {
		case asked.Stale && !t.Route.Rule.Queue:
		case tx != nil:
			if err := tx.Send(t, f, asked.Message, c.hoard().MayGrow); err != nil {
				return err
			}
		default:
			m := c.publish(t, f, c.seq > to.since && !to.Composite())
			asked.Data = m.Data
			*m = asked.Message
		}
	}
	return nil
}

// noteDeclaration remembers that an exclusive queue must end with the connection.
func (c *Conn) noteDeclaration(q *dest.Declaration) {
	if q != nil && q.Exclusive {
		c.needExtra().ownsQueues = true
	}
}
