package transaction

import "xtomp/loop/internal/route"

// A commit has two phases. First each owner reserves room or refuses. Then, only
// if all have, they publish. Otherwise the reservations are undone.
type phase uint8

const (
	reserving phase = iota
	publishing
	undoing
)

// One step of a commit takes parts until it has so many messages or bytes.
const stepMessages, stepBytes = 1024, 1 << 20

// A Committer passes the steps of a commit on to the owners.
type Committer interface {
	Reserve(*Part)
	Unreserve(*Part)
	Publish(*Part)
	Acknowledge(Ack)
}

// Step takes the next step of the transaction's commit, and returns how many messages that
// dealt with. The owners must have answered the last step, and refused says whether any
// has refused. After the step that is done, the transaction has ended.
func (tx *Transaction) Step(c Committer, refused bool) (messages int, done bool) {
	if tx.phase == reserving && refused {
		tx.phase, tx.parts, tx.acks, tx.next = undoing, tx.parts[:tx.next], nil, 0
	} else if tx.phase == reserving && tx.next == len(tx.parts) {
		tx.phase, tx.next = publishing, 0
	}

	for bytes := 0; tx.next < len(tx.parts) && messages < stepMessages && bytes < stepBytes; tx.next++ {
		p := tx.parts[tx.next]
		messages, bytes = messages+len(p.Messages), bytes+p.Cost
		switch {
		case tx.phase == publishing:
			tx.set.stored.Move(&p.Account, p.Cost)
			tx.stored, tx.parts[tx.next] = tx.stored-p.Cost, nil
			c.Publish(p)
		case tx.phase == reserving && p.To.Kind == route.Configured:
			c.Reserve(p)
		case tx.phase == undoing && p.Room != nil:
			c.Unreserve(p)
		}
	}
	for ; tx.phase == publishing && tx.next == len(tx.parts) && len(tx.acks) > 0 && messages < stepMessages; messages++ {
		c.Acknowledge(tx.acks[0])
		tx.acks = tx.acks[1:]
	}

	done = tx.phase != reserving && tx.next == len(tx.parts) && len(tx.acks) == 0
	if done {
		tx.End()
	}
	return messages, done
}
