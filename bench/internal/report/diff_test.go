package report

import (
	"slices"
	"strings"
	"testing"
	"time"

	"xtomp/bench/internal/load"
)

func rounds(rates ...float64) *Report {
	r := New()
	for _, rate := range rates {
		s := load.Scenario{Kind: load.Fanout, Name: "wide", Publishers: 1, Subscribers: 10, Size: 128}
		r.Results = append(r.Results, &load.Result{Scenario: s, Broker: "xtomp", Rate: rate})
	}
	return r
}

func (r *Report) with(change func(*load.Result)) *Report {
	change(r.Results[0])
	return r
}

func TestDiffNeedsMoreThanToleranceAndNoise(t *testing.T) {
	p99 := func(fixedRate float64, d time.Duration) *Report {
		return rounds(100).with(func(r *load.Result) { r.Scenario.Rate, r.Latency = fixedRate, &load.Latency{P99: d} })
	}
	steady := func(n int, d time.Duration) *Report {
		r := p99(10, d)
		r.Results = slices.Repeat(r.Results, n)
		return r
	}
	jumpy := func(r *load.Result) {
		r.Samples = []load.Sample{{Phase: "warm-up"}, {Phase: "measure", Rate: 80}, {Phase: "measure", Rate: 120}}
	}
	for name, c := range map[string]struct {
		before, after *Report
		want          string
		fails         bool
	}{
		"tolerated":      {rounds(100), rounds(91), "100 91.0 -9.0%", false},
		"slower":         {rounds(99, 100, 101), rounds(79, 80, 81), "-20.0% ±2.2% REGRESSION", true},
		"no samples":     {rounds(100), rounds(85), "±20.0% (estimated) within the noise", false},
		"silent":         {rounds(100), rounds(0).with(func(r *load.Result) { r.Unit, r.Measured = "deliveries", 1 }), "-100.0%", true},
		"faster":         {rounds(100), rounds(150), "better", false},
		"noisy rounds":   {rounds(80, 100, 120), rounds(70, 80, 90), "within the noise", false},
		"noisy samples":  {rounds(100).with(jumpy), rounds(80), "±50.0% (estimated) within the noise", false},
		"later":          {p99(10, 100), p99(10, 200), "+100.0% ±50.0% (estimated) REGRESSION", true},
		"a few rounds":   {steady(3, 100), steady(3, 130), "+30.0% ±50.0% within the noise", false},
		"many rounds":    {steady(5, 100), steady(5, 130), "+30.0% ±0.0% REGRESSION", true},
		"a longer queue": {p99(0, 100), p99(0, 200), "+0.0%", false},
		"a loss":         {rounds(100), rounds(100).with(func(r *load.Result) { r.Faults.Lost = 1 }), "ok FAILED", true},
		"another broker": {rounds(100), rounds(50).with(func(r *load.Result) { r.Broker = "nats" }), "REGRESSION", true},
		"other settings": {rounds(100), rounds(100).with(func(r *load.Result) { r.Scenario.Size = 64 }), "settings of wide differ", false},
		"another name":   {rounds(100), rounds(100).with(func(r *load.Result) { r.Scenario.Name = "new" }), "only after: new", true},
	} {
		var out strings.Builder
		err := WriteDiff(&out, c.before, c.after, 0.1)
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), c.want) || (err != nil) != c.fails {
			t.Errorf("%s: got %v after:\n%s", name, err, &out)
		}
	}
}
