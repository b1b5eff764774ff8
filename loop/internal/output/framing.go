package output

import (
	"unicode/utf8"

	"xtomp/internal/ws"
)

// A Framing is how STOMP frames are wrapped for the wire. Connections with equal
// framings can be written the very same bytes.
type Framing uint8

// The framings.
const (
	Plain     Framing = iota
	WebSocket         // each frame is one message
)

const maxFramingHeader = 10

// appendReplyHeader appends what goes before a frame that is not a MESSAGE.
func (f Framing) appendReplyHeader(to, reply []byte) []byte {
	if f == WebSocket {
		return ws.AppendHeader(to, utf8.Valid(reply), len(reply))
	}
	return to
}

// appendMessageHeader appends what goes before message i of an entry, whose frame has this size.
func (f Framing) appendMessageHeader(to []byte, e *entry, i int32, size int) []byte {
	if f == WebSocket {
		return ws.AppendHeader(to, !e.sub.Binary && e.run.isText(i), size)
	}
	return to
}
