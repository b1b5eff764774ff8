package dest

import (
	"slices"

	"xtomp/dest/internal/message"
	"xtomp/frame"
)

// A Message is the part of a MESSAGE frame that is the same for every
// subscriber, encoded once. It has these fields and methods:
//
//	ID         uint64        // the message-id, given by Number
//	Data       []byte        // the wire form in STOMP 1.2, from the message-id header through the NUL
//	Expires    time.Duration // when a stored copy is no longer worth delivering, or Fleeting
//	Deliveries int32         // the times that a queue has given it out, this one included
//	Dead       bool          // it is a dead letter, which is not passed on a second time
//	Grouped    bool          // a queue obeys its JMSXGroupID and JMSXGroupSeq headers
//	Scheduled  bool          // it has the header of a Schedule
//
//	Frame() *frame.Frame                        // decodes it, into memory of its own
//	Header(name string) (value []byte, ok bool) // finds one header
//
// Data never changes once the message has its ID.
type Message = message.Message

// Fleeting is the expiry of a message that is only for a consumer who is waiting
// when it arrives, however long it took to get there.
const Fleeting = message.Fleeting

// without deletes headers from a frame, and returns it.
func without(f *frame.Frame, names ...string) *frame.Frame {
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return slices.Contains(names, string(h.Name)) })
	return f
}
