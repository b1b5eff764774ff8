package dest

import (
	"bytes"
	"time"

	"xtomp/frame"
)

// A Message is the part of a MESSAGE frame that is the same for every
// subscriber, encoded once.
type Message struct {
	// ID is the message-id, given by [Number].
	ID uint64
	// Data is the wire form in STOMP 1.2, from the message-id header through
	// the NUL. It never changes once the message has its ID.
	Data []byte
	// Expires is when a stored copy is no longer worth delivering, or [Fleeting].
	Expires time.Duration
	// Deliveries counts the times a queue has given it out, this one included.
	Deliveries int32
	// Dead marks a dead letter, which is not passed on a second time.
	Dead bool
}

// Fleeting is the expiry of a message that is only for a consumer who is waiting
// when it arrives, however long it took to get there.
const Fleeting time.Duration = -1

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

// Header returns the value of one of the message's headers.
func (m *Message) Header(name string) (value []byte, ok bool) { return m.header(name) }

func (m *Message) expired(now time.Duration) bool { return m.Expires != 0 && m.Expires <= now }
