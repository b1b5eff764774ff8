//go:build soak

package soak

import (
	"bytes"
	"context"
	"fmt"
	"syscall"
	"time"
)

const (
	reloadDone    = `"reloaded"`
	reloadRefused = "reload refused"
)

var reloads = []abuse{{name: "reloads, good and bad", rest: 3 * time.Second, want: completed, play: reloadTwice}}

// reloadTwice has the broker refuse a broken file, and then take one that changes a limit.
func reloadTwice(ctx context.Context, r *round) error {
	if err := r.reload(ctx, "xtomp { server { max_memory plenty; } }", reloadRefused); err != nil {
		return err
	}
	return r.reload(ctx, configuration(512+r.number%2*512), reloadDone)
}

// reload sends SIGHUP and waits for the log to give the verdict.
func (b *broker) reload(ctx context.Context, text, verdict string) error {
	verdicts := func() int { return bytes.Count(b.log(), []byte(verdict)) }
	before := verdicts()
	if err := b.configure(text); err != nil {
		return err
	}
	if err := b.process.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	if !eventually(ctx, *patience, func() bool { return verdicts() > before }) && ctx.Err() == nil {
		return fmt.Errorf("%w: SIGHUP was not followed by %s in the log", errWrong, verdict)
	}
	return nil
}
