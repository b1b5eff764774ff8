package dest

import (
	"slices"
	"time"
	"unsafe"

	"xtomp/dest/internal/message"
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

// Frame decodes the message. The result shares no memory with it.
func (m *Message) Frame() *frame.Frame { return message.Decode(m.inner()).Clone() }

// Header returns the value of a header, which may point into Data.
func (m *Message) Header(name string) (value []byte, ok bool) { return m.inner().Header(name) }

// inner returns the same message as the table's parts know it. The conversion
// compiles only while the two types have the same fields.
func (m *Message) inner() *message.Message { return (*message.Message)(m) }

// inward and outward convert slices in place, as the language does only for pointers.
func inward(msgs []Message) []message.Message {
	return unsafe.Slice(unsafe.SliceData(msgs).inner(), len(msgs))
}

func outward(msgs []message.Message) []Message {
	return unsafe.Slice((*Message)(unsafe.SliceData(msgs)), len(msgs))
}

// Fleeting is the expiry of a message that is only for a consumer who is waiting
// when it arrives, however long it took to get there.
const Fleeting = message.Fleeting

// without deletes headers from a frame, and returns it.
func without(f *frame.Frame, names ...string) *frame.Frame {
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return slices.Contains(names, string(h.Name)) })
	return f
}
