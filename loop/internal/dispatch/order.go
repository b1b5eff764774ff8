package dispatch

import (
	"math"
	"slices"

	"xtomp/frame"
	"xtomp/internal/reason"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/pace"
	"xtomp/loop/internal/route"
)

// A connection's frames go to different owners, who work at their own pace.
// This file makes it look as if they took effect in order, wherever a client
// could tell the difference. Frames for one owner need no help: mail is FIFO.

// A flight is the sender's record of a batch.
type flight struct {
	mail.Flight
	conn  *Conn
	owner int
	size  int
	sends bool // it has a SEND
	joins bool // it has a SUBSCRIBE
}

type receipt struct {
	seq uint64
	id  string
}

// batchFor returns the batch that this connection is filling for an owner, to
// be given an op for frame seq. The event must end with sendBatches.
func (c *Conn) batchFor(owner int, seq uint64) *mail.Batch {
	d := c.d
	b := d.batches.For(owner)
	if b == nil {
		w, f := c.needWork(), &flight{conn: c, owner: owner}
		f.Sender, f.Home, f.FirstError, f.First = f, d.index, &w.firstError, seq
		w.flights = append(w.flights, f)
		b = mail.NewBatch(d.readSize)
		b.Session, b.Flight = c.id, &f.Flight
		d.batches.Start(owner, b)
	}
	b.Flight.First = min(b.Flight.First, seq)
	return b
}

func flightOf(b *mail.Batch) *flight { return b.Flight.Sender.(*flight) }

// ask sends an owner a request as part of frame c.seq.
func (c *Conn) ask(owner int, r mail.Request) *flight {
	b := c.batchFor(owner, c.seq)
	b.Ask(c.seq, r)
	return flightOf(b)
}

// cleanUp is ask for a request that must be granted even if an earlier frame is refused.
func (c *Conn) cleanUp(owner int, r mail.Request) { c.batchFor(owner, c.seq).Ask(0, r) }

// sendBatches mails the batches that the connection has filled.
func (c *Conn) sendBatches() {
	d := c.d
	d.batches.Drain(func(owner int, b *mail.Batch) {
		const opSize = 32 // so that ACKs, which have no bytes, still use credit
		f := flightOf(b)
		f.size = b.Size + opSize*(len(b.Ops)+len(b.IDs))
		c.work.inFlight += f.size
		d.inFlight += f.size
		if f.sends {
			c.noteTargets(owner, b)
		}
		d.port.Send(owner, b.Seal(&d.group.Memory))
	})
}

func (f *flight) session() uint64 { return f.conn.id }

// answered follows the owner's [mail.Answer].
func (f *flight) answered() {
	c := f.conn
	c.work.flights = slices.DeleteFunc(c.work.flights, func(other *flight) bool { return other == f })
	if f.Refusal.Err != nil {
		c.fail(f.Refusal.Seq, f.Refusal.Err)
	}
	if f.Paid {
		f.paid()
	}
	if f.joins && c.d.intent.Dialect.ReceiptFirst {
		c.sendReceipts() // a paused consumer's first messages may be next in the mail
	}
	c.poke()
}

// paid gives the sender its credit back.
func (f *flight) paid() {
	c := f.conn
	c.work.inFlight -= f.size
	c.d.inFlight -= f.size
	c.poke()
}

// mustWaitToSend holds a SEND back until the connection's SUBSCRIBEs are in
// place, so that a reply cannot beat its subscription, and until its ACKs have
// made room in what may be the same queue.
func (c *Conn) mustWaitToSend(to *route.Target) bool {
	w := c.work
	if w.heldAcks.Len() > 0 && to.Route.Rule.Queue && c.out.Subs.AcksAt(to.Owner) {
		return true
	}
	if w.joining {
		w.joining = c.awaitsJoin()
	}
	return w.joining && slices.ContainsFunc(w.flights, func(f *flight) bool { return f.joins && f.owner != to.Owner })
}

// firstUnsettled returns the earliest frame that may not have had its effect.
func (c *Conn) firstUnsettled() uint64 {
	w, first := c.work, uint64(math.MaxUint64)
	for _, f := range w.flights {
		first = min(first, f.First)
	}
	if w.heldAcks.Len() > 0 {
		first = min(first, w.heldAcks.At(0).seq)
	}
	if w.committing != nil {
		first = min(first, w.committing.seq)
	}
	if w.end != nil {
		first = min(first, w.end.at)
		if c.out.Subs.Count() > 0 && w.end.reason == reason.Disconnect {
			first = min(first, c.seq) // its subscriptions have yet to end
		}
	}
	return first
}

// sendReceipts sends those whose frames, and all before them, have had their effect.
func (c *Conn) sendReceipts() {
	w := c.work
	if w == nil || w.receipts.Len() == 0 {
		return
	}
	d := c.d
	for limit := c.firstUnsettled(); w.receipts.Len() > 0 && w.receipts.At(0).seq < limit; {
		id := frame.Header{Name: []byte("receipt-id"), Value: []byte(w.receipts.Pop().id)}
		d.scratch = append(id.Append(append(d.scratch[:0], "RECEIPT\n"...), c.out.Version), '\n', 0)
		c.out.Reply(d.scratch)
	}
}

// noteTargets follows each batch of SENDs. A connection stays small until it has
// shown that it may be worth pacing.
func (c *Conn) noteTargets(owner int, b *mail.Batch) {
	if c.seq >= fewFrames || c.work.inFlight >= connectionWindow/8 {
		if x := c.needExtra(); x.recent == nil {
			x.recent = new(pace.Recent)
		}
		c.extra.recent.Note(b, owner, c.d.now)
	}
}

// askWhoIsStarved follows a [mail.Waiting].
func (c *Conn) askWhoIsStarved(m mail.Waiting) {
	if c.paused && c.extra != nil && c.extra.recent != nil {
		c.d.out.Pacers.PassOn(m, c.extra.recent, c.heard)
	}
}
