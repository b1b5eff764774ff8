package wire

import (
	"io"

	"github.com/gobwas/ws"

	wsframe "xtomp/internal/ws"
)

// Relay is the least that a WebSocket server can be asked to do: each body is a
// binary message of its own, with no head, and is passed on as it came. A text
// message is a command: "S" and a topic to subscribe to, or "R" and the topic
// for the bodies that follow. A ping asks for confirmation.
type Relay struct{ unadorned }

// Features implements [Protocol].
func (Relay) Features() Features { return Features{Name: "the WebSocket relay", Framed: true} }

// Hello implements [Protocol].
func (p Relay) Hello(Greeting) []byte { return p.AppendTail(nil, true) }

// Goodbye implements [Protocol].
func (p Relay) Goodbye() []byte { return p.AppendTail(nil, true) }

// AppendSubscribe implements [Protocol].
func (p Relay) AppendSubscribe(dst []byte, s Subscription) []byte {
	dst = append(appendClientHeader(dst, ws.OpText, 1+len(s.Destination)), 'S')
	return p.AppendTail(append(dst, s.Destination...), s.Confirm)
}

// AppendRoute implements [Protocol].
func (Relay) AppendRoute(dst, to []byte) []byte {
	return append(append(appendClientHeader(dst, ws.OpText, 1+len(to)), 'R'), to...)
}

// AppendHead implements [Protocol].
func (Relay) AppendHead(dst []byte, e Envelope) []byte {
	return appendClientHeader(dst, ws.OpBinary, e.Size)
}

// AppendTail implements [Protocol].
func (Relay) AppendTail(dst []byte, confirm bool) []byte {
	if confirm {
		return appendClientHeader(dst, ws.OpPing, 0)
	}
	return dst
}

// appendClientHeader begins a WebSocket frame. Its mask is zero, which leaves the payload as it is.
func appendClientHeader(dst []byte, op ws.OpCode, size int) []byte {
	return wsframe.AppendClientHeader(dst, op, size, [4]byte{})
}

func (Relay) newDecoder(Token) decoder {
	return &sizedDecoder{protocol: "WebSocket", read: outlineRelay}
}

func outlineRelay(start []byte) (outline, error) {
	h, head := wsframe.ParseHeader(start)
	if head > len(start) {
		return outline{}, nil
	}
	o := outline{head: head, body: int(min(h.Length, largestBody+1)), layout: layout{length: span{0, head}}}
	switch h.OpCode {
	case ws.OpBinary:
		o.kind = delivery
	case ws.OpPong:
		o.kind = confirmation
	case ws.OpClose:
		return outline{}, io.EOF
	}
	return o, nil
}
