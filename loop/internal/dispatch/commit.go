package dispatch

import (
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// A commit has two phases. First each owner reserves room or refuses. Then, only
// if all have, they publish. Each phase goes in steps, and each step waits for the
// owners' answers to the last. The connection reads nothing meanwhile, and does
// not close before the end.
type phase uint8

const (
	reserving phase = iota
	publishing
	undoing
)

// One step of a commit takes parts until it has so many messages or bytes.
const commitStep, commitStepBytes = 1024, 1 << 20

func (c *Conn) commit(tx *transaction) *limits.Error {
	if !c.settled() {
		return errWait
	}
	tx.seq, c.work.committing = c.seq, tx
	c.poke()
	return nil
}

// advanceCommit takes the next step of the commit under way, if any.
func (c *Conn) advanceCommit() {
	w := c.work
	tx := w.committing
	if tx == nil || len(w.flights) > 0 {
		return
	}
	if tx.phase == reserving && w.end != nil && w.end.at <= tx.seq {
		tx.phase, tx.parts, tx.acks, tx.next = undoing, tx.parts[:tx.next], nil, 0
	} else if tx.phase == reserving && tx.next == len(tx.parts) {
		tx.phase, tx.next = publishing, 0
	}

	messages, bytes := 0, 0
	for ; tx.next < len(tx.parts) && messages < commitStep && bytes < commitStepBytes; tx.next++ {
		p := tx.parts[tx.next]
		messages, bytes = messages+len(p.Messages), bytes+p.cost
		c.commitPart(tx, p)
	}
	for ; tx.phase == publishing && tx.next == len(tx.parts) && len(tx.acks) > 0 && messages < commitStep; messages++ {
		a := tx.acks[0]
		a.seq, tx.acks = tx.seq, tx.acks[1:]
		c.passOn(a)
	}
	c.d.meter.Spend(3 * frameEffort * messages)

	if tx.phase != reserving && tx.next == len(tx.parts) && len(tx.acks) == 0 {
		w.committing = nil
		c.endTransaction(tx)
	} else if len(w.flights) == 0 {
		c.poke() // no owner will answer
	}
}

func (c *Conn) commitPart(tx *transaction, p *part) {
	switch tx.phase {
	case reserving:
		c.reserve(tx, p)
	case publishing:
		c.publishPart(tx, p)
		tx.parts[tx.next] = nil
	case undoing:
		if p.Room != nil {
			c.cleanUp(p.owner, mail.Unreserve{Part: &p.Part})
		}
	}
}

func (c *Conn) reserve(tx *transaction, p *part) {
	if p.To.Kind != route.Configured {
		return
	}
	settings := c.d.settings // a reload may have changed the rules
	if r := settings.Lookup(p.To.Name); r != nil {
		if err := settings.CheckWrite(c.client(), r, p.To.Name); err != nil {
			c.fail(tx.seq, err)
			return
		}
	}
	c.ask(p.owner, mail.Reserve{Part: &p.Part})
}

func (c *Conn) publishPart(tx *transaction, p *part) {
	c.work.stored.Move(&p.Account, p.cost)
	tx.stored -= p.cost
	b := c.batchFor(p.owner, tx.seq)
	flightOf(b).sends = true
	b.Commit(mail.Commit{Part: &p.Part}, p.To, p.Messages)
	if !p.To.Route.Rule.Queue || p.To.Kind == route.Reply {
		b.Keeps(p.cost) // subscribers' outputs will keep it
	}
}
