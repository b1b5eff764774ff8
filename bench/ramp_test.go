package bench

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"xtomp/bench/internal/load"
	"xtomp/bench/internal/report"
)

func TestRampClosesInOnTheKnee(t *testing.T) {
	behind := func(r *load.Result) { r.Behind = time.Second }
	for name, c := range map[string]struct {
		of, slo string
		// capacity is the deliveries a second past which spoil is applied.
		capacity float64
		spoil    func(*load.Result)
		steps    []float64
		knee     float64
		want     string
	}{
		"rate":        {"rate", "rate=900", 1100, behind, []float64{100, 200, 400, 800, 600, 500, 550}, 550, ""},
		"subscribers": {"subscribers", "rate=1", 550, behind, []float64{2, 4, 8, 6, 5}, 5, ""},
		"a cut":       {"rate", "rate=1", 200, func(r *load.Result) { r.Error = "cut" }, []float64{100, 200, 150, 125, 113, 107}, 100, ""},
		"a low knee":  {"rate", "rate=900", 399, behind, []float64{100, 200, 150, 175, 188}, 188, "missed rate=900"},
		"no knee":     {"rate", "rate=1", 10, behind, []float64{100}, 0, "broke at its first step"},
		"a loss":      {"rate", "rate=1", 300, func(r *load.Result) { r.Faults.Lost = 1 }, []float64{100, 200}, 100, "1 lost"},
	} {
		t.Run(name, func(t *testing.T) {
			job := Job{Broker: Broker{Address: "127.0.0.1:1"}, Ramp: c.of, SLOs: []string{c.slo}}
			job.Scenario, _ = NewScenario(load.Fanout)
			job.Scenario.Subscribers, job.Scenario.Rate = 2, 100
			var steps []float64
			ramp, result := job.ramp(t.Context(), io.Discard, func(step Job) *load.Result {
				s := step.Scenario
				steps = append(steps, map[string]float64{"rate": s.Rate, "subscribers": float64(s.Subscribers)}[c.of])
				r := &load.Result{Scenario: s, Rate: s.Rate * float64(s.Subscribers)}
				if r.Judge(step.objectives()); r.Rate > c.capacity {
					c.spoil(r)
				}
				return r
			})
			got := report.Shortfall(result)
			if !slices.Equal(steps, c.steps) || ramp.Knee != c.knee || !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("took steps %v to a knee of %v, with %q", steps, ramp.Knee, got)
			}
		})
	}
}

func rampFrom(rate float64) Job {
	job := Job{Broker: Broker{Address: "127.0.0.1:1"}, Ramp: rampRate}
	job.Scenario, _ = NewScenario(load.Fanout)
	job.Scenario.Subscribers, job.Scenario.Rate = 1, rate
	return job
}

func TestRampTriesNoLoadTwice(t *testing.T) {
	for _, first := range []float64{0.3, 0.75, 1.1, 1.5, 2.6} {
		tried := map[float64]bool{}
		rampFrom(first).ramp(t.Context(), io.Discard, func(step Job) *load.Result {
			rate := step.Scenario.Rate
			if tried[rate] {
				t.Fatalf("from %v, it came to %v again", first, rate)
			}
			if tried[rate] = true; rate > 2.9 {
				return &load.Result{Behind: time.Second}
			}
			return &load.Result{}
		})
	}
}

func TestRampBlamesTheBrokerOnlyForItsOwnLimit(t *testing.T) {
	for want, spoil := range map[string]func(r *load.Result, interrupt func()){
		"is above 100 messages/s, and the ramp went no higher: it was interrupted": func(r *load.Result, interrupt func()) {
			r.Error = "interrupted"
			interrupt()
		},
		"own knee may be higher": func(r *load.Result, _ func()) { r.Behind, r.GeneratorBound = time.Second, true },
	} {
		ctx, interrupt := context.WithCancel(t.Context())
		ramp, _ := rampFrom(100).ramp(ctx, io.Discard, func(step Job) *load.Result {
			r := &load.Result{}
			if step.Scenario.Rate > 100 {
				spoil(r, interrupt)
			}
			return r
		})
		interrupt()
		var out strings.Builder
		if ramp.Write(&out); !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in:\n%s", want, &out)
		}
	}
}
