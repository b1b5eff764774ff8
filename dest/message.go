package dest

import (
	"bytes"
	"slices"
	"time"

	"xtomp/frame"
)

// A Message is the part of a MESSAGE frame that is the same for every
// subscriber, encoded once.
type Message struct {
	// ID is the message-id, given by [Message.Number].
	ID uint64
	// Data is the wire form in STOMP 1.2, from the message-id header through
	// the NUL. It never changes once the message has its ID.
	Data []byte
	// Expires is when a stored copy is no longer worth delivering.
	Expires time.Duration
	// Deliveries counts the times a queue has given it out, this one included.
	Deliveries int32
	// Dead marks a dead letter, which is not passed on a second time.
	Dead bool
}

// idRoom is left at the start of Data for the message-id line. The id is not
// known until the message reaches its owner, who should not have to copy it.
const idRoom = "message-id:00000000000000000000\n"

// EncodedSize returns the most bytes that [Encode] can append for these arguments.
func EncodedSize(destination []byte, send *frame.Frame) int {
	const fixed = len(idRoom) + len("destination:\ncontent-length:268435456\n\n\x00")
	escapable := len(destination)
	for i := range send.Headers {
		escapable += len(send.Headers[i].Name) + len(send.Headers[i].Value) + 1
	}
	return fixed + 2*escapable + len(send.Body)
}

// Encode makes the message for a SEND frame. Its Data is appended to buf, and
// the longer buf is returned. The publisher's headers keep their order, less
// repeats and those that only the broker may set.
func Encode(buf, destination []byte, send *frame.Frame) (Message, []byte) {
	start := len(buf)
	buf = append(buf, idRoom+"destination"...)
	buf = frame.Header{Value: destination}.Append(buf, frame.V12)
	buf = append(buf, "content-length:"...)
	buf = append(appendDecimal(buf, uint(len(send.Body))), '\n')
	for i := range send.Headers {
		if h := &send.Headers[i]; !reserved(h.Name) && !hasHeader(send.Headers[:i], h.Name) {
			buf = h.Append(buf, frame.V12)
		}
	}
	buf = append(append(append(buf, '\n'), send.Body...), 0)
	return Message{Data: buf[start:len(buf):len(buf)]}, buf
}

// appendDecimal is cheaper than strconv on numbers as short as lengths are.
func appendDecimal(buf []byte, n uint) []byte {
	if n >= 10 {
		buf = appendDecimal(buf, n/10)
	}
	return append(buf, '0'+byte(n%10))
}

func reserved(name []byte) bool {
	switch string(name) {
	case "subscription", "message-id", "destination", "content-length", "ack",
		"redelivered", "delivery-count", "dropped", "gap", "receipt", "transaction":
		return true
	}
	return false
}

func hasHeader(headers []frame.Header, name []byte) bool {
	return slices.ContainsFunc(headers, func(h frame.Header) bool { return bytes.Equal(h.Name, name) })
}

// Number gives a message fresh from [Encode] its id. It must be called once,
// before the message is published.
func (m *Message) Number(id uint64) {
	const name = "message-id:"
	line, i := (*[len(idRoom)]byte)(m.Data), len(idRoom)-2
	m.ID = id
	for ; id >= 10; id /= 10 {
		line[i] = '0' + byte(id%10)
		i--
	}
	line[i] = '0' + byte(id)
	m.Data = m.Data[i-len(name):]
	*(*[len(name)]byte)(m.Data) = [len(name)]byte([]byte(name))
}

// Frame decodes the message. The result shares no memory with it.
func (m *Message) Frame() *frame.Frame {
	f := &frame.Frame{Command: frame.Message}
	head, body, _ := bytes.Cut(m.Data, []byte("\n\n"))
	for line := range bytes.SplitSeq(head, []byte("\n")) {
		f.Headers = append(f.Headers, frame.ParseHeader(line))
	}
	f.Body = body[:len(body)-1]
	return f.Clone()
}

// header returns the value of a header, which may point into Data.
func (m *Message) header(name string) (value []byte, ok bool) {
	for line := range bytes.SplitSeq(m.Data, []byte("\n")) {
		if len(line) == 0 {
			break
		}
		if h := frame.ParseHeader(line); string(h.Name) == name {
			return h.Value, true
		}
	}
	return nil, false
}

func (m *Message) expired(now time.Duration) bool { return m.Expires != 0 && m.Expires <= now }
