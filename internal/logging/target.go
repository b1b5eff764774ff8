package logging

import (
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	queueLength = 4096
	// patience bounds the wait for a target that has stalled.
	patience = 2 * time.Second
)

// A target is one error_log directive, with the lines that wait for it.
type target struct {
	name    string
	level   atomic.Int32 // a zerolog.Level
	queue   chan entry
	dropped atomic.Int64
	done    chan struct{}
}

// An entry is a line to write or, with no line, the output to use from now
// on. An entry with neither ends the target.
type entry struct {
	level  zerolog.Level
	line   []byte
	output output
}

func openTarget(name string) (*target, error) {
	out, err := open(name)
	if err != nil {
		return nil, err
	}
	t := &target{name: name, queue: make(chan entry, queueLength), done: make(chan struct{})}
	go t.run(out)
	return t, nil
}

func (t *target) offer(e entry) {
	if int32(e.level) < t.level.Load() {
		return
	}
	select {
	case t.queue <- e:
	default:
		t.dropped.Add(1)
	}
}

func (t *target) reopen() error {
	out, err := open(t.name)
	if err != nil {
		return err
	}
	select {
	case t.queue <- entry{output: out}:
		return nil
	case <-time.After(patience):
		out.Close()
		return fmt.Errorf("%s is not taking writes", t.name)
	}
}

func (t *target) close() {
	deadline := time.After(patience)
	select {
	case t.queue <- entry{}:
	case <-deadline:
		return
	}
	select {
	case <-t.done:
	case <-deadline:
	}
}

func (t *target) run(out output) {
	defer close(t.done)
	failing := false
	for e := range t.queue {
		if n := t.dropped.Swap(0); n > 0 {
			direct := zerolog.New(out)
			direct.Error().Timestamp().Int64("lines", n).Msg("the log could not keep up, and dropped lines")
		}
		if e.line == nil {
			out.Close()
			if out = e.output; out == nil {
				return
			}
			continue
		}
		_, err := out.WriteLevel(e.level, e.line)
		if err != nil && !failing {
			fmt.Fprintf(os.Stderr, "xtomp: error_log is losing lines: %v\n", err)
		}
		failing = err != nil
	}
}
