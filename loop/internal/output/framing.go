package output

import (
	"strings"
	"unicode/utf8"

	"xtomp/internal/ws"
)

// A Framing is how STOMP frames are wrapped for the wire. Connections with equal
// framings can be written the very same bytes.
type Framing uint8

// The framings. WebSocket may be combined with Deflate, SockJS or both.
const (
	Plain   Framing = 0
	Deflate         = Framing(ws.Deflate)
	SockJS          = Framing(ws.SockJS)
	// WebSocket makes each frame one message.
	WebSocket Framing = 1 << 6
	// LineFeed puts one after each frame.
	LineFeed Framing = 1 << 7
)

// A smaller message gains too little from compression, and a larger one would
// hold the loop too long. The largest has room for the default max_message_size.
const minCompressed, maxCompressed = 256, 1<<20 + 64<<10

var lineFeed = []byte("\n")

// Reply adds a copy of one frame, or of a heart-beat. It is never compressed.
func (q *Queue) Reply(bytes []byte) {
	if q.Framing&SockJS != 0 {
		bytes = append(ws.AppendEscaped([]byte(ws.SockJSStart), bytes), ws.SockJSEnd...)
	}
	if q.Framing&WebSocket != 0 {
		var header [10]byte
		q.Raw(ws.AppendHeader(header[:0], utf8.Valid(bytes), len(bytes)))
	}
	q.Raw(bytes)
	if q.Framing == LineFeed && len(bytes) > len(lineFeed) {
		q.Raw(lineFeed)
	}
}

// addEncoded is addMessage for the framings that change a frame's bytes. Only
// the shared part goes through [Encodings]. The subscriber's own part comes
// before it, uncompressed, where [rendering.retarget] can overwrite the id.
func (r *rendering) addEncoded(e *entry, i int32) {
	m, before := &e.run.msgs[i], len(r.buf)
	data, text := m.Data, !e.sub.Binary && e.run.isText(i)
	if r.framing&SockJS != 0 && !text {
		data, text = r.encodings.get(inBase64, m.ID, data), true
	}
	r.head = append(r.head[:0], e.sub.Prefix...)
	data = r.addOwnHeaders(e, i, data)

	own, shift := r.head, 0
	if r.framing&SockJS != 0 {
		r.escaped = ws.AppendEscaped(append(r.escaped[:0], ws.SockJSStart...), own)
		own, data = r.escaped, r.encodings.get(escaped, m.ID, data)
		shift = len(ws.SockJSStart) + len(`\n`) - len("\n")
	}
	packed := data
	if r.framing&Deflate != 0 && minCompressed <= len(data) && len(data) <= maxCompressed && len(own) <= ws.MaxStored {
		packed = r.encodings.get(compressed, m.ID, data)
	}
	if ws.StoredOverhead+len(packed) < len(data) {
		r.buf, data = ws.AppendCompressedHeader(r.buf, text, len(own), len(packed)), packed
	} else {
		r.buf = ws.AppendHeader(r.buf, text, len(own)+len(data))
	}
	r.prefixes = append(r.prefixes, len(r.buf)+shift)
	r.buf = append(r.buf, own...)
	r.size += len(r.buf) - before
	r.add(data)
}

// keeps reports whether a subscription's id appears on the wire as it is in its prefix.
func (f Framing) keeps(s *Subscription) bool {
	special := func(c rune) bool { return c == '"' || c == '\\' || c < ' ' && c != '\n' }
	return f&SockJS == 0 || !s.Binary && !strings.ContainsFunc(s.Prefix, special)
}

// oweLineFeed makes the line feed that is left of a message the first thing to write.
func (q *Queue) oweLineFeed() {
	e := entry{run: newReplies(), to: 1}
	e.run.msgs[0].Data, e.run.size = append(e.run.msgs[0].Data, lineFeed...), len(lineFeed)
	q.offset = 0
	q.count(&e, e.run.size)
	q.front.Push(e)
	for range q.front.Len() - 1 {
		q.front.Push(q.front.Pop())
	}
}
