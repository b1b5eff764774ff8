package pipe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"xtomp/frame"
	"xtomp/internal/client"
)

// notPassedOn are the headers of a record that belong to its last delivery,
// or that the sink sets itself.
var notPassedOn = []string{
	"destination", "content-length", "receipt", "transaction", "message-id",
	"subscription", "ack", "redelivered", "delivery-count", "dropped", "gap",
}

// Sink sends each line of in as a message, and returns nil only when the broker
// has receipted them all. A failure says how far it came. It does not wait for
// a read of in that is under way.
func Sink(ctx context.Context, o Options, in io.Reader) error {
	c, err := o.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.Close() })()

	s := &sink{Options: o, client: c, in: in}
	inputErr := make(chan error, 1)
	go func() {
		inputErr <- s.sendLines()
		s.sent.Add(1)
		// If writing fails, reading does too, and may learn why from an ERROR.
		_ = c.Send(command(frame.Disconnect).Add("receipt", goodbye))
	}()
	if err := s.awaitReceipts(); err != nil {
		return err
	}
	return <-inputErr
}

type sink struct {
	Options
	client *client.Client
	in     io.Reader
	sent   atomic.Int64 // frames, each of which is owed a receipt
	warned bool         // of a CR inside a line
}

// Read reads the input, which may take long, so first it sends what it has.
func (s *sink) Read(p []byte) (int, error) {
	if err := s.client.Flush(); err != nil {
		return 0, err
	}
	return s.in.Read(p)
}

func (s *sink) sendLines() error {
	lines, err := newLineReader(s)
	if err != nil {
		return err
	}
	for number := 1; s.Count == 0 || s.sent.Load() < int64(s.Count); number++ {
		line, err := lines.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = s.send(number, line)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w (%s)", number, err, confirmedUpTo(number-1))
		}
	}
	return nil
}

// send uses the line's number as its receipt.
func (s *sink) send(number int, line []byte) (err error) {
	if !s.warned && bytes.Contains(line, []byte("\r")) {
		s.Warn("line %d has a CR inside it, which does not end a line; if the input's lines end with CR alone, pipe it through tr '\\r' '\\n'", number)
		s.warned = true
	}
	body := line
	var own []frame.Header
	if s.JSON {
		if len(bytes.TrimSpace(line)) == 0 {
			return nil
		}
		if own, body, err = parseRecord(line); err != nil {
			return err
		}
	}
	fixed := append([]frame.Header{{Name: []byte("receipt"), Value: strconv.AppendInt(nil, int64(number), 10)}}, s.Headers...)
	s.sent.Add(1)
	return s.client.Write(sendFrame(s.Destination, body, fixed, own))
}

// withoutSpentID drops the dedup-id of a message that goes back where it was
// accepted before. It would be receipted as a repeat there, and lost.
func withoutSpentID(headers []frame.Header, destination string) []frame.Header {
	f := &frame.Frame{Headers: headers}
	if header(f, "message-id") == "" || header(f, "destination") != destination && header(f, "original-destination") != destination {
		return headers
	}
	return slices.DeleteFunc(headers, func(h frame.Header) bool { return string(h.Name) == "dedup-id" })
}

func (s *sink) awaitReceipts() error {
	for receipts, line := int64(0), 0; ; {
		owed := s.sent.Load() > receipts
		_ = s.client.SetReadDeadline(time.Now().Add(s.Timeout)) // if this fails, so does Read
		f, err := s.client.Read()
		if timedOut(err) {
			if !owed {
				continue
			}
			err = s.silence()
		}
		if err != nil {
			return fmt.Errorf("%w (%s)", err, confirmedUpTo(line))
		}
		if f.Command != frame.Receipt {
			continue
		}
		id := header(f, "receipt-id")
		if id == goodbye {
			return nil
		}
		receipts++
		line, _ = strconv.Atoi(id)
	}
}

func confirmedUpTo(line int) string {
	if line == 0 {
		return "the broker confirmed no line"
	}
	return fmt.Sprintf("the broker confirmed up to line %d", line)
}
