package uplink

import (
	"bytes"

	"xtomp/frame"
	"xtomp/limits"
)

// A Message is what a publisher sent, less all that differs from node to node.
type Message struct {
	// Text is the publisher's header lines in STOMP 1.2, an empty line and the body.
	Text []byte
	// Expires is in Unix milliseconds, and 0 is never.
	Expires int64
	// Dead marks a dead letter.
	Dead bool
}

// Valid reports whether the text could have come from a SEND.
func (m *Message) Valid() bool {
	const most = limits.HeadersCeiling + 2 // a dead letter has two more
	rest := m.Text
	for range most + 1 {
		line, after, found := bytes.Cut(rest, []byte("\n"))
		if !found || len(line) == 0 {
			return found
		}
		if bytes.IndexByte(line, 0) >= 0 || len(frame.ParseHeader(line).Name) == 0 {
			break
		}
		rest = after
	}
	return false
}

// Parse sets the headers and the body of f, which may then point into Text.
func (m *Message) Parse(f *frame.Frame) {
	f.Headers, f.Body = f.Headers[:0], m.Text
	for {
		var line []byte
		if line, f.Body, _ = bytes.Cut(f.Body, []byte("\n")); len(line) == 0 {
			return
		}
		f.Headers = append(f.Headers, frame.ParseHeader(line))
	}
}
