package wire

import (
	"errors"
	"io"
	"slices"

	"github.com/gobwas/ws"

	wsframe "xtomp/internal/ws"
)

const (
	longestHeader  = ws.MaxHeaderSize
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
	h, size := wsframe.ParseHeader(header)
	if size > len(header) {
		w.held = len(header)
		return len(in), false
	}
	w.op, w.final, w.left = h.OpCode, h.Fin, uint64(h.Length)
	if w.op == ws.OpText || w.op == ws.OpBinary {
		w.compressed = h.Rsv1()
	}
	n, w.held = size-w.held, 0
	return n, true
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
			w.pong, w.control = wsframe.AppendMasked(nil, ws.OpPong, w.control), nil
		}
	}
	return nil
}
