package dispatch

import (
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
	"xtomp/loop/internal/transaction"
)

// handleInTransaction is handle for a frame that names a transaction, or must.
func (c *Conn) handleInTransaction(f *frame.Frame, has intent.Options) *limits.Error {
	name, named := f.Get("transaction")
	switch {
	case !c.d.settings.Compat:
		return limits.Syntax.Errorf("transactions need compat on")
	case !named:
		return limits.Syntax.Errorf("%s needs a transaction header", f.Command)
	case f.Command == frame.Begin:
		return c.work.transactions.Begin(name)
	}
	tx, err := c.work.transactions.Get(name)
	switch {
	case err != nil:
		return err
	case f.Command == frame.Abort:
		tx.End()
	case f.Command != frame.Commit:
		return c.obey(f, has, tx)
	case !c.settled():
		return errWait
	default:
		c.work.committing = &commit{conn: c, tx: tx, seq: c.seq}
		c.poke()
	}
	return nil
}

// A commit is a COMMIT under way. Each step waits for the owners' answers to the last.
// The connection reads nothing meanwhile, and does not close before the end.
type commit struct {
	conn *Conn
	tx   *transaction.Transaction
	seq  uint64
}

// advanceCommit takes the next step of the commit under way, if any.
func (c *Conn) advanceCommit() {
	w := c.work
	if w.committing == nil || len(w.flights) > 0 {
		return
	}
	messages, done := w.committing.tx.Step(w.committing, w.end != nil && w.end.at <= w.committing.seq)
	c.d.meter.Spend(3 * frameEffort * messages)
	if done {
		w.committing = nil
	} else if len(w.flights) == 0 {
		c.poke() // no owner will answer
	}
}

func (m *commit) Reserve(p *transaction.Part) {
	c, settings := m.conn, m.conn.d.settings // a reload may have changed the rules
	if r := settings.Lookup(p.To.Name); r != nil {
		if err := settings.CheckWrite(c.client().Client, r, p.To.Name); err != nil {
			c.fail(m.seq, err)
			return
		}
	}
	c.ask(p.Owner, mail.Reserve{Part: &p.Part})
}

func (m *commit) Unreserve(p *transaction.Part) {
	m.conn.cleanUp(p.Owner, mail.Unreserve{Part: &p.Part})
}

func (m *commit) Publish(p *transaction.Part) {
	b := m.conn.batchFor(p.Owner, m.seq)
	flightOf(b).sends = true
	b.Commit(mail.Commit{Part: &p.Part}, p.To, p.Messages)
	if !p.To.Route.Rule.Queue || p.To.Kind == route.Reply {
		b.Keeps(p.Cost) // subscribers' outputs will keep it
	}
}

func (m *commit) Acknowledge(a transaction.Ack) {
	m.conn.passOn(heldAck{kind: a.Kind, seq: m.seq, id: a.ID})
}

// endTransactions aborts those of a connection that is closing.
func (c *Conn) endTransactions() {
	if c.work != nil {
		c.work.transactions.Close()
	}
}
