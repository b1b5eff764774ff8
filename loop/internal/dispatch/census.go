package dispatch

import (
	"bytes"
	"time"

	"xtomp/loop/internal/mail"
)

// While a pacer lasts, it asks again and again whether its wait starves anybody:
// a healthy subscriber of its topic, or of anything else that the waiting
// publishers send to. Asking costs nothing until somebody lags, as keeping a
// count of healthy subscribers would.

func (d *Dispatcher) nextReview() time.Duration {
	if d.reviews.Len() == 0 {
		return 0
	}
	return (*d.reviews.At(0)).reviewAt
}

func (d *Dispatcher) reviewPacers() {
	for d.reviews.Len() > 0 && d.nextReview() <= d.now && !d.meter.Exhausted() {
		p := d.reviews.Pop()
		d.reviews.Shrink()
		if len(p.laggards) > 0 {
			d.review(p)
		}
	}
}

// review takes in the answers to a pacer's last census, and begins the next.
func (d *Dispatcher) review(p *pacer) {
	if !p.starvingSeen {
		p.starvingSince = 0
	}
	p.starvingSeen, p.reviewAt = false, d.now+d.paceInterval()
	d.reviews.Push(p)
	d.meter.Spend(2 * stepEffort)
	if r := d.settings.Lookup([]byte(p.topic)); r != nil {
		d.port.Send(d.group.layout.Owner([]byte(p.topic), r), mail.Notice{Request: mail.Census{Name: p.topic, Asker: p, Home: d.index}})
	}

	// Publishers are asked in turn, a few at each review. One who is found to
	// starve others may be missed by the next, so the turn stays where it was.
	const publishers = 32
	asked, i := map[*mail.FirstError]bool{}, p.nextFlight // a FirstError stands for its connection
	for range p.withheld {
		i = (i + 1) % len(p.withheld)
		if f := p.withheld[i]; !asked[f.FirstError] {
			asked[f.FirstError] = true
			d.port.Send(f.Home, mail.Waiting{Flight: f, Asker: p, Home: d.index})
		}
		d.meter.Spend(2)
		if len(asked) == publishers {
			break
		}
	}
	if p.starvingSince == 0 {
		p.nextFlight = i
	}
}

// starves follows a [mail.Hungry].
func (p *pacer) starves(now time.Duration) {
	p.starvingSeen = true
	if p.starvingSince == 0 {
		p.starvingSince = now
	}
}

// lookForHealthy is this loop's part in a census.
func (d *Dispatcher) lookForHealthy(m mail.Listeners) {
	for _, handle := range m.Audiences {
		for _, s := range members(handle) {
			d.meter.Spend(2)
			if s.conn.keepingUp() {
				d.port.Send(m.Home, mail.Hungry{Asker: m.Asker})
				return
			}
		}
	}
}

// recentTargets are some of the destinations that a busy publisher has sent to.
type recentTargets struct {
	slots  [8]recentTarget
	sample int // where in a batch to look next
}

type recentTarget struct {
	name  []byte
	owner int
	at    time.Duration
}

// noteTargets remembers a few destinations of a batch. Looking at every message
// would slow publishers who are never paced, which is nearly all of them.
func (c *Conn) noteTargets(owner int, b *mail.Batch) {
	if c.seq < 32 && c.work.inFlight < connectionWindow/8 {
		return // it stays small until it has shown that it may be worth pacing
	}
	x := c.needExtra()
	if x.recent == nil {
		x.recent = new(recentTargets)
	}
	for range min(4, len(b.Ops)) {
		x.recent.sample = (x.recent.sample + 1) % len(b.Ops)
		if op := &b.Ops[x.recent.sample]; op.To > op.From && op.Name != nil {
			x.recent.note(op.Name, owner, c.d.now)
		}
	}
}

func (r *recentTargets) note(name []byte, owner int, now time.Duration) {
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

// askWhoIsStarved passes a pacer's census on to the destinations of a publisher
// that is paused. Those that it had long stopped sending to are not waiting for it.
func (c *Conn) askWhoIsStarved(m mail.Waiting) {
	if !c.paused || c.extra == nil || c.extra.recent == nil {
		return
	}
	since := c.heard - 4*c.d.settings.PaceTimeout
	for _, t := range c.extra.recent.slots {
		if t.name != nil && t.at >= since {
			c.d.port.Send(t.owner, mail.Notice{Request: mail.Census{Name: string(t.name), Asker: m.Asker, Home: m.Home}})
		}
	}
}
