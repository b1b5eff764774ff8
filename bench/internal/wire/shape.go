package wire

import (
	"bytes"
	"encoding/binary"
)

// A shape is the head of a delivery with its digits left open. Ids and
// counters change from one delivery to the next but seldom change length, so
// nearly every head can be compared with the last instead of parsed.
//
// An open digit admits the bytes 0x30 to 0x3f. None of them ends a line or a
// frame, so a head that matches has the same layout as the one it was learned from.
type shape struct {
	blocks []block
	head   int // length of the head
	size   int // length of the whole frame, or 0 while nothing is learned
	token  span
	// The eight bytes at id end with the message's id, if it has one.
	id     int
	idMask uint64
}

const blockSize = 32

// A block is a stretch of a head, and which of its bits must match.
type block struct {
	at         int
	want, mask [blockSize]byte
}

// A layout says where the parts of a head are. One that is missing is empty.
type layout struct{ token, length, id span }

type span struct{ from, to int }

// learn takes the shape of a whole frame, unless it is too short for a block.
func (s *shape) learn(frame []byte, head int, l layout) {
	if len(frame) < blockSize {
		return
	}
	bits := func(i int) byte {
		if frame[i]-'0' <= 9 && (i < l.length.from || i >= l.length.to) {
			return 0xf0
		}
		return 0xff
	}
	*s = shape{blocks: s.blocks[:0], head: head, size: len(frame), token: l.token, id: max(0, l.id.to-8)}
	s.idMask = ^uint64(0)
	for i := max(s.id, l.id.from); i < l.id.to; i++ {
		s.idMask &^= uint64(^bits(i)) << (8 * (i - s.id))
	}
	for from := 0; from < head; from += blockSize {
		b := block{at: min(from, len(frame)-blockSize)}
		for i := from; i < min(from+blockSize, head); i++ {
			b.want[i-b.at], b.mask[i-b.at] = frame[i], bits(i)
		}
		s.blocks = append(s.blocks, b)
	}
}

func word(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }

// matches reports whether frame, which is s.size bytes long, has this head.
func (s *shape) matches(frame []byte) bool {
	var diff uint64
	for i := range s.blocks {
		b := &s.blocks[i]
		got := (*[blockSize]byte)(frame[b.at : b.at+blockSize])
		diff |= (word(got[:])^word(b.want[:]))&word(b.mask[:]) |
			(word(got[8:])^word(b.want[8:]))&word(b.mask[8:]) |
			(word(got[16:])^word(b.want[16:]))&word(b.mask[16:]) |
			(word(got[24:])^word(b.want[24:]))&word(b.mask[24:])
	}
	return diff == 0
}

// longestRun is how far a sequence number counts before its lowest digit carries.
const longestRun = 64

// run is the hot loop. Given input that starts with a sound frame of this
// shape, it counts that frame and those after it that differ only in their
// ids and in sequence numbers that rise by one. Each frame follows lead bytes.
//
// It checks those two words of each frame and overwrites them with the first
// frame's. All the other bytes are then checked by one comparison of the input
// with itself a frame later, which the runtime does with vector instructions.
// Frames that are not counted are left as they were.
func (s *shape) run(in []byte, lead int) int {
	stride, idAt, sequenceAt := lead+s.size, lead+s.id, lead+s.head+8
	id, sequence, due := word(in[idAt:]), word(in[sequenceAt:]), word(in[sequenceAt+8:])
	if len(in) < 2*stride || word(in[stride+sequenceAt:]) != sequence+1 {
		return 1
	}
	most := longestRun - int(gather(sequence)%longestRun)

	var ids [longestRun]uint64
	n := 1
	for at := stride; n < most && at+stride <= len(in); n, at = n+1, at+stride {
		itsID, stamp := (*[8]byte)(in[at+idAt:at+idAt+8]), (*[16]byte)(in[at+sequenceAt:at+sequenceAt+16])
		if word(stamp[:]) != sequence+uint64(n) || word(stamp[8:]) != due || (word(itsID[:])^id)&s.idMask != 0 {
			break
		}
		ids[n%longestRun] = word(itsID[:])
		binary.LittleEndian.PutUint64(itsID[:], id)
		binary.LittleEndian.PutUint64(stamp[:], sequence)
	}
	if bytes.Equal(in[:(n-1)*stride], in[stride:n*stride]) {
		return n
	}

	alike := 1
	for bytes.Equal(in[:stride], in[alike*stride:][:stride]) {
		alike++
	}
	for i := alike; i < n; i++ {
		binary.LittleEndian.PutUint64(in[i*stride+idAt:], ids[i])
		binary.LittleEndian.PutUint64(in[i*stride+sequenceAt:], sequence+uint64(i))
	}
	return alike
}
