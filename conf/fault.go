package conf

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"xtomp/conf/internal/syntax"
	"xtomp/conf/internal/value"
)

// A Fault is one fault block: a rule by which the broker misbehaves on purpose,
// so that clients can be tested. On and Do are required.
type Fault struct {
	// On is "connect", "subscribe", "send", "ack", "deliver" or "heartbeat".
	On string
	// Destination and User are globs that narrow the rule, or empty.
	Destination, User string

	// After is the number of matches that pass before the first is hit.
	After int
	// Times bounds the hits; 0 is no bound.
	Times int
	// Probability is the chance that a match is hit; 0 stands for 1.
	Probability float64
	// Seed decides those chances. The same seed gives the same hits again.
	Seed int64

	// Do is "delay", "throttle", "drop", "duplicate", "error", "lose_receipt",
	// "truncate", "reset" or "hang".
	Do string
	// Latency is the length of a delay, to which up to Jitter is added.
	Latency, Jitter time.Duration
	// Rate is the bytes a second that a throttle lets through.
	Rate int
	// Word is the message header of an error; empty is "general".
	Word string
}

func (f *Fault) directives() []directive {
	const in = inFault
	events := []string{"connect", "subscribe", "send", "ack", "deliver", "heartbeat", ""}
	actions := []string{"delay", "throttle", "drop", "duplicate", "error", "lose_receipt", "truncate", "reset", "hang", ""}
	return []directive{
		{in, "on", value.Choice{To: &f.On, Of: events}, single},
		{in, "destination", value.Text{To: &f.Destination, Valid: validName}, single},
		{in, "user", value.Text{To: &f.User, Valid: validName}, single},
		{in, "after", value.Count{To: &f.After, Zero: "none"}, single},
		{in, "times", value.Count{To: &f.Times, Zero: "always"}, single},
		{in, "probability", value.Chance{To: &f.Probability}, single},
		{in, "seed", value.Integer{To: &f.Seed}, single},
		{in, "do", value.Choice{To: &f.Do, Of: actions}, single},
		{in, "latency", value.Time{To: &f.Latency, Zero: "none"}, single},
		{in, "jitter", value.Time{To: &f.Jitter, Zero: "none"}, single},
		{in, "rate", value.Size[int]{To: &f.Rate, Max: rateCeiling, Zero: "none"}, single},
		{in, "word", value.Text{To: &f.Word, Valid: validName}, single},
	}
}

// UnmarshalJSON reads a JSON object whose keys are the directives of a fault
// block, such as {"on":"send","do":"delay","latency":"200ms"}, and validates it.
func (f *Fault) UnmarshalJSON(data []byte) error {
	body, err := syntax.JSON.Parse("fault.json", data)
	if err == nil {
		err = collect(inFault, body, settings{})
	}
	if mistake, ok := errors.AsType[*syntax.Error](err); ok {
		return errors.New(mistake.Cause)
	}
	*f = Fault{}
	if err := newLoader("").fillBlock(place{}, f.directives(), &syntax.Statement{Body: body}); err != nil {
		return err
	}
	return f.Validate()
}

// MarshalJSON writes the object that [Fault.UnmarshalJSON] reads, with only the fields that are set.
func (f Fault) MarshalJSON() ([]byte, error) {
	object, unset := map[string]any{}, new(Fault).directives()
	numbers := map[string]any{"after": f.After, "times": f.Times, "probability": f.Probability, "seed": f.Seed, "rate": f.Rate}
	for i, d := range f.directives() {
		if printed := d.value.Print(); !reflect.DeepEqual(printed, unset[i].value.Print()) {
			object[d.name] = cmp.Or[any](numbers[d.name], printed[0][0])
		}
	}
	return json.Marshal(object)
}

// Validate reports the first field that is out of range or at odds with another.
func (f *Fault) Validate() error {
	m := section{directives: f.directives()}.checkValues()
	if m == nil {
		m = f.check(place{})
	}
	if m != nil {
		return errors.New(m.cause)
	}
	return nil
}

func (f *Fault) check(at place) *mistake {
	switch {
	case f.On == "" || f.Do == "":
		return at.errorf("a fault needs on and do, as in: on send; do drop;")
	case f.Destination != "" && (f.On == "connect" || f.On == "heartbeat"):
		return at.of("destination").errorf("destination cannot narrow on %s, which has none", f.On)
	case strings.HasSuffix(f.Destination, ">") || strings.HasSuffix(f.Destination, "#"):
		return at.of("destination").errorf(`destination is a glob, whose only wildcard is "*"`)
	case f.Do == "lose_receipt" && !slices.Contains([]string{"subscribe", "send", "ack"}, f.On):
		return at.of("do").errorf("do lose_receipt needs on subscribe, send or ack, since %s has no receipt", f.On)
	case f.Do == "duplicate" && (f.On == "connect" || f.On == "subscribe"):
		return at.of("do").errorf("do duplicate cannot be on %s, since the second would only be refused; use do error", f.On)
	case f.Do == "delay" && f.Latency+f.Jitter == 0:
		return at.of("do").errorf("do delay needs latency or jitter")
	case f.Do == "throttle" && f.Rate == 0:
		return at.of("do").errorf("do throttle needs rate")
	case f.Do != "delay" && f.Latency+f.Jitter > 0:
		return at.of("do").errorf("latency and jitter are for do delay, not %s", f.Do)
	case f.Do != "throttle" && f.Rate > 0:
		return at.of("rate").errorf("rate is for do throttle, not %s", f.Do)
	case f.Do != "error" && f.Word != "":
		return at.of("word").errorf("word is for do error, not %s", f.Do)
	}
	return nil
}

func (c *Config) checkFaults() *mistake {
	if c.Record > 0 && !c.Faults {
		return place{name: "record"}.errorf("record needs faults on, or --faults")
	}
	for i, f := range c.FaultRules {
		at := place{block: inFault, index: i}
		if !c.Faults {
			return at.errorf("a fault needs faults on, or --faults")
		}
		if m := f.check(at); m != nil {
			return m
		}
	}
	return nil
}
