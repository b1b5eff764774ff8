package ws

import (
	"encoding/binary"
	"math"

	"github.com/gobwas/ws"
)

// The layout of a frame's first two bytes.
const (
	finalBit      = 0x80
	compressedBit = 0x40 // RSV1, as permessage-deflate uses it
	opCodeBits    = 0x0f
	maskedBit     = 0x80
	lengthBits    = 0x7f
	length16      = 126 // the length follows in two bytes
	length64      = 127 // the length follows in eight bytes
)

// ParseHeader reads the frame header at the start of b, from either side of a
// connection, and returns its size. A size above len(b) means that the header
// is unfinished: call again with at least that many bytes.
func ParseHeader(b []byte) (h ws.Header, size int) {
	if size = 2; len(b) < size {
		return h, size
	}
	h.Fin, h.Rsv, h.OpCode = b[0]&finalBit != 0, b[0]>>4&7, ws.OpCode(b[0]&opCodeBits)
	h.Masked, h.Length = b[1]&maskedBit != 0, int64(b[1]&lengthBits)
	switch h.Length {
	case length16:
		size += 2
	case length64:
		size += 8
	}
	if h.Masked {
		size += len(h.Mask)
	}
	if len(b) < size {
		return ws.Header{}, size
	}
	switch h.Length {
	case length16:
		h.Length = int64(binary.BigEndian.Uint16(b[2:]))
	case length64:
		h.Length = int64(min(binary.BigEndian.Uint64(b[2:]), math.MaxInt64))
	}
	if h.Masked {
		h.Mask = [4]byte(b[size-len(h.Mask):])
	}
	return h, size
}

// LeadSize returns the size of the lead that begins with start, as far as start
// tells it. A lead is the part of a frame that is needed whole: a data frame's
// header, or all of a control frame. One that is too long leads with its header only.
func LeadSize(start []byte) int {
	h, size := ParseHeader(start)
	if h.OpCode.IsControl() && start[1]&lengthBits < length16 {
		size += int(h.Length)
	}
	return size
}

// AppendClientHeader appends the header of a client's frame that is a whole message.
func AppendClientHeader(dst []byte, op ws.OpCode, length int, mask [4]byte) []byte {
	second := len(dst) + 1
	dst = appendHeader(dst, op, length)
	dst[second] |= maskedBit
	return append(dst, mask[:]...)
}

// AppendMasked appends a whole message as a client must send it.
func AppendMasked(dst []byte, op ws.OpCode, payload []byte) []byte {
	mask := ws.NewMask()
	dst = append(AppendClientHeader(dst, op, len(payload), mask), payload...)
	ws.Cipher(dst[len(dst)-len(payload):], mask, 0)
	return dst
}

// appendHeader appends the header of a server's frame that is a whole message.
// kind is its opcode, with compressedBit where that applies.
func appendHeader(dst []byte, kind ws.OpCode, length int) []byte {
	first := finalBit | byte(kind)
	switch {
	case length < length16:
		return append(dst, first, byte(length))
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(dst, first, length16), uint16(length))
	default:
		return binary.BigEndian.AppendUint64(append(dst, first, length64), uint64(length))
	}
}
