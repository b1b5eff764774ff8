// Package ws is the server's side of WebSocket (RFC 6455) with no I/O of its
// own, so that an event loop can drive it: bytes go in as they arrive, and
// what must be written comes back.
//
// An [Upgrade] reads the HTTP request, a [Decoder] reads all that follows, and
// the Append functions write frames. A connection may also agree on a [Mode]:
// compression (RFC 7692), SockJS, or both.
//
// The module's own clients read and write frame headers with this package too.
package ws

import (
	"encoding/binary"
	"strings"

	"github.com/gobwas/ws"
)

// The close codes that a server chooses for itself.
const (
	CloseNormal    uint16 = 1000 // the conversation is over
	CloseGoingAway uint16 = 1001 // the server is stopping
	ClosePolicy    uint16 = 1008 // the client broke a rule of the application
)

// AppendHeader appends the header of a whole message of this length. The
// payload of a text message must be valid UTF-8.
func AppendHeader(dst []byte, text bool, length int) []byte {
	if text {
		return appendHeader(dst, ws.OpText, length)
	}
	return appendHeader(dst, ws.OpBinary, length)
}

// AppendPing appends a ping with no payload.
func AppendPing(dst []byte) []byte { return appendHeader(dst, ws.OpPing, 0) }

// AppendClose appends a close frame, with as much of the reason as fits. It
// takes any [Closed.Code], and so can answer a peer that gave no code.
func AppendClose(dst []byte, code uint16, reason string) []byte {
	if ws.StatusCode(code) == ws.StatusNoStatusRcvd {
		return appendHeader(dst, ws.OpClose, 0)
	}
	reason = strings.ToValidUTF8(reason[:min(len(reason), ws.MaxControlFramePayloadSize-2)], "")
	dst = appendHeader(dst, ws.OpClose, 2+len(reason))
	return append(binary.BigEndian.AppendUint16(dst, code), reason...)
}
