package simulation

import (
	"bytes"
	"compress/flate"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gobwas/ws"

	"xtomp/frame"
	wsframe "xtomp/internal/ws"
)

// A wire turns what the broker writes to one socket back into frames. It sees
// bytes as the kernel takes them, which may be long before the client does.
type wire struct {
	c            *client
	handle       func(*frame.Frame)
	parser       frame.Parser
	begun        bool
	dialect      dialect
	pending      []byte // an unfinished HTTP response or WebSocket frame
	last         bool   // nothing may follow
	owesLineFeed bool   // a frame of STOMP 1.0 has just ended
}

type dialect int

const (
	plain dialect = iota
	http
	webSocket
	refusal // the rest of an HTTP response that is no upgrade
)

const upgradeRequest = "GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" +
	"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"

// deflates reports whether the client has agreed on compression, as half of those on WebSocket do.
func (c *client) deflates() bool { return c.web && c.index%2 == 0 }

func (c *client) upgradeRequest() string {
	if c.deflates() {
		return strings.TrimSuffix(upgradeRequest, "\r\n") + "Sec-WebSocket-Extensions: permessage-deflate\r\n\r\n"
	}
	return upgradeRequest
}

const compressedBit = 0x40

// compressed returns a compressed message of one stored block, which takes no time to make.
func compressed(data []byte) []byte {
	n := uint16(len(data))
	message := masked(ws.OpBinary, slices.Concat([]byte{0, byte(n), byte(n >> 8), ^byte(n), ^byte(n >> 8)}, data, []byte{0}))
	message[0] |= compressedBit
	return message
}

func (w *wire) inflate(payload []byte) []byte {
	const ending = "\x00\x00\xff\xff\x01\x00\x00\xff\xff"
	data, err := io.ReadAll(flate.NewReader(strings.NewReader(string(payload) + ending)))
	if err != nil {
		w.c.failf("got a message that does not inflate: %v", err)
	}
	return data
}

// masked returns a WebSocket frame as a client sends it.
func masked(op ws.OpCode, payload []byte) []byte {
	return ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, true, payload), [4]byte{1, 2, 3, 4}))
}

func (w *wire) feed(data []byte) {
	if len(data) == 0 {
		return
	}
	if !w.begun && data[0] == 'H' {
		w.dialect = http
	}
	if w.begun = true; w.dialect == plain {
		w.parse(data)
		return
	}
	w.pending = append(w.pending, data...)
	if w.dialect == http {
		head, rest, whole := bytes.Cut(w.pending, []byte("\r\n\r\n"))
		if !whole {
			return
		}
		if w.pending, w.dialect = rest, refusal; bytes.HasPrefix(head, []byte("HTTP/1.1 101")) {
			w.dialect = webSocket
		}
	}
	for more := w.dialect == webSocket; more; {
		more = w.unframe()
	}
}

// unframe takes one WebSocket frame off pending, if all of it is there.
func (w *wire) unframe() bool {
	p := w.pending
	h, start := wsframe.ParseHeader(p)
	if int64(len(p)-start) < h.Length {
		return false
	}
	op, payload := h.OpCode, p[start:start+int(h.Length)]
	w.pending = p[start+len(payload):]
	if h.Rsv == ws.Rsv(true, false, false) && w.c.deflates() {
		h.Rsv, payload = 0, w.inflate(payload)
	}
	if !h.Fin || h.Masked || h.Rsv != 0 {
		w.c.failf("got a WebSocket frame that starts with %#x", p[:2])
	}
	switch op {
	case ws.OpText, ws.OpBinary:
		if (op == ws.OpText) != utf8.Valid(payload) {
			w.c.failf("got opcode %d for %.80q", op, payload)
		}
		if frames := w.parse(payload); frames > 1 || w.parser.InFrame() {
			w.c.failf("got a WebSocket message that is not one frame: %.80q", payload)
		}
	case ws.OpClose:
		w.last = true
	case ws.OpPing, ws.OpPong:
	default:
		w.c.failf("got a WebSocket frame that starts with %#x", p[0])
	}
	return true
}

func (w *wire) parse(data []byte) (frames int) {
	for len(data) > 0 {
		if w.owesLineFeed {
			if data[0] != '\n' {
				w.c.failf("got %.80q where a line feed must follow a frame", data)
			}
			data, w.owesLineFeed = data[1:], false
			continue
		}
		if w.last && (string(data) != "\n" || !w.c.w.plan.compat) { // some clients are sent a line feed after each
			w.c.failf("got %.80q after its last frame", data)
		}
		f, n, err := w.parser.Next(data)
		if err != nil {
			w.c.failf("got output that does not parse: %v", err)
			w.parser.Reset()
			break
		}
		if data = data[n:]; f == nil {
			continue
		}
		frames++
		if w.c.w.story != nil {
			w.c.w.tell("%v gets %.200q", w.c, f.Append(nil, frame.V12))
		}
		if f.Command == frame.Connected {
			w.parser.Version = versions[header(f, "version")]
		}
		w.last, w.owesLineFeed = f.Command == frame.Error, w.dialect == plain && w.parser.Version == frame.V10
		w.handle(f)
	}
	return frames
}

// whole reports whether the output so far ends between frames.
func (w *wire) whole() bool {
	return w.dialect == refusal || len(w.pending) == 0 && !w.parser.InFrame()
}

var versions = map[string]frame.Version{"1.0": frame.V10, "1.1": frame.V11, "1.2": frame.V12}

func header(f *frame.Frame, name string) string {
	value, _ := f.Get(name)
	return string(value)
}

// numberIn returns 0 for a header that is absent.
func numberIn(f *frame.Frame, name string) int {
	value, _ := f.Get(name)
	n, _ := frame.Number(value)
	return int(n)
}
