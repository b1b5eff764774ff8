package pace

import (
	"bytes"
	"time"

	"xtomp/loop/internal/mail"
)

// While a pacer lasts, it asks again and again whether its wait starves anybody:
// a healthy subscriber of its topic, or of anything else that the waiting
// publishers send to. Asking costs nothing until somebody lags, as keeping a
// count of healthy subscribers would.

// Due returns when [Pacers.Review] next has something to do.
func (all *Pacers) Due() time.Duration {
	if all.reviews.Len() == 0 {
		return 0
	}
	return (*all.reviews.At(0)).reviewAt
}

// Review takes the census of each pacer that is due, for as long as the meter allows.
func (all *Pacers) Review(now time.Duration) {
	for all.reviews.Len() > 0 && all.Due() <= now && !all.Work.Exhausted() {
		p := all.reviews.Pop()
		all.reviews.Shrink()
		if len(p.laggards) > 0 {
			all.review(p, now)
		}
	}
}

// review takes in the answers to a pacer's last census, and begins the next.
func (all *Pacers) review(p *pacer, now time.Duration) {
	if !p.starvingSeen {
		p.starvingSince = 0
	}
	p.starvingSeen, p.reviewAt = false, now+all.Interval()
	all.reviews.Push(p)
	all.Work.Spend(200)
	if r := all.Settings.Lookup([]byte(p.topic)); r != nil {
		all.Port.Send(all.Layout.Owner([]byte(p.topic), r), mail.Notice{Request: mail.Census{Name: p.topic, Asker: p, Home: all.Port.Index}})
	}

	// Publishers are asked in turn, a few at each review. One who is found to
	// starve others may be missed by the next, so the turn stays where it was.
	const publishers = 32
	asked, i := map[*mail.FirstError]bool{}, p.nextFlight // a FirstError stands for its connection
	for range p.withheld {
		i = (i + 1) % len(p.withheld)
		if f := p.withheld[i]; !asked[f.FirstError] {
			asked[f.FirstError] = true
			all.Port.Send(f.Home, mail.Waiting{Flight: f, Asker: p, Home: all.Port.Index})
		}
		all.Work.Spend(2)
		if len(asked) == publishers {
			break
		}
	}
	if p.starvingSince == 0 {
		p.nextFlight = i
	}
}

// Starves takes an answer to a census.
func Starves(m mail.Hungry, now time.Duration) {
	p := m.Asker.(*pacer)
	p.starvingSeen = true
	if p.starvingSince == 0 {
		p.starvingSince = now
	}
}

// Recent is some of the destinations that a busy publisher has sent to.
type Recent struct {
	slots  [8]recentTarget
	sample int // where in a batch to look next
}

type recentTarget struct {
	name  []byte
	owner int
	at    time.Duration
}

// Note remembers a few destinations of a batch. Looking at every message would
// slow publishers who are never paced, which is nearly all of them.
func (r *Recent) Note(b *mail.Batch, owner int, now time.Duration) {
	for range min(4, len(b.Ops)) {
		r.sample = (r.sample + 1) % len(b.Ops)
		if op := &b.Ops[r.sample]; op.To > op.From && op.Name != nil {
			r.note(op.Name, owner, now)
		}
	}
}

func (r *Recent) note(name []byte, owner int, now time.Duration) {
	oldest := &r.slots[0]
	for i := range r.slots {
		t := &r.slots[i]
		if bytes.Equal(t.name, name) {
			t.at = now
			return
		}
		if t.at < oldest.at {
			oldest = t
		}
	}
	*oldest = recentTarget{append(oldest.name[:0], name...), owner, now}
}

// PassOn takes a pacer's census to the destinations of a publisher that was paused
// at this time. Those that it had long stopped sending to are not waiting for it.
func (all *Pacers) PassOn(m mail.Waiting, r *Recent, paused time.Duration) {
	since := paused - 4*all.Settings.PaceTimeout
	for _, t := range r.slots {
		if t.name != nil && t.at >= since {
			all.Port.Send(t.owner, mail.Notice{Request: mail.Census{Name: string(t.name), Asker: m.Asker, Home: m.Home}})
		}
	}
}
