package intent

import (
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
)

// Options says which optional headers a frame has. Most have none, and one look
// at the names is cheaper than a search for each.
type Options struct {
	Receipt, Transaction bool
	// Notable says that the dialect may have something to read.
	Notable           bool
	replyTo, retained bool
}

// OptionsOf looks at the names of a frame's headers.
func OptionsOf(f *frame.Frame) (has Options) {
	for i := range f.Headers {
		switch name := f.Headers[i].Name; string(name) {
		case "destination", "content-length":
		case "receipt":
			has.Receipt = true
		case "transaction":
			has.Transaction = true
		case "reply-to":
			has.replyTo = true
		case "retained":
			has.retained = true
		default:
			has.Notable = has.Notable || dialect.Notable(name)
		}
	}
	return has
}

// Plain reports whether a SEND has no header that asks for more than delivery and a receipt.
func (has Options) Plain() bool {
	return !has.Notable && !has.replyTo && !has.retained && !has.Transaction
}

// The next two spell out [frame.Frame.Get], since every SEND or ACK passes
// through them and a comparison with a constant needs no call.

// Destination returns the header of that name.
func Destination(f *frame.Frame) (name []byte, present bool) {
	for i := range f.Headers {
		if h := &f.Headers[i]; string(h.Name) == "destination" {
			return h.Value, true
		}
	}
	return nil, false
}

// AckID returns what an ACK or NACK names. Of the two headers, the version's own counts.
func AckID(f *frame.Frame, v frame.Version) (id []byte, present bool) {
	for i := range f.Headers {
		h := &f.Headers[i]
		switch current := string(h.Name) == "id"; {
		case !current && string(h.Name) != "message-id":
		case current == (v == frame.V12):
			return h.Value, true
		case !present:
			id, present = h.Value, true
		}
	}
	return id, present
}

// numberHeader reads an optional header that must be a plain decimal.
func numberHeader(f *frame.Frame, header string) (n int64, present bool, err *limits.Error) {
	value, present := f.Get(header)
	if !present {
		return 0, false, nil
	}
	n, ok := frame.Number(value)
	if !ok {
		return 0, true, limits.Syntax.Errorf("%s %.40q is not a plain decimal number", header, value)
	}
	return n, true, nil
}

// NoDestination is the refusal of a frame that lacks that header.
func NoDestination(f *frame.Frame) *limits.Error {
	return limits.DestinationUnknown.Errorf("%s has no destination header", f.Command)
}
