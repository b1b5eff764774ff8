// Package stomptest starts private brokers and talks to them in tests.
//
// Its client shares no code with the broker, so that a mistake in one cannot
// hide the same mistake in the other. Headers are "name:value" strings, exactly
// as on the wire: nothing is escaped or unescaped.
package stomptest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A Frame is what the broker sent.
type Frame struct {
	Command string
	Headers []string
	Body    string
}

// Lookup returns the first header of that name, and whether there is one.
func (f Frame) Lookup(name string) (string, bool) {
	for _, h := range f.Headers {
		if len(h) > len(name) && h[len(name)] == ':' && h[:len(name)] == name {
			return h[len(name)+1:], true
		}
	}
	return "", false
}

// Get returns the first header of that name, or "".
func (f Frame) Get(name string) string {
	value, _ := f.Lookup(name)
	return value
}

// String describes the frame in one short line.
func (f Frame) String() string { return fmt.Sprintf("%s %.80q %.200q", f.Command, f.Headers, f.Body) }

// Encode returns a frame's bytes. It adds no header, not even content-length.
func Encode(command, body string, headers ...string) string {
	return strings.Join(append([]string{command}, headers...), "\n") + "\n\n" + body + "\x00"
}

// Send returns the bytes of a SEND.
func Send(destination, body string, headers ...string) string {
	return Encode("SEND", body, append([]string{"destination:" + destination}, headers...)...)
}

// Subscribe returns the bytes of a SUBSCRIBE.
func Subscribe(id, destination string, headers ...string) string {
	return Encode("SUBSCRIBE", "", append([]string{"id:" + id, "destination:" + destination}, headers...)...)
}

// readFrame skips heart-beats. It returns io.EOF only between frames.
func readFrame(r *bufio.Reader) (f Frame, err error) {
	for f.Command == "" {
		if f.Command, err = readUntil(r, '\n'); err != nil && f.Command == "" {
			return f, err
		}
	}
	for err == nil {
		var line string
		if line, err = readUntil(r, '\n'); line == "" {
			break
		}
		f.Headers = append(f.Headers, line)
	}
	if err == nil {
		f.Body, err = readBody(r, f)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return f, err
}

func readBody(r *bufio.Reader, f Frame) (string, error) {
	text, counted := f.Lookup("content-length")
	if !counted {
		return readUntil(r, 0)
	}
	n, err := strconv.ParseUint(text, 10, 30)
	if err != nil {
		return "", err
	}
	body := make([]byte, n+1)
	if _, err = io.ReadFull(r, body); err == nil && body[n] != 0 {
		err = fmt.Errorf("no NUL after the %d bytes of %v", n, f)
	}
	return string(body[:n]), err
}

func readUntil(r *bufio.Reader, end byte) (string, error) {
	s, err := r.ReadString(end)
	if err == nil {
		s = s[:len(s)-1]
	}
	return s, err
}
