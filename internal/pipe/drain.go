package pipe

import (
	"context"
	"errors"
	"io"
	"time"
)

// Drain moves a queue's messages to w until the queue is empty and has stayed
// so for the given time. It acknowledges only what it has written.
func Drain(ctx context.Context, o Options, wait time.Duration, w io.Writer) error {
	conn, err := o.connect(ctx)
	if err != nil {
		return err
	}
	c := consumer{out: newOutput(o, w), client: conn, quiet: wait, stopOnEmpty: true}
	if err = c.run(ctx, o.Headers); err == nil && ctx.Err() != nil {
		return errors.New("interrupted: what was not written is still in the queue")
	}
	return err
}
