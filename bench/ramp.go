package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"xtomp/bench/internal/load"
	"xtomp/bench/internal/report"
)

// What a ramp can raise.
const (
	rampRate        = "rate"
	rampSubscribers = "subscribers"
)

func (j Job) checkRamp() error {
	s := j.Scenario
	switch {
	case j.Ramp == "":
	case j.Ramp != rampRate && j.Ramp != rampSubscribers:
		return fmt.Errorf("a ramp raises rate or subscribers, not %q", j.Ramp)
	case slices.Contains([]string{load.Idle, load.Churn, load.Depth, load.Resume}, s.Kind):
		return fmt.Errorf("the %s scenario has no ramp", s.Kind)
	case s.FlatOut || s.PublishOnly || s.SubscribeOnly:
		return errors.New("a ramp does not go with flat-out, publish-only or subscribe-only")
	case j.Ramp == rampSubscribers && s.Rate == 0:
		return errors.New("a ramp of subscribers needs a fixed rate")
	}
	return nil
}

// ramp doubles the load until a step breaks, then halves the gap to close in on
// the knee: the highest load that held. It returns the result of the
// knee, or of the step that makes the ramp worthless.
func (j Job) ramp(ctx context.Context, notices io.Writer, run func(Job) *load.Result) (*report.Ramp, *load.Result) {
	const firstRate = 100
	ramp := &report.Ramp{Name: j.Scenario.Name, Of: j.Ramp}
	level := cmp.Or(j.Scenario.Rate, firstRate)
	if j.Ramp == rampSubscribers {
		level = float64(j.Scenario.Subscribers)
	}
	var knee *load.Result
	for broke := math.Inf(1); broke-ramp.Knee > max(1, ramp.Knee*report.RampPrecision); level = min(2*level, math.Round((ramp.Knee+broke)/2)) {
		step := j.at(level)
		if err := step.check(); err != nil {
			ramp.Limit = err.Error()
			break
		}
		result := run(step)
		// A floor on throughput would fail every light step, so only the knee must reach it.
		result.SLOs = slices.DeleteFunc(result.SLOs, load.Verdict.IsRate)
		if ctx.Err() != nil && knee != nil { // the step says nothing about the broker
			ramp.Limit = "it was interrupted"
			return ramp, result
		}
		why := ramp.Add(level, result)
		fmt.Fprintf(notices, "%s at %s: %s\n", ramp.Name, ramp.Load(level), cmp.Or(why, "held"))
		switch {
		case why == "":
			ramp.Knee, knee = level, result
		case ctx.Err() != nil || result.Error == "" && result.Failure() != "":
			return ramp, result
		case knee == nil:
			result.Error = cmp.Or(result.Error, fmt.Sprintf("the ramp broke at its first step, %s: start it lower", ramp.Load(level)))
			return ramp, result
		default:
			broke = level
		}
	}
	knee.Judge(j.objectives())
	knee.Ramp = j.Ramp
	return ramp, knee
}

// at returns the job with its ramp's load at this level.
func (j Job) at(level float64) Job {
	if j.Ramp == rampRate {
		j.Scenario.Rate = level
	} else {
		j.Scenario.Subscribers = int(level)
	}
	return j
}
