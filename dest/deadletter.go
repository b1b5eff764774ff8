package dest

import (
	"slices"

	"xtomp/frame"
)

// A reason is the value of the dead-reason header.
type reason string

const (
	expired   reason = "expired"
	rejected  reason = "rejected"
	exhausted reason = "max-deliveries"
)

// giveUp makes a dead letter of a message, or counts it as discarded.
func (t *Table) giveUp(d *destination, m *Message, why reason) {
	if why == expired {
		t.Counts.Expired++
	}
	to := d.rule.DeadLetter
	if to == "" || m.Dead {
		t.Counts.Discarded++
		return
	}
	f := m.Frame()
	// The expiry has had its say, and a publisher must not speak for the broker.
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool {
		return slices.Contains([]string{"expires", "expiration", "original-destination", "dead-reason"}, string(h.Name))
	})
	f.Add("original-destination", d.name).Add("dead-reason", string(why))
	letter := Encode([]byte(to), f)
	letter.Dead = true
	t.Effects.DeadLetters = append(t.Effects.DeadLetters, DeadLetter{to, letter, m.ID})
}
