package ws

import (
	"fmt"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// maxMessage has room for the largest STOMP frame, command and all.
const maxMessage = 256<<20 + 1<<20 + 1024

// Closed is the end of a client's stream.
type Closed struct {
	// Code is the close code to answer with. It is 1005 if the peer gave none.
	Code uint16
	// Reason is the peer's own text, or the rule that it broke.
	Reason string
	// ByPeer tells a close frame from a violation.
	ByPeer bool
}

// A Decoder turns a client's frames into the stream of bytes that they carry.
// It gives the same result however its input is split, and never buffers a
// data frame. The zero value is ready to use.
type Decoder struct {
	split *lead   // nil unless the last input ended inside a lead
	left  uint32  // the payload that the current data frame has yet to bring
	size  uint32  // the payload announced for the current message
	mask  [4]byte // turned so that mask[0] is for the next byte
	text  textChecker
	flags flags
}

type flags uint8

const (
	inText     flags = 1 << iota // the current message is text
	fragmented                   // the current message has frames to come
	ended                        // a Closed has been returned
)

// A lead is the part of a frame that is needed whole: a data frame's header,
// or all of a control frame.
type lead struct {
	bytes [ws.MaxHeaderSize + ws.MaxControlFramePayloadSize]byte
	n     uint8
}

// Decode consumes all of in, and overwrites it: data is the part of in that now
// holds the payload of its data frames. A pong for each ping is appended to
// replies.
//
// When the stream ends, data has what came before the end, and any later input
// is discarded. Answering with [AppendClose] is left to the caller.
func (d *Decoder) Decode(in, replies []byte) (data, moreReplies []byte, closed *Closed) {
	if d.flags&ended != 0 {
		return nil, replies, nil
	}
	for len(in) > 0 && closed == nil {
		if d.left == 0 {
			var whole []byte
			if whole, in = d.takeLead(in); whole != nil {
				replies, closed = d.startFrame(whole, replies)
			}
			continue
		}
		payload := in[:min(len(in), int(d.left))]
		in = in[len(payload):]
		if payload, closed = d.unmask(payload); data == nil {
			data = payload
		} else {
			data = append(data, payload...) // moves it down over the leads between
		}
	}
	if closed != nil {
		d.flags |= ended
	}
	return data, replies, closed
}

// takeLead returns the next lead, or nil if in ends first.
func (d *Decoder) takeLead(in []byte) (whole, rest []byte) {
	if d.split == nil {
		if size := leadSize(in); size <= len(in) {
			return in[:size], in[size:]
		}
		d.split = new(lead)
	}
	for l := d.split; len(in) > 0; {
		n := copy(l.bytes[l.n:leadSize(l.bytes[:l.n])], in)
		l.n, in = l.n+uint8(n), in[n:]
		if whole = l.bytes[:l.n]; len(whole) == leadSize(whole) {
			d.split = nil
			return whole, in
		}
	}
	return nil, nil
}

// leadSize returns the size of the lead that begins with start, as far as
// start tells it. A control frame that is too long leads with its header only.
func leadSize(start []byte) int {
	h, size := ParseHeader(start)
	if h.OpCode.IsControl() && start[1]&lengthBits < length16 {
		size += int(h.Length)
	}
	return size
}

func (d *Decoder) startFrame(whole, replies []byte) ([]byte, *Closed) {
	h, size := ParseHeader(whole)
	payload := whole[size:]
	state := ws.StateServerSide
	if d.flags&fragmented != 0 {
		state |= ws.StateFragmented
	}
	if err := ws.CheckHeader(h, state); err != nil {
		return replies, violation(ws.StatusProtocolError, err.Error())
	}
	if h.OpCode.IsData() {
		return replies, d.startData(h)
	}
	if int64(len(payload)) != h.Length {
		return replies, violation(ws.StatusProtocolError, "a control frame has an extended length")
	}

	ws.Cipher(payload, h.Mask, 0)
	switch h.OpCode {
	case ws.OpPing:
		replies = append(appendHeader(replies, ws.OpPong, len(payload)), payload...)
	case ws.OpClose:
		return replies, parseClose(payload)
	}
	return replies, nil
}

func (d *Decoder) startData(h ws.Header) *Closed {
	switch h.OpCode {
	case ws.OpText:
		d.size, d.flags = 0, inText
	case ws.OpBinary:
		d.size, d.flags = 0, 0
	}
	if h.Length > maxMessage-int64(d.size) {
		return violation(ws.StatusMessageTooBig, fmt.Sprintf("a message is over %d bytes", maxMessage))
	}
	if d.flags |= fragmented; h.Fin {
		d.flags &^= fragmented
	}
	d.left, d.mask = uint32(h.Length), h.Mask
	d.size += d.left
	return d.checkEnd()
}

// unmask returns the next piece of a data frame, or its part before a fault.
func (d *Decoder) unmask(payload []byte) ([]byte, *Closed) {
	ws.Cipher(payload, d.mask, 0)
	m, n := d.mask, len(payload)
	d.mask = [4]byte{m[n&3], m[(n+1)&3], m[(n+2)&3], m[(n+3)&3]}
	d.left -= uint32(n)
	if d.flags&inText != 0 {
		if good := d.text.check(payload); good < n {
			return payload[:good], notText()
		}
	}
	return payload, d.checkEnd()
}

// checkEnd refuses a text message that has ended inside a character.
func (d *Decoder) checkEnd() *Closed {
	if d.left == 0 && d.flags&fragmented == 0 && d.text.inRune() {
		return notText()
	}
	return nil
}

func parseClose(payload []byte) *Closed {
	code, reason := ws.ParseCloseFrameData(payload)
	switch {
	case len(payload) == 0:
		code = ws.StatusNoStatusRcvd
	case !sendable(code):
		return violation(ws.StatusProtocolError, "a close frame has no valid code")
	case !utf8.ValidString(reason):
		return notText()
	}
	return &Closed{Code: uint16(code), Reason: reason, ByPeer: true}
}

// sendable reports whether a close frame may carry this code. It follows
// IANA's registry, which has gained 1012 to 1014 since the RFC.
func sendable(code ws.StatusCode) bool {
	return 1000 <= code && code <= 1003 || 1007 <= code && code <= 1014 || 3000 <= code && code <= 4999
}

func notText() *Closed {
	return violation(ws.StatusInvalidFramePayloadData, "text is not valid UTF-8")
}

func violation(code ws.StatusCode, reason string) *Closed {
	return &Closed{Code: uint16(code), Reason: reason}
}
