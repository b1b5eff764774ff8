package pipe

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"xtomp/frame"
	"xtomp/limits"
)

// The pause before connecting again doubles from the first to the last.
const firstPause, lastPause = 100 * time.Millisecond, 5 * time.Second

// passing are the refusals that may not be repeated on a new connection.
var passing = []limits.Word{
	limits.Shutdown, limits.SlowConsumer, limits.Timeout, limits.General, limits.ConnectionsFull, limits.DestinationFull,
}

// Tap copies a destination's messages to w until the context ends. If it is to
// reconnect, it outlives a lost connection and asks for what it missed; but the
// first connection must work.
func Tap(ctx context.Context, o Options, reconnect bool, w io.Writer) error {
	t := tap{out: newOutput(o, w)}
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		subscribed, err := t.session(ctx)
		if flushErr := t.out.Flush(); flushErr != nil {
			return flushErr
		}
		var refusal *limits.Error
		switch refused := errors.As(err, &refusal); {
		case err == nil || ctx.Err() != nil:
			return nil
		case !reconnect || !t.started || t.out.full():
			return err
		case refused && refusal.Word == limits.Syntax && !subscribed && !t.liveOnly:
			t.liveOnly = true // as for a wildcard
			continue
		case refused && !slices.Contains(passing, refusal.Word):
			return err
		case subscribed:
			pause = firstPause
		}
		o.Warn("%v; trying again in %v", err, pause)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// A tap remembers its place across connections.
type tap struct {
	out      *output
	started  bool   // a subscription has been accepted
	liveOnly bool   // the broker refuses to resume this subscription
	lastID   string // the last message written, if any
	epoch    string // the run of the broker in which lastID means something
}

// session taps over one connection.
func (t *tap) session(ctx context.Context) (subscribed bool, err error) {
	conn, err := t.out.connect(ctx)
	if err != nil {
		return false, err
	}
	epoch := header(conn.Connected, "epoch")
	headers, resumes := t.subscription(epoch)
	c := consumer{out: t.out, client: conn, quiet: firstPause}
	if t.started {
		c.onSubscribed = func() {
			if resumes {
				t.out.Warn("reconnected, and asked for what was missed")
			} else {
				t.out.Warn("reconnected; what a topic carried meanwhile is missing")
			}
		}
	}
	err = c.run(ctx, headers)
	if c.lastID != "" || !t.started {
		t.lastID, t.epoch = c.lastID, epoch
	}
	t.started = t.started || c.subscribed
	return c.subscribed, err
}

// subscription returns the headers to subscribe with in this run of the broker,
// and whether they ask for all that was missed.
func (t *tap) subscription(epoch string) (headers []frame.Header, resumes bool) {
	f := frame.Frame{Headers: slices.Clone(t.out.Headers)}
	if t.liveOnly || t.epoch == "" || t.lastID == "" && epoch == t.epoch {
		return f.Headers, false
	}
	// Where the user asked to start is now behind us.
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool {
		return slices.Contains([]string{"last", "since", "epoch"}, string(h.Name))
	})
	if t.lastID != "" {
		f.Add("since", t.lastID)
	}
	return f.Add("epoch", t.epoch).Headers, true
}
