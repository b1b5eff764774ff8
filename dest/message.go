package dest

import (
	"bytes"
	"slices"
	"strings"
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
	// Grouped makes a queue obey its JMSXGroupID and JMSXGroupSeq headers.
	Grouped bool
	// Scheduled says that it has the header of a [Schedule].
	Scheduled bool
}

// Fleeting is the expiry of a message that is only for a consumer who is waiting
// when it arrives, however long it took to get there.
const Fleeting time.Duration = -1

// Frame decodes the message. The result shares no memory with it.
func (m *Message) Frame() *frame.Frame { return m.decode().Clone() }

// decode returns a frame that points into Data.
func (m *Message) decode() *frame.Frame {
	f := &frame.Frame{Command: frame.Message}
	head, body, _ := bytes.Cut(m.Data, []byte("\n\n"))
	for line := range bytes.SplitSeq(head, []byte("\n")) {
		f.Headers = append(f.Headers, frame.ParseHeader(line))
	}
	f.Body = body[:len(body)-1]
	return f
}

// Header returns the value of a header, which may point into Data.
func (m *Message) Header(name string) (value []byte, ok bool) {
	spelling := name
	if strings.ContainsAny(name, "\r\n:\\") {
		line := frame.Header{Name: []byte(name)}.Append(nil, frame.V12)
		spelling = string(line[:len(line)-len(":\n")])
	}
	for rest := m.Data; ; {
		end := bytes.IndexByte(rest, '\n')
		if end <= 0 {
			return nil, false
		}
		if n := len(spelling); n < end && rest[n] == ':' && string(rest[:n]) == spelling {
			return frame.ParseHeader(rest[:end]).Value, true
		}
		rest = rest[end+1:]
	}
}

// without deletes headers from a frame, and returns it.
func without(f *frame.Frame, names ...string) *frame.Frame {
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return slices.Contains(names, string(h.Name)) })
	return f
}

// withLine returns a copy of Data with one more header, ahead of the publisher's.
func (m *Message) withLine(line string) []byte {
	at := bytes.IndexByte(m.Data, '\n') + 1
	return slices.Concat(m.Data[:at], []byte(line), m.Data[at:])
}

func (m *Message) expired(now time.Duration) bool { return m.Expires != 0 && m.Expires <= now }

// cost is the memory of a stored message, with its place in a list and a map.
func (m *Message) cost() int { return (cap(m.Data)+15)&^15 + messageCost }

const messageCost = 160

// effort is the work of copying the message and filing it.
func (m *Message) effort() int { return 15 + len(m.Data)/64 }
