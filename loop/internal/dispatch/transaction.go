package dispatch

import (
	"bytes"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/shrink"
	"xtomp/limits"
)

// A transaction keeps SENDs and ACKs until COMMIT, which has two phases. First
// each owner reserves room or refuses. Then, only if all have, they publish.
// The connection reads nothing in between, and does not close before the end.
type transaction struct {
	name  string
	parts []*part
	acks  []heldAck
	cost  int    // counted as stored
	seq   uint64 // of its COMMIT
}

// A part is messages in a row for one destination.
type part struct {
	to   target
	msgs []dest.Message
	cost int
	room *dest.Reservation // set by the owner, and read after its answer
}

// transactionOf returns the transaction that a frame names, or nil for a BEGIN.
func (c *Conn) transactionOf(f *frame.Frame) (*transaction, *limits.Error) {
	name, named := f.Get("transaction")
	switch {
	case !c.d.settings.Compat:
		return nil, limits.Syntax.Errorf("transactions need compat on")
	case !named:
		return nil, limits.Syntax.Errorf("%s needs a transaction header", f.Command)
	case f.Command == frame.Begin:
		return nil, checkLength("transaction", name)
	}
	tx := c.session.transactions[string(name)]
	if tx == nil {
		return nil, limits.Syntax.Errorf("transaction %.80q has not begun", name)
	}
	return tx, nil
}

func (c *Conn) begin(f *frame.Frame) *limits.Error {
	s := c.session
	name, _ := f.Get("transaction")
	if s.transactions[string(name)] != nil {
		return limits.Syntax.Errorf("transaction %q has begun already", name)
	}
	tx := &transaction{name: string(name)}
	c.chargeTransaction(tx, 256+len(name))
	if s.transactions == nil {
		s.transactions = map[string]*transaction{}
	}
	s.transactions[tx.name] = tx
	return nil
}

// chargeTransaction counts a BEGIN or ACK. They are never refused, or a consumer
// that acknowledges in transactions could not drain a full broker. They add to
// the connection's weight, so one that piles them up is cut.
func (c *Conn) chargeTransaction(tx *transaction, bytes int) {
	c.d.group.Memory.Add(limits.Stored, bytes)
	tx.cost += bytes
	c.session.stored += bytes
}

func (c *Conn) sendLater(tx *transaction, to *target, f *frame.Frame, expires time.Duration) *limits.Error {
	if to.route.Shared {
		return limits.Syntax.Errorf("%q is shared, so it cannot be part of a transaction", to.name)
	}
	size := to.encoder.Size(f)
	cost := size + len(to.name) + 256
	memory := &c.d.group.Memory
	if !memory.Store(cost) {
		return limits.QueueFull.Errorf("stored data and open transactions fill their share of the %d bytes of max_memory", memory.Limit())
	}
	tx.cost, c.session.stored = tx.cost+cost, c.session.stored+cost
	if n := len(tx.parts); n == 0 || tx.parts[n-1].to.kind != to.kind || !bytes.Equal(tx.parts[n-1].to.name, to.name) {
		tx.parts = append(tx.parts, &part{to: target{kind: to.kind, name: bytes.Clone(to.name), route: to.route, owner: to.owner}})
	}
	m := dest.Message{Data: to.encoder.Append(make([]byte, 0, size), f), Expires: expires}
	p := tx.parts[len(tx.parts)-1]
	p.msgs, p.cost = append(p.msgs, m), p.cost+cost
	return nil
}

// endTransaction forgets a transaction and gives back the memory that it still answers for.
func (c *Conn) endTransaction(tx *transaction) {
	s := c.session
	s.transactions = shrink.Delete(s.transactions, tx.name, &s.mostOpen)
	s.stored -= tx.cost
	c.d.group.Memory.Add(limits.Stored, -tx.cost)
}

// commit is the first phase.
func (c *Conn) commit(tx *transaction) *limits.Error {
	if !c.settled() {
		return errWait
	}
	for _, p := range tx.parts { // a reload may have changed the rules
		if r := c.d.settings.routes.Find(p.to.name); r != nil && p.to.kind == opPublish {
			if err := c.checkWrite(r, p.to.name); err != nil {
				return err
			}
		}
	}
	tx.seq, c.session.committing = c.seq, tx
	for _, p := range tx.parts {
		if p.to.kind == opPublish {
			c.ask(p.to.owner, func(owner *Dispatcher, _ *batch) (err *limits.Error) {
				p.room, err = owner.table.Reserve(p.to.name, p.msgs)
				return err
			})
		}
	}
	c.poke() // there may be no owner to answer
	return nil
}

// decideCommit is the second phase.
func (c *Conn) decideCommit() {
	s := c.session
	tx := s.committing
	if tx == nil || len(s.flights) > 0 {
		return
	}
	s.committing = nil
	defer c.endTransaction(tx)
	if s.end != nil && s.end.at <= tx.seq {
		for _, p := range tx.parts {
			if p.room != nil {
				c.insist(p.to.owner, func(owner *Dispatcher, _ *batch) { owner.table.Unreserve(p.room) })
			}
		}
		return
	}
	for _, p := range tx.parts {
		c.publishPart(p)
		tx.cost, s.stored = tx.cost-p.cost, s.stored-p.cost
	}
	for _, a := range tx.acks {
		a.seq = tx.seq
		c.passOn(a)
	}
}

// publishPart hands a part's memory to its owner, who frees it only as the
// destination takes it up, so that nobody else can claim the room in between.
func (c *Conn) publishPart(p *part) {
	b := c.batchFor(p.to.owner, c.seq)
	from := len(b.msgs)
	b.msgs = append(b.msgs, p.msgs...)
	b.size += sizeOf(p.msgs)
	if !p.to.route.rule.Queue || p.to.kind == opReply {
		b.outside += p.cost // subscribers' outputs will keep it
	}
	c.insist(p.to.owner, func(owner *Dispatcher, b *batch) {
		msgs := b.msgs[from : from+len(p.msgs)]
		defer owner.group.Memory.Add(limits.Stored, -p.cost)
		switch p.to.kind {
		case opPublish:
			owner.table.Commit(p.room, msgs)
			owner.pack(b, p.to.name, p.to.route)
		case opReply:
			_, _ = owner.deliverReplies(b, p.to.name, msgs, true) // only the requester can be at fault
		default:
		}
	}).sends = true
}

// publishPromised publishes messages whose memory is set aside already.
func (d *Dispatcher) publishPromised(name []byte, msgs []dest.Message) (int, *limits.Error) {
	room, err := d.table.Reserve(name, msgs)
	if err != nil {
		return 0, err
	}
	d.table.Commit(room, msgs)
	return len(msgs), nil
}
