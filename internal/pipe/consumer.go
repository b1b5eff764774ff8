package pipe

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"strconv"
	"time"

	"xtomp/frame"
	"xtomp/internal/client"
)

// maxWindow is the most unacknowledged messages that a count makes us ask for.
const maxWindow = 1000

// An output is where messages go. It outlives a connection.
type output struct {
	Options
	*bufio.Writer
	records *json.Encoder
	written int
}

func newOutput(o Options, w io.Writer) *output {
	out := &output{Options: o, Writer: bufio.NewWriterSize(w, 64<<10)}
	out.records = json.NewEncoder(out.Writer)
	out.records.SetEscapeHTML(false)
	return out
}

// write buffers a message. A failure shows at every later Flush.
func (o *output) write(f *frame.Frame) {
	if header(f, "gap") == "true" {
		o.Warn("gap: messages may be missing before message %q", header(f, "message-id"))
	}
	if dropped := header(f, "dropped"); dropped != "" {
		n, _ := frame.Number([]byte(dropped))
		o.Warn("dropped: the broker skipped %d before message %q, as this reader was too slow", n, header(f, "message-id"))
	}
	if o.written++; o.JSON {
		_ = o.records.Encode(newRecord(f))
		return
	}
	_, _ = o.Write(f.Body)
	_ = o.WriteByte('\n')
}

func (o *output) full() bool { return o.Count > 0 && o.written >= o.Count }

// A consumer copies one subscription to an output. It acknowledges a message
// only after writing it out, so that a queue keeps all that was not.
//
// Each ACK lets a queue send more. So with a count, the last window of messages
// is acknowledged only on leaving, or the surplus would go back as redelivered.
type consumer struct {
	out    *output
	client *client.Client
	// quiet is how long nothing must come before the destination counts as empty.
	quiet       time.Duration
	stopOnEmpty bool
	// onSubscribed, if set, hears that the broker has accepted the subscription.
	onSubscribed func()

	subscribed bool   // the broker has accepted the subscription
	lastID     string // the message-id of the last message written

	window   int    // the prefetch asked for, or 0
	receipts int    // how many the broker owes
	due      string // the ack id to send once the output is flushed
	withheld string // a later one, which waits
}

// run subscribes, with the extra headers, and copies until the count is
// reached, the context ends or, if that is asked for, the destination is empty.
func (c *consumer) run(ctx context.Context, extra []frame.Header) error {
	defer c.client.Close()
	subscribe := command(frame.Subscribe).Add("destination", c.out.Destination).Add("id", "0").Add("ack", "client")
	if c.out.Count > 0 {
		c.window = min(c.out.Count-c.out.written, maxWindow)
		subscribe.Add("prefetch-count", strconv.Itoa(c.window)).Add("activemq.prefetchSize", strconv.Itoa(c.window))
	}
	subscribe.Headers = append(subscribe.Headers, extra...)
	c.request(subscribe)

	err := c.copy(ctx)
	if flushErr := c.out.Flush(); flushErr != nil {
		return flushErr
	}
	if err != nil {
		return err
	}
	return c.leave()
}

func (c *consumer) copy(ctx context.Context) error {
	for !c.out.full() {
		f, err := c.client.ReadBuffered()
		if f == nil && err == nil {
			f, err = c.await(ctx)
		}
		switch {
		case err == nil:
			c.take(f)
		case ctx.Err() != nil:
			return nil
		case !timedOut(err):
			return err
		case c.withheld != "":
			c.due, c.withheld = c.withheld, "" // the broker's window may be smaller than ours
		case c.stopOnEmpty && !c.client.InFrame():
			return nil
		}
	}
	return nil
}

// await acknowledges what it may and waits for the next frame. A queue gives
// what it can before it receipts the frame that made room, so with nothing
// owed, a time-out means that it is empty.
func (c *consumer) await(ctx context.Context) (*frame.Frame, error) {
	if err := cmp.Or(ctx.Err(), c.acknowledge()); err != nil {
		return nil, err
	}
	var deadline time.Time
	owed := c.receipts > 0 || c.client.InFrame()
	switch {
	case owed:
		deadline = time.Now().Add(c.out.Timeout)
	case c.stopOnEmpty || c.withheld != "":
		deadline = time.Now().Add(c.quiet)
	}
	_ = c.client.SetReadDeadline(deadline) // if this fails, so does Read

	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = c.client.SetReadDeadline(time.Now())
		close(interrupted)
	})
	f, err := c.client.Read()
	if !stop() {
		<-interrupted // or it could cut short the goodbye
	}
	if owed && timedOut(err) {
		return nil, c.out.silence()
	}
	return f, err
}

func (c *consumer) take(f *frame.Frame) {
	if !c.subscribed && c.onSubscribed != nil {
		c.onSubscribed()
	}
	c.subscribed = true
	switch f.Command {
	case frame.Receipt:
		c.receipts--
	case frame.Message:
		c.out.write(f)
		c.lastID = header(f, "message-id")
		if c.window > 0 && c.out.written+c.window > c.out.Count {
			c.withheld = header(f, "ack")
		} else {
			c.due = header(f, "ack")
		}
	}
}

// acknowledge flushes the output, and only then tells the broker.
func (c *consumer) acknowledge() error {
	if err := c.out.Flush(); err != nil {
		return err
	}
	if c.due != "" {
		c.request(command(frame.Ack).Add("id", c.due))
		c.due = ""
	}
	return nil
}

// request sends a frame that asks for a receipt. If writing fails, reading does
// too, and may learn why from an ERROR.
func (c *consumer) request(f *frame.Frame) {
	c.receipts++
	_ = c.client.Send(f.Add("receipt", "0"))
}

// leave acknowledges all that was written and unsubscribes in the same write,
// which gives a queue no time to fill the room. It waits until that has counted.
func (c *consumer) leave() error {
	if id := cmp.Or(c.withheld, c.due); id != "" {
		_ = c.client.Write(command(frame.Ack).Add("id", id))
	}
	_ = c.client.Write(command(frame.Unsubscribe).Add("id", "0"))
	_ = c.client.Send(command(frame.Disconnect).Add("receipt", goodbye))
	_ = c.client.SetReadDeadline(time.Now().Add(c.out.Timeout))
	for {
		switch f, err := c.client.Read(); {
		case timedOut(err):
			return c.out.silence()
		case err != nil:
			return err
		case f.Command == frame.Receipt && header(f, "receipt-id") == goodbye:
			return nil
		}
	}
}
