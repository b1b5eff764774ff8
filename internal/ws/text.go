package ws

import "unicode/utf8"

// A textChecker validates UTF-8 that comes in pieces. It holds the start of an
// unfinished character, padded with zeros, which no such start contains.
type textChecker [utf8.UTFMax - 1]byte

func (t *textChecker) inRune() bool { return t[0] != 0 }

// check returns the offset of the first byte that valid text cannot continue
// with, or len(piece).
func (t *textChecker) check(piece []byte) int {
	i := 0
	for ; i < len(piece) && t.inRune(); i++ {
		if !t.add(piece[i]) {
			return i
		}
	}
	// Only the last character can be unfinished, so the rest goes in bulk.
	last := len(piece) - 1
	for last > i && !utf8.RuneStart(piece[last]) {
		last--
	}
	if last > i && utf8.Valid(piece[i:last]) {
		i = last
	}
	for i < len(piece) && t.add(piece[i]) {
		i++
	}
	return i
}

// add takes one byte, and reports whether the text can still be valid.
func (t *textChecker) add(c byte) bool {
	char := [utf8.UTFMax]byte{t[0], t[1], t[2]}
	n := 0
	for char[n] != 0 {
		n++
	}
	char[n] = c
	if !utf8.FullRune(char[:n+1]) {
		t[n] = c
		return true
	}
	*t = textChecker{}
	return utf8.Valid(char[:n+1])
}
