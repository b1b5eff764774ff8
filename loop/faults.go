package loop

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"xtomp/conf"
	"xtomp/frame"
	"xtomp/loop/internal/faults"
)

// An offError is an [errors.ErrUnsupported] that says which directive is missing.
type offError string

func (e offError) Error() string { return string(e) }
func (offError) Unwrap() error   { return errors.ErrUnsupported }

const (
	errFaultsOff offError = `faults are off; start the broker with --faults, or with "faults on"`
	errRecordOff offError = `no frames are recorded; that needs "faults on" and "record N"`
)

// startFaults must come before any connection.
func (b *Broker) startFaults(cfg *conf.Config) {
	if cfg.Faults {
		b.faults = faults.New(b.group, cfg)
		b.log.Warn().Int("rules", len(cfg.FaultRules)).Int("record", cfg.Record).
			Msg("faults are on: this broker misbehaves when told to, and is only for testing clients")
	}
}

// An ActiveFault is a fault that is in force.
type ActiveFault struct {
	ID uint64
	// Matched counts the events that fitted the rule, and Hits those that it acted on.
	// Once it has used up its times, neither changes.
	Matched, Hits uint64
	Rule          conf.Fault
}

// MarshalJSON writes one object, with the rule's fields beside id, matched and hits.
func (f ActiveFault) MarshalJSON() ([]byte, error) {
	rule, err := json.Marshal(f.Rule)
	if err != nil {
		return nil, err
	}
	fields := map[string]json.RawMessage{}
	for name, n := range map[string]uint64{"id": f.ID, "matched": f.Matched, "hits": f.Hits} {
		fields[name] = fmt.Append(nil, n)
	}
	if err := json.Unmarshal(rule, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}

func activeFault(r *faults.Rule) ActiveFault {
	f := ActiveFault{ID: r.ID, Rule: r.Fault}
	f.Matched, f.Hits = r.Counts()
	return f
}

// AddFault puts a rule into force, after those that there are. Without faults on,
// the error of this and of the other methods for faults is an [errors.ErrUnsupported].
func (b *Broker) AddFault(rule conf.Fault) (ActiveFault, error) {
	if b.faults == nil {
		return ActiveFault{}, errFaultsOff
	}
	r, err := b.faults.Rules.Add(rule)
	if err != nil {
		return ActiveFault{}, err
	}
	return activeFault(r), nil
}

// Faults returns the rules, in the order in which they are tried.
func (b *Broker) Faults() (all []ActiveFault, err error) {
	if b.faults == nil {
		return nil, errFaultsOff
	}
	for _, r := range b.faults.Rules.List() {
		all = append(all, activeFault(r))
	}
	return all, nil
}

// RemoveFault ends a rule, or returns [ErrNotFound]. What it has begun runs its course.
func (b *Broker) RemoveFault(id uint64) error {
	if b.faults == nil {
		return errFaultsOff
	}
	removed := b.faults.Rules.Remove(func(r *faults.Rule) bool { return r.ID == id })
	if removed == 0 {
		return fmt.Errorf("fault %d: %w", id, ErrNotFound)
	}
	return nil
}

// ClearFaults ends every rule, those of the configuration too.
func (b *Broker) ClearFaults() error {
	if b.faults == nil {
		return errFaultsOff
	}
	b.faults.Rules.Remove(func(*faults.Rule) bool { return true })
	return nil
}

// A RecordedFrame is a frame that a client sent, less any passcode or token.
type RecordedFrame struct {
	Time    time.Time
	Session uint64
	// User is the name that the client proved, or else the login that it gave.
	User string
	// Destination is the frame's own, or that of the message which an ACK or NACK names.
	Destination string
	frame.Frame
}

// Frames returns what the record directive has kept, oldest first. It picks those
// with this command and a destination that matches this glob. Either may be empty.
// CONNECT covers STOMP, and under a dialect the glob is also tried on what a name resolves to.
func (b *Broker) Frames(command, destination string) (found []RecordedFrame, err error) {
	if b.faults == nil || !b.faults.Recorder.On() {
		return nil, errRecordOff
	}
	for _, r := range b.faults.Recorder.Frames(frame.Command(command), destination) {
		found = append(found, RecordedFrame(r))
	}
	return found, nil
}

// ClearFrames forgets the recorded frames.
func (b *Broker) ClearFrames() error {
	if b.faults == nil || !b.faults.Recorder.On() {
		return errRecordOff
	}
	b.faults.Recorder.Clear()
	return nil
}
