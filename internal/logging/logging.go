// Package logging sets up the process's zerolog logger as error_log asks.
//
// Logging never blocks its caller, which may be an event loop. Lines wait in
// a bounded queue for one goroutine to write them; when it is full they are
// dropped, and the log says how many.
package logging

import (
	"bytes"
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

func init() {
	zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00"
}

// levels maps nginx's names to zerolog's. The broker has no levels between
// these, and what it calls an error is never to be hidden.
var levels = map[string]zerolog.Level{
	"debug":  zerolog.DebugLevel,
	"info":   zerolog.InfoLevel,
	"notice": zerolog.InfoLevel,
	"warn":   zerolog.WarnLevel,
	"error":  zerolog.ErrorLevel,
	"crit":   zerolog.ErrorLevel,
	"alert":  zerolog.ErrorLevel,
	"emerg":  zerolog.ErrorLevel,
}

// CheckLevel reports whether name is one of nginx's levels.
func CheckLevel(name string) error {
	if _, ok := levels[name]; !ok {
		return fmt.Errorf("level must be one of debug, info, notice, warn, error, crit, alert, emerg, not %.40q", name)
	}
	return nil
}

// SetLevel sets the level of every logger in the process, at any time. A name
// that [CheckLevel] refuses changes nothing.
func SetLevel(name string) {
	if level, ok := levels[name]; ok {
		zerolog.SetGlobalLevel(level)
	}
}

// A Log is a logger and the target that it writes to.
type Log struct {
	zerolog.Logger
	target  string
	queue   chan entry
	dropped atomic.Int64
	done    chan struct{}
}

// An entry is a line to write or, with no line, the output to use from now
// on. An entry with neither ends the log.
type entry struct {
	level  zerolog.Level
	line   []byte
	output output
}

// Open starts a log on "stderr", "syslog:server=…" or the file at a path.
func Open(target string) (*Log, error) {
	out, err := open(target)
	if err != nil {
		return nil, err
	}
	l := &Log{target: target, queue: make(chan entry, queueLength), done: make(chan struct{})}
	l.Logger = zerolog.New(intake{l}).With().Timestamp().Logger()
	go l.run(out)
	return l, nil
}

// Notify logs a warning that the operator must see, whatever the level.
func (l *Log) Notify(message string) {
	l.Log().Stringer(zerolog.LevelFieldName, zerolog.WarnLevel).Msg(message)
}

// Reopen opens the target afresh, so that a log file can be rotated. If that
// fails, the old one stays in use.
func (l *Log) Reopen() error {
	out, err := open(l.target)
	if err != nil {
		return err
	}
	select {
	case l.queue <- entry{output: out}:
		return nil
	case <-time.After(patience):
		out.Close()
		return fmt.Errorf("%s is not taking writes", l.target)
	}
}

// Close writes the lines that are waiting, unless the target has stalled.
// Later lines are lost.
func (l *Log) Close() {
	deadline := time.After(patience)
	select {
	case l.queue <- entry{}:
	case <-deadline:
		return
	}
	select {
	case <-l.done:
	case <-deadline:
	}
}

func (l *Log) run(out output) {
	defer close(l.done)
	failing := false
	for e := range l.queue {
		if n := l.dropped.Swap(0); n > 0 {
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

// intake is the logger's end of the queue.
type intake struct{ log *Log }

func (in intake) Write(line []byte) (int, error) { return in.WriteLevel(zerolog.NoLevel, line) }

func (in intake) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	select {
	case in.log.queue <- entry{level: level, line: bytes.Clone(line)}:
	default:
		in.log.dropped.Add(1)
	}
	return len(line), nil
}
