// Package frame reads and writes STOMP frames.
//
// A [Parser] takes bytes as they arrive and yields frames, and [Frame.Append]
// turns a frame back into bytes. Headers in a [Frame] are always plain text:
// escapes exist only on the wire.
package frame

import (
	"bytes"
	"strconv"
)

// A Command is the first line of a frame.
type Command string

// The commands of STOMP 1.2.
const (
	Connect     Command = "CONNECT"
	Stomp       Command = "STOMP"
	Send        Command = "SEND"
	Subscribe   Command = "SUBSCRIBE"
	Unsubscribe Command = "UNSUBSCRIBE"
	Ack         Command = "ACK"
	Nack        Command = "NACK"
	Begin       Command = "BEGIN"
	Commit      Command = "COMMIT"
	Abort       Command = "ABORT"
	Disconnect  Command = "DISCONNECT"
	Connected   Command = "CONNECTED"
	Message     Command = "MESSAGE"
	Receipt     Command = "RECEIPT"
	Error       Command = "ERROR"
)

// commandNamed returns the constant for a name, which costs no allocation, or "".
func commandNamed(name []byte) Command {
	for _, c := range [...]Command{
		Message, Send, Ack, Receipt, Nack, Subscribe, Unsubscribe, Connect, Stomp, Connected, Begin, Commit, Abort, Disconnect, Error,
	} {
		if string(name) == string(c) {
			return c
		}
	}
	return ""
}

// dialect returns the version whose escapes a frame with this command uses.
// The handshake has none, since it comes before a version is agreed.
func (c Command) dialect(v Version) Version {
	if c == Connect || c == Stomp || c == Connected {
		return V10
	}
	return v
}

// A Header is one name and its value, unescaped and untrimmed.
type Header struct {
	Name, Value []byte
}

// A Frame is one STOMP frame. Its headers are in wire order, repeats included.
type Frame struct {
	Command Command
	Headers []Header
	Body    []byte
}

// Get returns the value of the first header with this name.
func (f *Frame) Get(name string) (value []byte, ok bool) {
	for i := range f.Headers {
		if h := &f.Headers[i]; string(h.Name) == name {
			return h.Value, true
		}
	}
	return nil, false
}

// Add appends a header and returns f.
func (f *Frame) Add(name, value string) *Frame {
	f.Headers = append(f.Headers, Header{[]byte(name), []byte(value)})
	return f
}

// Clone returns a copy that shares no memory with f.
func (f *Frame) Clone() *Frame {
	clone := &Frame{Command: f.Command, Headers: make([]Header, len(f.Headers)), Body: bytes.Clone(f.Body)}
	for i, h := range f.Headers {
		clone.Headers[i] = Header{bytes.Clone(h.Name), bytes.Clone(h.Value)}
	}
	return clone
}

// Append appends the frame's wire form to dst. It adds no header, so a body
// with NUL bytes needs a content-length from the caller.
func (f *Frame) Append(dst []byte, v Version) []byte {
	v = f.Command.dialect(v)
	dst = append(append(dst, f.Command...), '\n')
	for _, h := range f.Headers {
		dst = h.Append(dst, v)
	}
	dst = append(append(dst, '\n'), f.Body...)
	return append(dst, 0)
}

// Number reads a header value that must be a plain decimal: digits only, with
// no sign or padding. A number too large for an int64 reads as the largest.
func Number(value []byte) (n int64, ok bool) {
	for _, c := range value {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	if len(value) > 18 { // it may have overflowed
		n, _ = strconv.ParseInt(string(value), 10, 64)
	}
	return n, len(value) > 0
}
