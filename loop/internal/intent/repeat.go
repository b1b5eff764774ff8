package intent

import (
	"bytes"

	"xtomp/limits"
)

// A busy publisher mostly sends the same headers again and again, with only the
// content-length or the destination changing. Where a SEND needed no more than encoding, those that
// repeat its head must fare the same, so they are not parsed, and only a new
// destination is judged.

// A RepeatedHead is the head of a SEND as its client wrote it, around the value of
// its content-length. If it has none, before is all of it.
type RepeatedHead struct {
	before, after   []byte
	nameAt, nameEnd int // where before has the destination's value, once Rename has looked
}

// SplitHead takes the text of a SEND up to its body. It reports false if repeats of that cannot be told.
func SplitHead(text []byte) (head RepeatedHead, ok bool) {
	const name = "\ncontent-length:"
	i := bytes.Index(text, []byte(name))
	if i < 0 {
		return RepeatedHead{before: text}, true
	}
	i += len(name)
	_, digits := leadingNumber(text[i:])
	head = RepeatedHead{before: text[:i], after: text[i+digits:]}
	return head, digits > 0 && (head.after[0] == '\n' || head.after[0] == '\r')
}

// leadingNumber reads up to four digits.
func leadingNumber(text []byte) (n, digits int) {
	for ; digits < min(4, len(text)) && text[digits]-'0' <= 9; digits++ {
		n = 10*n + int(text[digits]-'0')
	}
	return n, digits
}

// Match returns the body and the size of the frame that starts the input, if that is
// whole, has this head, and has a body of no more than most. Otherwise the size is 0.
func (h *RepeatedHead) Match(in []byte, most int) (body []byte, size int) {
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

// Rename makes the head that of the frame which starts the input, if the two differ only
// in a destination that needs no decoding. It returns that destination, or else nil.
func (h *RepeatedHead) Rename(in []byte) (name []byte) {
	if h.nameAt == 0 {
		_, value, found := bytes.Cut(h.before, []byte("\ndestination:"))
		if !found {
			return nil
		}
		h.nameAt = len(h.before) - len(value)
		h.nameEnd = h.nameAt + bytes.IndexByte(value, '\n')
	}
	rest, ok := bytes.CutPrefix(in, h.before[:h.nameAt])
	length, tail := bytes.IndexByte(rest[:min(len(rest), limits.NameCeiling)], '\n'), h.before[h.nameEnd:]
	if !ok || length <= 0 || !bytes.HasPrefix(rest[length:], tail) {
		return nil
	}
	name = rest[:length]
	// A space at either end may be trimmed, and a carriage return may end the line.
	if name[0] != '/' || name[length-1] <= ' ' || name[length-1] > '~' || bytes.IndexByte(name, '\\') >= 0 || bytes.IndexByte(name, 0) >= 0 {
		return nil
	}
	h.nameEnd = h.nameAt + length
	h.before = in[:h.nameEnd+len(tail)]
	return name
}
