package report

import (
	"cmp"
	"slices"

	"xtomp/bench/internal/load"
)

// A Metric is a figure by which a run is judged.
type Metric string

// The metrics. A higher rate is better, and less of anything else.
const (
	Rate         Metric = "rate"
	P50          Metric = "p50_ns"
	P99          Metric = "p99_ns"
	QuietP99     Metric = "quiet_p99_ns"
	Pass         Metric = "pass_ns"
	CPUEach      Metric = "cpu_each_ns"
	ResidentEach Metric = "resident_each_bytes"
)

// of returns a run's figure, and whether it has one.
func (m Metric) of(r *load.Result) (value float64, ok bool) {
	latency, quiet, cost := cmp.Or(r.Latency, &load.Latency{}), cmp.Or(r.QuietLatency, &load.Latency{}), cmp.Or(r.Cost, &load.Cost{})
	value = map[Metric]float64{
		Rate: r.Rate, P50: float64(latency.P50), P99: float64(latency.P99), QuietP99: float64(quiet.P99),
		Pass: float64(r.Pass), CPUEach: cost.CPUEach, ResidentEach: cost.ResidentEach,
	}[m]
	return value, value > 0 || m == Rate && r.Unit != "" && r.Measured > 0
}

func (m Metric) format(v float64) string {
	switch m {
	case Rate:
		return quantity(v)
	case ResidentEach:
		return size(v)
	}
	return span(v)
}

// cell writes a run's figure, or a dash if it has none.
func (m Metric) cell(r *load.Result) string {
	if value, ok := m.of(r); ok {
		return m.format(value)
	}
	return "-"
}

// label names the metric of runs that count this unit.
func (m Metric) label(unit string) string {
	return map[Metric]string{
		Rate: cmp.Or(unit, "deliveries") + "/s", P50: "p50 latency", P99: "p99 latency", QuietP99: "quiet topic's p99",
		Pass: "fan-out pass", CPUEach: "CPU each", ResidentEach: "memory each",
	}[m]
}

// A Figure is one metric of one broker, over the rounds that did not fail.
type Figure struct {
	Broker string `json:"broker"`
	// Variant is the broker's setup that did best, if it has several.
	Variant string  `json:"variant,omitzero"`
	Metric  Metric  `json:"metric"`
	Median  float64 `json:"median"`
	Low     float64 `json:"low"`
	High    float64 `json:"high"`
	Runs    int     `json:"runs"`
	Failed  int     `json:"failed"`
}

// over sums up some rounds of one scenario on one broker.
func (m Metric) over(rounds []*load.Result) Figure {
	f := Figure{Broker: rounds[0].Broker, Variant: rounds[0].Variant, Metric: m}
	var values []float64
	for _, r := range rounds {
		if value, ok := m.of(r); ok && r.Failure() == "" {
			values = append(values, value)
		} else {
			f.Failed++
		}
	}
	slices.Sort(values)
	if n := len(values); n > 0 {
		f.Runs, f.Low, f.High, f.Median = n, values[0], values[n-1], (values[(n-1)/2]+values[n/2])/2
	}
	return f
}

// beats reports whether f is the better figure. One that was measured beats one that was not.
func (f Figure) beats(other Figure) bool {
	if f.Runs == 0 || other.Runs == 0 {
		return f.Runs > 0
	}
	if f.Metric == Rate {
		return f.Median > other.Median
	}
	return f.Median < other.Median
}

// groupBy gathers results with the same key, in the order that each key first comes.
func groupBy[K comparable](results []*load.Result, key func(*load.Result) K) (keys []K, groups map[K][]*load.Result) {
	groups = map[K][]*load.Result{}
	for _, r := range results {
		k := key(r)
		if groups[k] == nil {
			keys = append(keys, k)
		}
		groups[k] = append(groups[k], r)
	}
	return keys, groups
}
