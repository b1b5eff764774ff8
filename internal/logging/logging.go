// Package logging sets up the process's zerolog logger as error_log asks.
//
// Logging never blocks its caller, which may be an event loop. Each target has
// a bounded queue, and one goroutine that writes its lines. When the queue is
// full lines are dropped, and the target is told how many.
package logging

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/rs/zerolog"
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

// A Log is a logger and the targets that it writes to.
type Log struct {
	zerolog.Logger
	targets targets
}

// Open starts a log on each of the targets, which are "stderr",
// "syslog:server=…" or the path of a file.
func Open(names ...string) (*Log, error) {
	l := new(Log)
	for _, name := range names {
		t, err := openTarget(name)
		if err != nil {
			l.Close()
			return nil, err
		}
		l.targets = append(l.targets, t)
	}
	l.Logger = zerolog.New(l.targets).With().Timestamp().Logger()
	return l, nil
}

// SetLevels gives each target, in order, a level that passes [CheckLevel]. It may
// be called at any time. The lowest becomes that of every logger in the process.
func (l *Log) SetLevels(names ...string) {
	lowest := zerolog.ErrorLevel
	for i, t := range l.targets {
		if i < len(names) {
			t.level.Store(int32(levels[names[i]]))
		}
		lowest = min(lowest, zerolog.Level(t.level.Load()))
	}
	zerolog.SetGlobalLevel(lowest)
}

// Notify logs a warning that the operator must see, whatever the level.
func (l *Log) Notify(message string) {
	l.Log().Stringer(zerolog.LevelFieldName, zerolog.WarnLevel).Msg(message)
}

// Reopen opens each target afresh, so that log files can be rotated. Where that
// fails, the old one stays in use.
func (l *Log) Reopen() (err error) {
	for _, t := range l.targets {
		err = errors.Join(err, t.reopen())
	}
	return err
}

// Close writes the lines that are waiting, except to a target that has stalled.
// Later lines are lost.
func (l *Log) Close() {
	var closing sync.WaitGroup
	for _, t := range l.targets {
		closing.Go(t.close)
	}
	closing.Wait()
}

// targets is the logger's end of the queues.
type targets []*target

func (ts targets) Write(line []byte) (int, error) { return ts.WriteLevel(zerolog.NoLevel, line) }

func (ts targets) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	e := entry{level: level, line: bytes.Clone(line)}
	for _, t := range ts {
		t.offer(e)
	}
	return len(line), nil
}
