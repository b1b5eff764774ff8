package dispatch

import (
	"bytes"

	"xtomp/frame"
	"xtomp/loop/internal/mail"
)

// A busy publisher mostly sends the same headers again and again, with only the
// content-length changing. Where a SEND needed no more than encoding, those that
// repeat its head must fare the same, so they are neither parsed nor judged again.

// A repeatedHead is the head of a SEND as its client wrote it, around the value of
// its content-length. If it has none, before is all of it.
type repeatedHead struct{ before, after []byte }

// longestRepeat keeps large bodies, which gain nothing, on the usual path.
const longestRepeat = 9999

// repeatSend follows the frame c.seq, which was parsed from this text. It takes the
// repeats at the start of the input, and returns the rest.
func (c *Conn) repeatSend(f *frame.Frame, text, in []byte) (rest []byte) {
	d, to := c.d, &c.d.target
	head, ok := splitHead(text[:len(text)-len(f.Body)-1])
	if !ok || len(text)-len(f.Body)+len("9999") > d.settings.MaxHeaderSize || c.rates() != nil || c.screens() {
		return in
	}
	b, most := d.batches.For(to.Owner), min(to.Route.MaxMessageSize, longestRepeat)
	template, first := mail.TemplateOf(b.Messages[len(b.Messages)-1].Data, len(f.Body)), c.seq
	for c.seq-first < 2048 {
		body, n := head.match(in, most)
		if n == 0 {
			break
		}
		b.Repeat(&template, body)
		in = in[n:]
		c.seq++
	}
	to.seq = c.seq
	d.meter.Spend(int(c.seq-first) * frameEffort / 2)
	return in
}

func splitHead(text []byte) (head repeatedHead, ok bool) {
	const name = "\ncontent-length:"
	i := bytes.Index(text, []byte(name))
	if i < 0 {
		return repeatedHead{before: text}, true
	}
	i += len(name)
	_, digits := leadingNumber(text[i:])
	head = repeatedHead{text[:i], text[i+digits:]}
	return head, digits > 0 && (head.after[0] == '\n' || head.after[0] == '\r')
}

// leadingNumber reads up to four digits.
func leadingNumber(text []byte) (n, digits int) {
	for ; digits < min(4, len(text)) && text[digits]-'0' <= 9; digits++ {
		n = 10*n + int(text[digits]-'0')
	}
	return n, digits
}

// match returns the body and the size of the frame that starts the input, if that is
// whole, has this head, and has a body of no more than most. Otherwise the size is 0.
func (h *repeatedHead) match(in []byte, most int) (body []byte, size int) {
	rest, ok := bytes.CutPrefix(in, h.before)
	if !ok {
		return nil, 0
	}
	var length int
	if h.after == nil {
		length = bytes.IndexByte(rest[:min(len(rest), most+1)], 0)
	} else {
		var digits int
		length, digits = leadingNumber(rest)
		rest, ok = bytes.CutPrefix(rest[digits:], h.after)
		ok = ok && digits > 0
	}
	if !ok || length < 0 || length > most || length >= len(rest) || rest[length] != 0 {
		return nil, 0
	}
	return rest[:length], len(in) - len(rest) + length + 1
}
