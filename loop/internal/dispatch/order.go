package dispatch

import (
	"math"
	"slices"
	"sync/atomic"

	"xtomp/frame"
	"xtomp/limits"
)

// A connection's frames go to different owners, who work at their own pace.
// This file makes it look as if they took effect in order, wherever a client
// could tell the difference. Frames for one owner need no help: mail is FIFO.

// A flight is the sender's record of a batch. The owner answers it once, and
// its credit comes back once, with the answer or later.
type flight struct {
	conn    *Conn
	verdict *verdict
	owner   int
	first   uint64 // no frame in it is earlier than this one
	size    int
	sends   bool // it has a SEND
	joins   bool // it has a SUBSCRIBE

	// debts counts who has yet to do their part before credit returns: the
	// owner, each loop with subscribers, and each topic that is being paced.
	debts atomic.Int32
}

// A verdict tells owners which of a connection's frames was refused, so that
// they drop the later ones that are already in the mail.
type verdict struct {
	refused atomic.Uint64 // 0 for none
}

func (v *verdict) refuse(seq uint64) {
	for was := v.refused.Load(); was == 0 || seq < was; was = v.refused.Load() {
		if v.refused.CompareAndSwap(was, seq) {
			return
		}
	}
}

func (v *verdict) allows(seq uint64) bool {
	refused := v.refused.Load()
	return refused == 0 || seq <= refused
}

// allows reports whether an op is still to be done.
func (b *batch) allows(o *op) bool { return b.flight == nil || b.flight.verdict.allows(o.seq) }

// A refusal is the earliest frame of a batch that its owner refused, if err is set.
type refusal struct {
	seq uint64
	err *limits.Error
}

// note records a refused frame, and stops the later ones of its flight, if it has one.
func (r *refusal) note(f *flight, seq uint64, err *limits.Error) {
	if r.err == nil || seq < r.seq {
		if *r = (refusal{seq, err}); f != nil {
			f.verdict.refuse(seq)
		}
	}
}

type receipt struct {
	seq uint64
	id  string
}

// batchFor returns the batch that this connection is filling for an owner, to
// be given an op for frame seq. The event must end with sendBatches.
func (c *Conn) batchFor(owner int, seq uint64) *batch {
	d := c.d
	b := d.batches.byLoop[owner]
	if b == nil {
		s := c.needSession()
		f := &flight{conn: c, verdict: &s.verdict, owner: owner, first: seq}
		f.debts.Store(1)
		s.flights = append(s.flights, f)
		b = newBatch(f, d.readSize)
		d.batches.set(owner, b)
	}
	b.flight.first = min(b.flight.first, seq)
	return b
}

// ask has an owner run a function as part of frame c.seq.
func (c *Conn) ask(owner int, call func(owner *Dispatcher, b *batch) *limits.Error) *flight {
	b := c.batchFor(owner, c.seq)
	b.ops = append(b.ops, op{kind: opCall, seq: c.seq, call: call})
	return b.flight
}

// insist is ask for work that must be done even if an earlier frame is refused.
func (c *Conn) insist(owner int, call func(owner *Dispatcher, b *batch)) *flight {
	b := c.batchFor(owner, c.seq)
	b.ops = append(b.ops, op{kind: opCall, call: func(owner *Dispatcher, b *batch) *limits.Error {
		call(owner, b)
		return nil
	}})
	return b.flight
}

// sendBatches mails the batches that the connection has filled.
func (c *Conn) sendBatches() {
	d := c.d
	d.batches.drain(func(owner int, b *batch) {
		const opSize = 32 // so that ACKs, which have no bytes, still use credit
		f := b.flight
		f.size = b.size + opSize*(len(b.ops)+len(b.ids))
		c.session.inFlight += f.size
		d.inFlight += f.size
		d.sendBatch(owner, b)
	})
}

// answer runs on the owner when it has finished a batch.
func (d *Dispatcher) answer(f *flight, refused refusal) {
	paid := f.debts.Add(-1) == 0
	d.post(f.conn.d.index, func(*Dispatcher) {
		c := f.conn
		c.session.flights = slices.DeleteFunc(c.session.flights, func(other *flight) bool { return other == f })
		if refused.err != nil {
			c.fail(refused.seq, refused.err)
		}
		if paid {
			c.credit(f)
		}
		c.poke()
	})
}

// pay settles one of a flight's debts, on any loop.
func (d *Dispatcher) pay(f *flight) {
	if f.debts.Add(-1) == 0 {
		d.post(f.conn.d.index, func(*Dispatcher) { f.conn.credit(f) })
	}
}

func (c *Conn) credit(f *flight) {
	c.session.inFlight -= f.size
	c.d.inFlight -= f.size
	c.poke()
}

// mustWaitToSend holds a SEND back until the connection's SUBSCRIBEs are in
// place, so that a reply cannot beat its subscription, and until its ACKs have
// made room in what may be the same queue.
func (c *Conn) mustWaitToSend(to *target) bool {
	s := c.session
	if s.heldAcks.Len() > 0 && to.route.rule.Queue && c.subs.acksAt(to.owner) {
		return true
	}
	if s.joining {
		s.joining = c.awaitsJoin()
	}
	return s.joining && slices.ContainsFunc(s.flights, func(f *flight) bool { return f.joins && f.owner != to.owner })
}

// firstUnsettled returns the earliest frame that may not have had its effect.
func (c *Conn) firstUnsettled() uint64 {
	s, first := c.session, uint64(math.MaxUint64)
	for _, f := range s.flights {
		first = min(first, f.first)
	}
	if s.heldAcks.Len() > 0 {
		first = min(first, s.heldAcks.At(0).seq)
	}
	if s.committing != nil {
		first = min(first, s.committing.seq)
	}
	if s.end != nil {
		first = min(first, s.end.at)
		if c.subs.count() > 0 && s.end.reason == reasonDisconnect {
			first = min(first, c.seq) // its subscriptions have yet to end
		}
	}
	return first
}

// sendReceipts sends those whose frames, and all before them, have had their effect.
func (c *Conn) sendReceipts() {
	s := c.session
	if s == nil || s.receipts.Len() == 0 {
		return
	}
	d := c.d
	for limit := c.firstUnsettled(); s.receipts.Len() > 0 && s.receipts.At(0).seq < limit; {
		id := frame.Header{Name: []byte("receipt-id"), Value: []byte(s.receipts.Pop().id)}
		d.scratch = append(id.Append(append(d.scratch[:0], "RECEIPT\n"...), c.version), '\n', 0)
		c.reply(d.scratch)
	}
}
