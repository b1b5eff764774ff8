// Package pipe moves messages between a broker and a Unix pipeline: [Tap] and
// [Drain] write them out, and [Sink] reads them in.
package pipe

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"xtomp/frame"
	"xtomp/internal/client"
)

// Options are what all three tools are told.
type Options struct {
	Address client.Address
	client.Options
	// Timeout bounds each wait for an answer that the broker owes.
	Timeout time.Duration

	Destination string
	// Headers go on each SEND, or on the SUBSCRIBE.
	Headers []frame.Header
	// JSON makes each line a record of a whole message, not a bare body.
	JSON bool
	// Count is how many messages to stop after; 0 is no limit.
	Count int
	// Warn reports what is not data and does not stop the tool.
	Warn func(format string, args ...any)
}

// goodbye is the receipt of the DISCONNECT, and so of everything before it.
const goodbye = "goodbye"

func (o *Options) connect(ctx context.Context) (*client.Client, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.Timeout, o.silence())
	defer cancel()
	c, err := client.Connect(ctx, o.Address, o.Options)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", o.Address, err)
	}
	return c, nil
}

func (o *Options) silence() error {
	return fmt.Errorf("the broker did not answer within the %v of --timeout", o.Timeout)
}

func command(c frame.Command) *frame.Frame { return &frame.Frame{Command: c} }

func header(f *frame.Frame, name string) string {
	value, _ := f.Get(name)
	return string(value)
}

func timedOut(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }
