package dest

import (
	"xtomp/dest/internal/message"
	"xtomp/frame"
)

// A Death is a message that a destination has given up on, for [Table.Bury].
type Death struct {
	// From names the destination, and To is the DeadLetter of its rule.
	From, To string
	// Reason is expired, rejected, max-deliveries or maxlen.
	Reason string
	// Message is the message as it was, and Frame is the dead letter to be.
	Message *Message
	Frame   *frame.Frame
}

// GiveUp makes a dead letter of a message, or counts it as discarded.
func (d *destination) GiveUp(lost *message.Message, why message.Reason) {
	t, m := d.table, (*Message)(lost)
	if why == message.Outlived {
		t.Counts.Expired++
	}
	to := d.rule.DeadLetter
	if t.Bury == nil && (to == "" || m.Dead) || d.Gone || !t.mayDivert(d) {
		t.Counts.Discarded++
		return
	}
	t.depot.Spend(200 + 2*message.Effort(m.inner()))
	// The expiry has had its say, and a publisher must not speak for the broker.
	f := without(m.Frame(), "expires", "expiration", "original-destination", "dead-reason")
	f.Add("original-destination", d.Name).Add("dead-reason", string(why))
	if t.Bury != nil {
		original := *m
		to = t.Bury(Death{From: d.Name, To: to, Reason: string(why), Message: &original, Frame: f})
	}
	if to == "" {
		t.Counts.Discarded++
		return
	}
	letter := Encode([]byte(to), f)
	letter.Dead, letter.Grouped = true, m.Grouped
	t.Effects.DeadLetters = append(t.Effects.DeadLetters, DeadLetter{to, letter, m.ID})
}
