package pipe

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"xtomp/frame"
	"xtomp/limits"
)

// ReadAhead is the most that [EachRecord] reads beyond the line that it needs.
const ReadAhead = 64 << 10

// EachRecord passes each JSON record of in to send, as a SEND that is valid
// during the call. It stops at the first error, and names the line.
func EachRecord(in io.Reader, destination string, send func(*frame.Frame) error) error {
	lines, err := newLineReader(in)
	if err != nil {
		return err
	}
	for number := 1; ; number++ {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && len(bytes.TrimSpace(line)) > 0 {
			err = sendRecord(line, destination, send)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
}

func sendRecord(line []byte, destination string, send func(*frame.Frame) error) error {
	headers, body, err := parseRecord(line)
	if err != nil {
		return limits.Syntax.Errorf("%v", err)
	}
	return send(sendFrame(destination, body, nil, headers))
}

// sendFrame returns a SEND with the fixed headers, and those of a record's own
// that are still to be passed on.
func sendFrame(destination string, body []byte, fixed, own []frame.Header) *frame.Frame {
	f := &frame.Frame{Command: frame.Send, Body: body}
	f.Add("destination", destination).Add("content-length", strconv.Itoa(len(body)))
	f.Headers = append(f.Headers, fixed...)
	set := frame.Frame{Headers: fixed}
	for _, h := range withoutSpentID(own, destination) {
		if _, replaced := set.Get(string(h.Name)); !replaced && !slices.Contains(notPassedOn, string(h.Name)) {
			f.Headers = append(f.Headers, h)
		}
	}
	return f
}
