package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/gobwas/ws"
)

const (
	longestHeader  = 10 // a server's frames carry no mask
	longestControl = 125
)

// A webSocket finds the payload in a server's frames without moving it.
type webSocket struct {
	header  [longestHeader]byte // a header that was split between reads
	held    int                 // how much of it has come
	op      ws.OpCode           // of the current frame
	left    uint64              // its payload still to come
	control []byte              // a ping's payload so far
	pong    []byte              // the answer to the latest ping, until it is sent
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
			if !split && w.op.IsData() && w.left == uint64(s.shape.size) && !s.decoder.busy() {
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
		if w.op.IsData() {
			err = s.scan(payload)
		} else {
			err = w.takeControl(payload)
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
	size := 2
	if len(header) >= 2 {
		switch header[1] & 0x7f {
		case 126:
			size = 4
		case 127:
			size = 10
		}
	}
	if len(header) < size {
		w.held = len(header)
		return len(in), false
	}
	switch size {
	case 2:
		w.left = uint64(header[1] & 0x7f)
	case 4:
		w.left = uint64(binary.BigEndian.Uint16(header[2:]))
	default:
		w.left = binary.BigEndian.Uint64(header[2:])
	}
	n, w.held, w.op = size-w.held, 0, ws.OpCode(header[0]&0x0f)
	return n, true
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
