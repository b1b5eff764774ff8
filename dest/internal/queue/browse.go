package queue

import "xtomp/dest/internal/message"

// A browse is a browser's progress. It shows no message that came after its start, and no
// more than were waiting then, so neither publishers nor consumers can keep it going.
type browse struct {
	left         int
	newest       uint64 // the id of the last message that it may show
	begun, ended bool
}

// browseSome sends a browser that has room more copies, and at last the message that ends them.
func (p *policy) browseSome(v *view) {
	en, c, b := p.engine, v.sole.consumer, v.browse
	if b.ended {
		return
	}
	if !b.begun { // only now are the messages that were on their way back in place
		b.begun, b.newest, b.left = true, en.newest, p.of.stock.Depth-p.of.shared.Out
		p.rewind(v)
	}
	steps := 0
	show := func(n *queued) (stop bool) {
		if b.left == 0 || !c.hasRoom() || en.Overrun(steps) {
			return true
		}
		steps++
		if n.Value.ID > b.newest {
			return false
		}
		b.left--
		if e := &n.Value; !message.Expired(&e.Message, en.Now) && p.wants(v, e) {
			shown := e.Message
			shown.Deliveries++
			p.of.sendCopy(c, &shown)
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
	end := p.of.host.EndOfBrowse()
	p.of.sendCopy(c, &end)
}

func (q *Queue) sendCopy(c *Consumer, m *message.Message) {
	q.send(c, m)
	q.engine.setOrphaned(c, c.orphaned+len(m.Data))
}
