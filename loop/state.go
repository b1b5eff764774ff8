package loop

import (
	"errors"
	"fmt"
	"time"

	"xtomp/loop/internal/statefile"
)

// A state is the broker's hold on state_file. With no file it does nothing.
type state struct {
	file   *statefile.File
	loaded bool
}

func stateError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("state_file %s: %w", path, err)
}

func claimState(path string) (s state, err error) {
	if path != "" {
		s.file, err = statefile.Claim(path)
	}
	return s, stateError(path, err)
}

// claimAnother is claimState for a reload, which cannot load a file and must not
// lead to its being overwritten.
func claimAnother(path string) (state, error) {
	s, err := claimState(path)
	if s.file != nil && s.file.Exists() {
		s.release()
		return state{}, stateError(path, errors.New("it has the state of an earlier run, which only a start can load"))
	}
	return s, err
}

func (s state) release() {
	if s.file != nil {
		s.file.Release()
	}
}

// loadState must come before the loops start.
func (b *Broker) loadState() error {
	f := b.state.file
	if f == nil || !f.Exists() {
		return nil
	}
	began := time.Now()
	if err := f.Load(b.group.Restore); err != nil {
		return stateError(f.Path, fmt.Errorf("%w; the file is left as it is, and moving it away starts the broker empty", err))
	}
	b.state.loaded = true
	b.log.Info().Str("file", f.Path).Int("messages", b.storedHere()).Dur("took_ms", time.Since(began)).Msg("loaded the state")
	return nil
}

// retireState is the last step of a start that can fail, so that any failure
// leaves the file for the next try.
func (b *Broker) retireState() error {
	if !b.state.loaded {
		return nil
	}
	return stateError(b.state.file.Path, b.state.file.Retire())
}

// saveState must come after the loops have stopped. It returns how many messages are lost.
func (b *Broker) saveState() (lost int, err error) {
	f, began := b.state.file, time.Now()
	if f == nil {
		return b.storedHere(), nil
	}
	b.group.Settle()
	stored := b.storedHere()
	if err := f.Save(b.group.Save()); err != nil {
		b.log.Error().Err(err).Str("file", f.Path).Int("messages", stored).Msg("cannot write state_file, so the stored messages are lost")
		return stored, stateError(f.Path, err)
	}
	b.log.Info().Str("file", f.Path).Int("messages", stored).Dur("took_ms", time.Since(began)).Msg("saved the state")
	return 0, nil
}

// storedHere counts the messages that no cluster has a copy of. The loops must not be running.
func (b *Broker) storedHere() (n int) {
	for _, d := range b.group.Loops() {
		counts := d.Counts()
		n += counts.Depth - counts.Borrowed + counts.Scheduled
	}
	return n
}
