// Package transaction keeps a connection's SENDs and ACKs until COMMIT, charges them
// to the connection, and takes a commit through its phases. It sends no mail: it
// says what is to be asked of which owner.
package transaction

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

// A Set is the open transactions of one connection.
type Set struct {
	budget      *limits.Budget
	byName      map[string]*Transaction
	mostOpen    shrink.Peak
	stored      memory.Account // has their messages
	bookkeeping int
}

// A Transaction is one BEGIN, and what has been sent in it.
type Transaction struct {
	set         *Set
	name        string
	parts       []*Part
	acks        []Ack
	stored      int // the memory of its messages
	bookkeeping int // and of the rest

	phase phase
	next  int // the first part that the phase has yet to deal with
}

// A Part is messages in a row for one destination, no more than one step of a commit takes.
type Part struct {
	mail.Part
	Owner int
	Cost  int
}

// An Ack is an ACK or NACK.
type Ack struct {
	Kind mail.Kind
	ID   uint64
}

// NewSet returns an empty set, whose messages will count toward a budget.
func NewSet(budget *limits.Budget) Set {
	return Set{budget: budget, stored: memory.Open(budget, limits.Stored)}
}

// Len returns how many transactions are open.
func (s *Set) Len() int { return len(s.byName) }

// Stored returns the memory of their messages, which the set has charged.
func (s *Set) Stored() int { return s.stored.Held() }

// Bookkeeping returns the memory of their BEGINs and ACKs, for the caller to charge.
// Those are never refused, or a consumer that acknowledges in transactions could not
// drain a full broker. A connection that piles them up is cut, and fills no queue's room.
func (s *Set) Bookkeeping() int { return s.bookkeeping }

// Get returns an open transaction.
func (s *Set) Get(name []byte) (*Transaction, *limits.Error) {
	if tx := s.byName[string(name)]; tx != nil {
		return tx, nil
	}
	return nil, limits.Syntax.Errorf("transaction %.80q has not begun", name)
}

// Begin opens a transaction.
func (s *Set) Begin(name []byte) *limits.Error {
	if err := route.CheckLength("transaction", name); err != nil {
		return err
	}
	if s.byName[string(name)] != nil {
		return limits.Syntax.Errorf("transaction %q has begun already", name)
	}
	tx := &Transaction{set: s, name: string(name)}
	tx.keep(256 + len(name))
	if s.byName == nil {
		s.byName = map[string]*Transaction{}
	}
	s.byName[tx.name] = tx
	return nil
}

// Close ends every transaction.
func (s *Set) Close() {
	s.byName, s.mostOpen, s.bookkeeping = nil, 0, 0
	s.stored.Close()
}

func (tx *Transaction) keep(bytes int) {
	tx.bookkeeping += bytes
	tx.set.bookkeeping += bytes
}

// Stored returns the memory of the messages that the transaction still answers for.
func (tx *Transaction) Stored() int { return tx.stored }

// Acknowledge adds an ACK or NACK.
func (tx *Transaction) Acknowledge(a Ack) {
	tx.keep(64)
	tx.acks = append(tx.acks, a)
}

// Send adds a message, if the budget has room and mayGrow agrees to so many more bytes.
func (tx *Transaction) Send(to *route.Target, f *frame.Frame, m dest.Message, mayGrow func(bytes int) bool) *limits.Error {
	if to.Route.Shared {
		return limits.Syntax.Errorf("%q is shared, so it cannot be part of a transaction", to.Name)
	}
	s, size := tx.set, to.Encoder.Size(f)
	cost := size + len(to.Name) + 256
	if to.Declaration != nil {
		cost += 512 + len(to.Declaration.Arguments.DeadLetter)
	}
	fits := mayGrow(cost) && s.stored.Store(cost)
	if !fits {
		return limits.QueueFull.Errorf("stored data and open transactions fill their share of the %d bytes of max_memory", s.budget.Limit())
	}
	if n := len(tx.parts); n == 0 || !tx.parts[n-1].takes(&to.Address) {
		p := &Part{Owner: to.Owner}
		p.To, p.Account = to.Address, memory.Open(s.budget, limits.Stored)
		p.To.Name = bytes.Clone(to.Name)
		tx.parts = append(tx.parts, p)
	}
	p := tx.parts[len(tx.parts)-1]
	m.Data = to.Encoder.Append(make([]byte, 0, size), f)
	p.Messages = append(p.Messages, m)
	p.Cost += cost
	tx.stored += cost
	return nil
}

func (p *Part) takes(to *route.Address) bool {
	return len(p.Messages) < stepMessages && p.Cost < stepBytes && bytes.Equal(p.To.Name, to.Name) &&
		p.To.Kind == to.Kind && p.To.Existing == to.Existing && p.To.Declaration == to.Declaration
}

// End forgets the transaction, and gives back the memory that it still answers for.
func (tx *Transaction) End() {
	s := tx.set
	s.byName = shrink.Delete(s.byName, tx.name, &s.mostOpen)
	s.stored.Add(-tx.stored)
	s.bookkeeping -= tx.bookkeeping
}
