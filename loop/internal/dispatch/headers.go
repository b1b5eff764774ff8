package dispatch

import (
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
)

// options says which optional headers a frame has. Most have none, and one look
// at the names is cheaper than a search for each.
type options struct {
	receipt, transaction, replyTo, retained bool
	notable                                 bool // the dialect may have something to read
}

func optionsOf(f *frame.Frame) (has options) {
	for i := range f.Headers {
		switch name := f.Headers[i].Name; string(name) {
		case "destination", "content-length":
		case "receipt":
			has.receipt = true
		case "transaction":
			has.transaction = true
		case "reply-to":
			has.replyTo = true
		case "retained":
			has.retained = true
		default:
			has.notable = has.notable || dialect.Notable(name)
		}
	}
	return has
}

// The next two spell out [frame.Frame.Get], since every SEND or ACK passes
// through them and a comparison with a constant needs no call.

func destinationOf(f *frame.Frame) (name []byte, present bool) {
	for i := range f.Headers {
		if h := &f.Headers[i]; string(h.Name) == "destination" {
			return h.Value, true
		}
	}
	return nil, false
}

// ackID returns what an ACK or NACK names. Of the two headers, the version's own counts.
func ackID(f *frame.Frame, v frame.Version) (id []byte, present bool) {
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
