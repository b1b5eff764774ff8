package dispatch

import (
	"bytes"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/memory"
	"xtomp/internal/shrink"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// A transaction keeps SENDs and ACKs until COMMIT.
type transaction struct {
	name        string
	parts       []*part
	acks        []heldAck
	stored      int // the memory of its messages
	bookkeeping int // and of the rest

	seq   uint64 // of its COMMIT
	phase phase
	next  int // the first part that the phase has yet to deal with
}

// A part is up to commitStep messages in a row for one destination.
type part struct {
	mail.Part
	owner int
	cost  int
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
		return nil, route.CheckLength("transaction", name)
	}
	tx := c.work.transactions[string(name)]
	if tx == nil {
		return nil, limits.Syntax.Errorf("transaction %.80q has not begun", name)
	}
	return tx, nil
}

func (c *Conn) begin(f *frame.Frame) *limits.Error {
	w := c.work
	name, _ := f.Get("transaction")
	if w.transactions[string(name)] != nil {
		return limits.Syntax.Errorf("transaction %q has begun already", name)
	}
	tx := &transaction{name: string(name)}
	c.chargeTransaction(tx, 256+len(name))
	if w.transactions == nil {
		w.transactions = map[string]*transaction{}
	}
	w.transactions[tx.name] = tx
	return nil
}

// chargeTransaction counts a BEGIN or ACK. They are never refused, or a consumer
// that acknowledges in transactions could not drain a full broker. They are the
// connection's own memory, so one that piles them up is cut and fills no queue's room.
func (c *Conn) chargeTransaction(tx *transaction, bytes int) {
	tx.bookkeeping += bytes
	c.work.bookkeeping += bytes
}

func (c *Conn) sendLater(tx *transaction, to *route.Target, f *frame.Frame, m dest.Message) *limits.Error {
	if to.Route.Shared {
		return limits.Syntax.Errorf("%q is shared, so it cannot be part of a transaction", to.Name)
	}
	size := to.Encoder.Size(f)
	cost := size + len(to.Name) + 256
	if to.Declaration != nil {
		cost += 512 + len(to.Declaration.Arguments.DeadLetter)
	}
	fits := c.hoardMayGrow(cost) && c.work.stored.Store(cost)
	if !fits {
		return limits.QueueFull.Errorf("stored data and open transactions fill their share of the %d bytes of max_memory", c.d.group.Memory.Limit())
	}
	if n := len(tx.parts); n == 0 || !tx.parts[n-1].takes(&to.Address) {
		p := &part{owner: to.Owner}
		p.To, p.Account = to.Address, memory.Open(&c.d.group.Memory, limits.Stored)
		p.To.Name = bytes.Clone(to.Name)
		tx.parts = append(tx.parts, p)
	}
	p := tx.parts[len(tx.parts)-1]
	m.Data = to.Encoder.Append(make([]byte, 0, size), f)
	p.Messages = append(p.Messages, m)
	p.cost += cost
	tx.stored += cost
	return nil
}

func (p *part) takes(to *route.Address) bool {
	return len(p.Messages) < commitStep && p.cost < commitStepBytes && bytes.Equal(p.To.Name, to.Name) &&
		p.To.Kind == to.Kind && p.To.Existing == to.Existing && p.To.Declaration == to.Declaration
}

// endTransaction forgets a transaction and gives back the memory that it still answers for.
func (c *Conn) endTransaction(tx *transaction) {
	w := c.work
	w.transactions = shrink.Delete(w.transactions, tx.name, &w.mostOpen)
	w.stored.Add(-tx.stored)
	w.bookkeeping -= tx.bookkeeping
}

// endTransactions is endTransaction for all of a connection that is closing.
func (c *Conn) endTransactions() {
	if w := c.work; w != nil {
		w.transactions, w.bookkeeping = nil, 0
		w.stored.Close()
	}
}
