package wire

import "encoding/binary"

// A shape is the head of a delivery with its digits left open. Ids and
// counters change from one delivery to the next but seldom change length, so
// nearly every head can be checked eight bytes at a time instead of parsed.
//
// An open digit admits the bytes 0x30 to 0x3f. None of them ends a line or a
// frame, so a head that matches has the same layout as the one it was learned from.
type shape struct {
	words []word
	head  int // length of the head
	size  int // length of the whole frame, or 0 while nothing is learned
	token span
}

// A word is eight bytes of a head, and which of their bits must match.
type word struct{ want, mask uint64 }

// learn takes the shape of a whole frame. The digits of the body's length stay fixed.
func (s *shape) learn(frame []byte, head int, token, length span) {
	s.words, s.head, s.size, s.token = s.words[:0], head, len(frame), token
	for at := 0; at < head; at += 8 {
		var mask uint64
		for i := at; i < min(at+8, head); i++ {
			bits := uint64(0xff)
			if frame[i]-'0' <= 9 && (i < length.from || i >= length.to) {
				bits = 0xf0
			}
			mask |= bits << (8 * (i - at))
		}
		// The last word runs into the body, which is never shorter than a stamp.
		s.words = append(s.words, word{binary.LittleEndian.Uint64(frame[at:]), mask})
	}
}

// matches reports whether frame, which is s.size bytes long, has this head.
func (s *shape) matches(frame []byte) bool {
	var diff uint64
	for _, w := range s.words {
		diff |= (binary.LittleEndian.Uint64(frame) ^ w.want) & w.mask
		frame = frame[8:]
	}
	return diff == 0
}
