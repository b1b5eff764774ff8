package load

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// An Objective is a ceiling on a percentile of latency, or a floor on the rate.
type Objective struct {
	// Text is the objective as it was written.
	Text string `json:"objective"`
	// Percentile is 0 for the rate.
	Percentile float64 `json:"percentile,omitzero"`
	// Bound is in nanoseconds, or the result's units a second.
	Bound float64 `json:"bound"`
}

// IsRate reports whether o is a floor on the rate.
func (o Objective) IsRate() bool { return o.Percentile == 0 }

// ParseObjective reads p99=50ms, max=1s or rate=1000, which s must be able to measure.
func ParseObjective(text string, s Scenario) (Objective, error) {
	o := Objective{Text: text}
	name, bound, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(text, " ", "")), "=")
	if name == "max" {
		name = "p100"
	}
	// What does not parse is left at 0, and refused below.
	if digits, ok := strings.CutPrefix(name, "p"); ok {
		o.Percentile, _ = strconv.ParseFloat(digits, 64)
		if limit, _ := time.ParseDuration(bound); o.Percentile > 0 && o.Percentile <= 100 {
			o.Bound = float64(limit)
		}
	} else if name == "rate" {
		o.Bound, _ = strconv.ParseFloat(bound, 64)
	}
	switch {
	case !(o.Bound > 0) || math.IsInf(o.Bound, 0):
		return o, fmt.Errorf("slo %q is not like p99=50ms, p99.9=1s, max=2s or rate=1000", text)
	case s.Kind == Idle, !o.IsRate() && (s.Kind == Depth || s.Kind == Resume || s.PublishOnly):
		return o, fmt.Errorf("slo %q is about something that this run does not measure", text)
	}
	return o, nil
}

// A Verdict says how a run did by an objective.
type Verdict struct {
	Objective
	// Measured is 0 if there was nothing to measure, which is a miss.
	Measured float64 `json:"measured"`
	Met      bool    `json:"met"`
}

// Judge sets the result's verdicts.
func (r *Result) Judge(objectives []Objective) {
	r.SLOs = nil
	for _, o := range objectives {
		v := Verdict{Objective: o}
		if o.IsRate() {
			v.Measured, v.Met = r.Rate, r.Rate >= o.Bound
		} else if r.Latency != nil {
			v.Measured = float64(r.latencies.ValueAtPercentile(o.Percentile))
			v.Met = v.Measured <= o.Bound
		}
		r.SLOs = append(r.SLOs, v)
	}
}
