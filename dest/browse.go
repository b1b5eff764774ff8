package dest

import "xtomp/frame"

// A browse is a browser's progress. It shows no more messages than were waiting
// at the start, so that publishers cannot keep it going.
type browse struct {
	left  int
	ended bool
}

// browseSome sends a browser that has room more copies, and at last the message that ends them.
func (p *policy) browseSome(v *view) {
	t, c, b := p.table, v.sole.consumer, v.browse
	if b.ended {
		return
	}
	steps := 0
	show := func(n *queued) (stop bool) {
		if b.left == 0 || !c.hasRoom() || t.overrun(steps) {
			return true
		}
		steps++
		b.left--
		if e := &n.Value; !e.expired(t.now) && p.wants(v, e) {
			shown := e.Message
			shown.Deliveries++
			t.sendCopy(c, &shown)
		}
		return false
	}
	for _, l := range p.levels {
		if stoppedAt := p.cursor(v, l).Seek(&p.marks, show); stoppedAt != nil && b.left > 0 {
			p.wake(v)
			return
		}
	}
	b.ended = true
	end := t.numbered(Encode([]byte(p.of.name), new(frame.Frame).Add("browser", "end")))
	t.sendCopy(c, &end)
}

func (t *Table) sendCopy(c *Consumer, m *Message) {
	t.send(c, m)
	t.setOrphaned(c, c.orphaned+len(m.Data))
}
