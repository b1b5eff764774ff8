package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/gobwas/ws"
)

const (
	longestHeader  = 10 // a server's frames carry no mask
	longestControl = 125

	// These are the parts of a header's first byte.
	finalBit      = 0x80
	compressedBit = 0x40
	opBits        = 0x0f
)

// A webSocket finds the payload in a server's frames without moving it.
type webSocket struct {
	header  [longestHeader]byte // a header that was split between reads
	held    int                 // how much of it has come
	op      ws.OpCode           // of the current frame
	left    uint64              // its payload still to come
	control []byte              // a ping's payload so far
	pong    []byte              // the answer to the latest ping, until it is sent

	final      bool   // the current frame ends its message
	compressed bool   // the current message is
	deflated   []byte // a compressed message so far
}

func (w *webSocket) unwrap(in []byte, s *Session) error {
	for len(in) > 0 {
		if w.left == 0 {
			split := w.held > 0
			n, complete := w.readHeader(in)
			if !complete {
				return nil
			}
			// Where each frame holds one delivery, its header is just more shape.
			if !split && w.op.IsData() && !w.compressed && w.left == uint64(s.shape.size) && !s.decoder.busy() {
				if left := s.skim(in, n); len(left) < len(in) {
					in, w.left = left, 0
					continue
				}
			}
			in = in[n:]
		}
		payload := in[:min(uint64(len(in)), w.left)]
		in, w.left = in[len(payload):], w.left-uint64(len(payload))
		var err error
		switch {
		case w.op.IsControl():
			err = w.takeControl(payload)
		case w.compressed:
			err = w.takeCompressed(payload, s)
		default:
			err = s.scan(payload)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readHeader consumes a frame's header, or as much of it as there is.
func (w *webSocket) readHeader(in []byte) (n int, complete bool) {
	header := in
	if w.held > 0 || len(in) < longestHeader {
		header = w.header[:w.held+copy(w.header[w.held:], in)]
	}
	size, length := measureHeader(header)
	if size == 0 {
		w.held = len(header)
		return len(in), false
	}
	w.op, w.final, w.left = ws.OpCode(header[0]&opBits), header[0]&finalBit != 0, length
	if w.op == ws.OpText || w.op == ws.OpBinary {
		w.compressed = header[0]&compressedBit != 0
	}
	n, w.held = size-w.held, 0
	return n, true
}

// measureHeader returns the size of the header that starts in, or 0 if it is
// not all there, and the length of its payload.
func measureHeader(in []byte) (size int, length uint64) {
	if len(in) < 2 {
		return 0, 0
	}
	switch short := in[1] & 0x7f; {
	case short < 126:
		return 2, uint64(short)
	case short == 126 && len(in) >= 4:
		return 4, uint64(binary.BigEndian.Uint16(in[2:]))
	case short == 127 && len(in) >= longestHeader:
		return longestHeader, binary.BigEndian.Uint64(in[2:])
	}
	return 0, 0
}

func (w *webSocket) takeCompressed(payload []byte, s *Session) error {
	if len(w.deflated) > 2*largestBody {
		return errors.New("the broker sent an oversized compressed message")
	}
	// The spare room is for what inflate appends.
	w.deflated = slices.Grow(append(w.deflated, payload...), len(deflateEnd))
	if w.left > 0 || !w.final {
		return nil
	}
	message := w.deflated
	w.deflated = w.deflated[:0]
	return s.inflate(message)
}

func (w *webSocket) takeControl(payload []byte) error {
	switch w.op {
	case ws.OpClose:
		return io.EOF
	case ws.OpPing:
		if w.control = append(w.control, payload...); len(w.control) > longestControl {
			return errors.New("the broker sent an oversized WebSocket ping")
		}
		if w.left == 0 {
			w.pong, w.control = appendMasked(nil, ws.OpPong, w.control), nil
		}
	}
	return nil
}

// appendMasked appends one whole frame, as a client must send it.
func appendMasked(dst []byte, op ws.OpCode, payload []byte) []byte {
	header := ws.Header{Fin: true, OpCode: op, Masked: true, Mask: ws.NewMask(), Length: int64(len(payload))}
	buf := bytes.NewBuffer(dst)
	_ = ws.WriteHeader(buf, header) // a bytes.Buffer takes everything
	dst = append(buf.Bytes(), payload...)
	ws.Cipher(dst[len(dst)-len(payload):], header.Mask, 0)
	return dst
}
