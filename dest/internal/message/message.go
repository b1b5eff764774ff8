// Package message has the form in which destinations keep and pass on a
// message. It is below all of them.
package message

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"xtomp/frame"
)

// A Message has the fields of dest.Message, where they are described.
type Message struct {
	ID                       uint64
	Data                     []byte
	Expires                  time.Duration
	Deliveries               int32
	Dead, Grouped, Scheduled bool
}

// Fleeting is the expiry of a message that is only for a consumer who is waiting
// when it arrives, however long it took to get there.
const Fleeting time.Duration = -1

// A Reason says why a destination gave up on a message. It is the value of the dead-reason header.
type Reason string

// The reasons.
const (
	Outlived   Reason = "expired"
	Rejected   Reason = "rejected"
	Exhausted  Reason = "max-deliveries"
	Overflowed Reason = "maxlen"
)

// Decode returns a frame that points into the message's Data.
func Decode(m *Message) *frame.Frame {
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

// WithLine returns a copy of a message's Data with one more header, ahead of the publisher's.
func WithLine(m *Message, line string) []byte {
	at := bytes.IndexByte(m.Data, '\n') + 1
	return slices.Concat(m.Data[:at], []byte(line), m.Data[at:])
}

// Expired reports whether a stored message's time is up.
func Expired(m *Message, now time.Duration) bool { return m.Expires != 0 && m.Expires <= now }

// Overhead is the memory of a stored message's place in a list and a map.
const Overhead = 160

// Cost returns the memory of a stored message.
func Cost(m *Message) int { return (cap(m.Data)+15)&^15 + Overhead }

// Effort returns the work of copying a message and filing it.
func Effort(m *Message) int { return 15 + len(m.Data)/64 }
