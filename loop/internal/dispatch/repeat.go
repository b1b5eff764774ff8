package dispatch

import (
	"xtomp/frame"
	"xtomp/internal/work"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/mail"
)

// longestRepeat keeps large bodies, which gain nothing, on the usual path.
const longestRepeat = 9999

// repeatSend follows the frame c.seq, which was parsed from this text. It takes the
// SENDs at the start of the input that repeat its head, and returns the rest. One that
// could be refused or must wait is left for the usual path.
func (c *Conn) repeatSend(f *frame.Frame, text, in []byte) (rest []byte) {
	d, to := c.d, &c.d.target
	head, ok := intent.SplitHead(text[:len(text)-len(f.Body)-1])
	longestHead := d.settings.MaxHeaderSize - len("9999")
	if !ok || len(text)-len(f.Body) > longestHead || c.rates() != nil || c.screens(f) {
		return in
	}
	for untilSpent := d.meter.Spent() + work.Slice/8; ; {
		in = c.repeatToTarget(&head, len(f.Body), in)
		name := head.Rename(in)
		if name == nil || c.out.Screen() != nil || d.meter.Spent() >= untilSpent {
			return in
		}
		body, n := head.Match(in, longestRepeat)
		if n == 0 || n-len(body) > longestHead {
			return in
		}
		err := c.retarget(name, c.seq+1)
		if err != nil || !to.Plain || len(body) > to.First.Route.MaxMessageSize || c.mustWaitToSend(&to.First) {
			return in
		}
		c.seq++
		d.meter.Spend(frameEffort)
		f.Body, in = body, in[n:]
		c.publish(&to.First, f, false)
	}
}

// repeatToTarget takes the repeats that go where the last message went, which had a body of this size.
func (c *Conn) repeatToTarget(head *intent.RepeatedHead, bodySize int, in []byte) (rest []byte) {
	d, to := c.d, &c.d.target
	most := min(to.First.Route.MaxMessageSize, longestRepeat)
	body, n := head.Match(in, most)
	if n == 0 {
		return in
	}
	b, first := d.batches.For(to.First.Owner), c.seq
	template := mail.TemplateOf(b.Messages[len(b.Messages)-1].Data, bodySize)
	for ; n > 0 && c.seq-first < 2048; body, n = head.Match(in, most) {
		b.Repeat(&template, body)
		in = in[n:]
		c.seq++
	}
	to.seq = c.seq
	d.meter.Spend(int(c.seq-first) * frameEffort / 2)
	return in
}
