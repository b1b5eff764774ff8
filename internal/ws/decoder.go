package ws

import (
	"fmt"
	"slices"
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
// It gives the same result however its input is split, and never waits for a
// message to be whole. The zero value is ready for a connection with no [Mode].
type Decoder struct {
	held  *held   // nil while the connection is idle
	left  uint32  // the payload that the current data frame has yet to bring
	size  uint32  // the payload announced for the current message
	mask  [4]byte // turned so that mask[0] is for the next byte
	text  textChecker
	flags flags
	json  unquoter
	// Mode must be set before the first input.
	Mode Mode
}

type flags uint8

const (
	inText     flags = 1 << iota // the current message is text
	fragmented                   // the current message has frames to come
	ended                        // the input is discarded from here on
)

// held is what a decoder keeps from one call to the next.
type held struct {
	lead     []byte    // one that was split between inputs: see [LeadSize]
	inflater *inflater // for the current message, if it is compressed
	backlog  []byte    // input that the last call left
}

// Decoded is the result of [Decoder.Decode]. One can serve any number of
// decoders in turn, and its memory is used again each time.
type Decoded struct {
	// Data is the next part of the stream.
	Data []byte
	// Pongs are the answers to pings, ready for the wire.
	Pongs []byte
	// Closed is set if the stream ends after Data. Answering with
	// [AppendClose] is left to the caller.
	Closed *Closed
	// Inflated counts the bytes that were inflated. SockJS may have left few of them in Data.
	Inflated int
	// Work is what inflating has cost, in bytes of output.
	Work int

	buffer []byte // for Data, where it cannot take the place of the input
}

// A compressed message can be a thousand times larger than it looks, so a call
// stops once it has done about this much work. Reading compressed bytes, and
// starting on a message, cost as much as making so many bytes of output.
const stepWork, inputWork, startWork = 64 << 10, 4, 512

// Decode takes all of in, and overwrites it. If it leaves the decoder
// [Decoder.Behind], call it again with no input for the rest. Input after the
// end of the stream is discarded.
func (d *Decoder) Decode(in []byte, out *Decoded) {
	*out = Decoded{Pongs: out.Pongs[:0], buffer: out.buffer}
	if d.flags&ended != 0 {
		return
	}
	if h := d.held; h != nil && h.backlog != nil {
		in, h.backlog = append(h.backlog, in...), nil
	}
	if d.Mode != 0 {
		out.Data = out.buffer[:0]
	}
	for out.Closed == nil && out.Work < stepWork && (len(in) > 0 || d.inflating()) {
		switch {
		case d.inflating():
			d.inflate(out)
		case d.left == 0:
			var lead []byte
			if lead, in = d.takeLead(in); lead != nil {
				d.startFrame(lead, out)
			}
		default:
			n := min(len(in), int(d.left))
			if d.inflater() != nil {
				n = min(n, stepWork/inputWork)
			}
			d.takePayload(d.unmask(in[:n]), out)
			in = in[n:]
		}
	}
	if d.Mode != 0 {
		out.buffer = out.Data
	}
	if out.Closed != nil {
		d.Close()
	} else {
		d.hold(in)
	}
}

// hold copies what is left of the caller's input, and lets go of what is not needed.
func (d *Decoder) hold(in []byte) {
	if len(in) > 0 {
		d.needHeld().backlog = slices.Clone(in)
	}
	switch h := d.held; {
	case h == nil:
	case h.inflater != nil:
		h.inflater.input = append([]byte(nil), h.inflater.input...)
	case h.lead == nil && h.backlog == nil:
		d.held = nil
	}
}

func (d *Decoder) needHeld() *held {
	if d.held == nil {
		d.held = new(held)
	}
	return d.held
}

func (d *Decoder) inflater() *inflater {
	if d.held == nil {
		return nil
	}
	return d.held.inflater
}

// inflating reports whether the inflater has all that it needs to go on.
func (d *Decoder) inflating() bool { return d.inflater() != nil && !d.held.inflater.starved }

// Behind reports whether the decoder has input that it has not decoded yet.
func (d *Decoder) Behind() bool { return d.held != nil && (d.held.backlog != nil || d.inflating()) }

// Retained returns the bytes of memory that the decoder holds.
func (d *Decoder) Retained() (bytes int) {
	if h := d.held; h != nil {
		if bytes = cap(h.lead) + cap(h.backlog); h.inflater != nil {
			bytes += inflaterSize + cap(h.inflater.input)
		}
	}
	return bytes
}

// Close discards all input, now and later. A decoder that is dropped without it
// in the middle of a compressed message leaves a goroutine behind.
func (d *Decoder) Close() {
	if f := d.inflater(); f != nil {
		f.close()
	}
	d.held = nil
	d.flags |= ended
}

// takeLead returns the next lead, or nil if in ends first.
func (d *Decoder) takeLead(in []byte) (lead, rest []byte) {
	if size := LeadSize(in); size <= len(in) && (d.held == nil || d.held.lead == nil) {
		return in[:size], in[size:]
	}
	for h := d.needHeld(); len(in) > 0; {
		n := min(len(in), LeadSize(h.lead)-len(h.lead))
		if h.lead, in = append(h.lead, in[:n]...), in[n:]; len(h.lead) == LeadSize(h.lead) {
			lead, h.lead = h.lead, nil
			return lead, in
		}
	}
	return nil, nil
}

func (d *Decoder) startFrame(lead []byte, out *Decoded) {
	h, size := ParseHeader(lead)
	payload := lead[size:]
	state := ws.StateServerSide
	if d.flags&fragmented != 0 {
		state |= ws.StateFragmented
	}
	compressed := d.Mode&Deflate != 0 && h.Rsv == ws.Rsv(true, false, false) && (h.OpCode == ws.OpText || h.OpCode == ws.OpBinary)
	if compressed {
		state |= ws.StateExtended
	}
	switch err := ws.CheckHeader(h, state); {
	case err != nil:
		out.Closed = violation(ws.StatusProtocolError, err.Error())
	case h.OpCode.IsData():
		d.startData(h, compressed, out)
	case int64(len(payload)) != h.Length:
		out.Closed = violation(ws.StatusProtocolError, "a control frame has an extended length")
	case h.OpCode == ws.OpPing:
		ws.Cipher(payload, h.Mask, 0)
		out.Pongs = append(appendHeader(out.Pongs, ws.OpPong, len(payload)), payload...)
	case h.OpCode == ws.OpClose:
		ws.Cipher(payload, h.Mask, 0)
		out.Closed = parseClose(payload)
	}
}

func (d *Decoder) startData(h ws.Header, compressed bool, out *Decoded) {
	switch h.OpCode {
	case ws.OpText:
		d.size, d.flags = 0, inText
	case ws.OpBinary:
		d.size, d.flags = 0, 0
	}
	if h.Length > maxMessage-int64(d.size) {
		out.Closed = violation(ws.StatusMessageTooBig, fmt.Sprintf("a message is over %d bytes", maxMessage))
		return
	}
	if d.flags |= fragmented; h.Fin {
		d.flags &^= fragmented
	}
	d.left, d.mask = uint32(h.Length), h.Mask
	d.size += d.left
	if compressed {
		d.needHeld().inflater = newInflater()
		out.Work += startWork
	}
	if d.left == 0 {
		d.takePayload(nil, out)
	}
}

// unmask returns the next piece of a data frame.
func (d *Decoder) unmask(payload []byte) []byte {
	ws.Cipher(payload, d.mask, 0)
	m, n := d.mask, len(payload)
	d.mask = [4]byte{m[n&3], m[(n+1)&3], m[(n+2)&3], m[(n+3)&3]}
	d.left -= uint32(n)
	return payload
}

func (d *Decoder) takePayload(payload []byte, out *Decoded) {
	last := d.left == 0 && d.flags&fragmented == 0
	if f := d.inflater(); f != nil {
		f.feed(payload, last)
		out.Work += inputWork * len(payload)
	} else {
		d.deliver(payload, last, out)
	}
}

func (d *Decoder) inflate(out *Decoded) {
	f := d.held.inflater
	piece, last, err := f.inflate()
	if err != nil {
		out.Closed = violation(ws.StatusInvalidFramePayloadData, "a compressed message is damaged")
		return
	}
	out.Work += len(piece)
	out.Inflated += len(piece)
	if d.deliver(piece, last, out); last {
		f.close()
		d.held.inflater = nil
	}
}

// deliver adds the next piece of a message to the stream, or its part before a fault.
func (d *Decoder) deliver(piece []byte, last bool, out *Decoded) {
	if d.flags&inText != 0 {
		if good := d.text.check(piece); good < len(piece) || last && d.text.inRune() {
			piece, out.Closed = piece[:good], notText()
		}
	}
	switch {
	case d.Mode&SockJS != 0:
		var ok bool
		if out.Data, ok = d.json.unquote(out.Data, piece); !ok || last && out.Closed == nil && d.json.state != betweenStrings {
			out.Closed = violation(ws.StatusInvalidFramePayloadData, "a SockJS message is not a JSON array of strings")
		}
	case out.Data == nil && d.Mode == 0:
		out.Data = piece
	default:
		// With no mode, this moves the piece down the input, over the leads between.
		out.Data = append(out.Data, piece...)
	}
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
