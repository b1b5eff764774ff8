package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"xtomp/bench/internal/load"
)

// A Comparison is the same workloads on several brokers, over some rounds.
type Comparison struct {
	Rounds    int           `json:"rounds"`
	Warmup    time.Duration `json:"warmup_ns"`
	Duration  time.Duration `json:"duration_ns"`
	Peers     []Peer        `json:"peers"`
	Workloads []Workload    `json:"workloads"`
	Targets   []Target      `json:"targets"`
}

// A Peer is one of the brokers compared.
type Peer struct {
	Name    string        `json:"name"`
	Version string        `json:"version,omitzero"`
	Setup   string        `json:"setup"`
	Warmup  time.Duration `json:"warmup_ns"`
	// Skipped says why it took no part.
	Skipped string `json:"skipped,omitzero"`
}

// A Metric is the figure by which a workload is judged.
type Metric string

// The metrics. A higher rate is better, and a lower latency.
const (
	Rate     Metric = "rate"
	P99      Metric = "p99_ns"
	QuietP99 Metric = "quiet_p99_ns"
	Pass     Metric = "pass_ns"
)

func (m Metric) of(r *load.Result) (value float64, ok bool) {
	switch {
	case m == Rate:
		return r.Rate, true
	case m == Pass:
		return float64(r.Pass), r.Pass > 0
	case m == P99 && r.Latency != nil:
		return float64(r.Latency.P99), true
	case m == QuietP99 && r.QuietLatency != nil:
		return float64(r.QuietLatency.P99), true
	}
	return 0, false
}

func (m Metric) format(v float64) string {
	if m == Rate {
		return quantity(v)
	}
	return span(v)
}

func (m Metric) label() string {
	return map[Metric]string{Rate: "deliveries/s", P99: "p99 latency", QuietP99: "quiet topic's p99", Pass: "fan-out pass"}[m]
}

// A Workload is a scenario's figures on each broker.
type Workload struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Figures     []Figure `json:"figures"`
}

// A Figure is one metric of one broker, over the rounds that did not fail.
type Figure struct {
	Broker string  `json:"broker"`
	Metric Metric  `json:"metric"`
	Median float64 `json:"median"`
	Low    float64 `json:"low"`
	High   float64 `json:"high"`
	Runs   int     `json:"runs"`
	Failed int     `json:"failed"`
}

// A Measure names a figure of a workload.
type Measure struct {
	Broker string `json:"broker"`
	Metric Metric `json:"metric"`
}

// A Target is a bound on the ratio of two medians: a floor for rates, and a ceiling for times.
type Target struct {
	Workload string  `json:"workload"`
	Of       Measure `json:"of"`
	To       Measure `json:"to"`
	Bound    float64 `json:"bound"`
	Ratio    float64 `json:"ratio"`
	Met      bool    `json:"met"`
}

// AddWorkload sums up the results of one scenario, for each broker in turn.
func (c *Comparison) AddWorkload(s load.Scenario, metrics []Metric, results []*load.Result) {
	w := Workload{Name: s.Name, Description: describe(s)}
	for _, metric := range metrics {
		for _, peer := range c.Peers {
			f := Figure{Broker: peer.Name, Metric: metric}
			var values []float64
			for _, r := range results {
				if r.Broker != peer.Name || r.Scenario.Name != s.Name {
					continue
				}
				if value, ok := metric.of(r); ok && r.Failure() == "" {
					values = append(values, value)
				} else {
					f.Failed++
				}
			}
			slices.Sort(values)
			if n := len(values); n > 0 {
				f.Runs, f.Low, f.High, f.Median = n, values[0], values[n-1], (values[(n-1)/2]+values[n/2])/2
			}
			if f.Runs+f.Failed > 0 {
				w.Figures = append(w.Figures, f)
			}
		}
	}
	if w.Figures != nil {
		c.Workloads = append(c.Workloads, w)
	}
}

// AddTarget judges t, if both of its figures were measured. A round that failed misses the target.
func (c *Comparison) AddTarget(t Target) {
	of, to := c.figure(t.Workload, t.Of), c.figure(t.Workload, t.To)
	if of.Runs == 0 || to.Median == 0 {
		return
	}
	t.Ratio = of.Median / to.Median
	if t.Met = t.Ratio >= t.Bound; t.Of.Metric != Rate {
		t.Met = t.Ratio <= t.Bound
	}
	t.Met = t.Met && of.Failed == 0
	c.Targets = append(c.Targets, t)
}

func (c *Comparison) figure(workload string, m Measure) Figure {
	for _, w := range c.Workloads {
		for _, f := range w.Figures {
			if w.Name == workload && f.Broker == m.Broker && f.Metric == m.Metric {
				return f
			}
		}
	}
	return Figure{}
}

// Outcome says in a few words how a run went, by this metric.
func Outcome(r *load.Result, m Metric) string {
	if failure := r.Failure(); failure != "" {
		return "FAILED: " + failure
	}
	value, _ := m.of(r)
	return m.format(value) + " " + m.label()
}

// WriteComparison writes the method, the figures and the targets.
func (r *Report) WriteComparison(w io.Writer) {
	c := r.Comparison
	fmt.Fprintf(w, "%s\n%s\n\n", r.Machine, strings.ReplaceAll(c.method(), ". ", ".\n"))
	c.setups().write(w, "")
	for _, workload := range c.Workloads {
		fmt.Fprintf(w, "\n%s: %s\n", workload.Name, workload.Description)
		workload.table().write(w, "  ")
	}
	if len(c.Targets) > 0 {
		fmt.Fprintln(w)
		c.targets().write(w, "")
	}
	for i, note := range r.notes() {
		if i == 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, note)
	}
}

func (c *Comparison) method() string {
	return fmt.Sprintf("Brokers and generator share the machine, over loopback. Brokers take turns, for %s, in an order that rotates. "+
		"Each run has %v of warm-up, then %v measured, and every delivery is checked. Figures are medians, with the lowest and highest beside them.",
		counted(c.Rounds, "round"), c.Warmup, c.Duration)
}

func (c *Comparison) setups() table {
	t := table{{"broker", "first warm-up", "setup"}}
	for _, p := range c.Peers {
		if p.Skipped != "" {
			t.add(p.Name, "-", "skipped: "+p.Skipped)
		} else {
			t.add(strings.TrimSpace(p.Name+" "+p.Version), p.Warmup.String(), p.Setup)
		}
	}
	return t
}

func (w Workload) table() table {
	var t table
	for _, f := range w.Figures {
		median, spread := "-", ""
		if f.Runs > 0 {
			median, spread = f.Metric.format(f.Median), f.Metric.format(f.Low)+" to "+f.Metric.format(f.High)
		}
		if f.Failed > 0 {
			spread = strings.TrimSpace(fmt.Sprintf("%s (%d of %d runs failed)", spread, f.Failed, f.Failed+f.Runs))
		}
		t.add(f.Broker, median, f.Metric.label(), spread)
	}
	return t
}

func (c *Comparison) targets() table {
	t := table{{"workload", "xtomp's", "against", "ratio", "target", ""}}
	for _, target := range c.Targets {
		against, bound, verdict := target.To.Broker, "at least", "MISSED"
		if target.To.Metric != target.Of.Metric {
			against = "a " + target.To.Metric.label()
		}
		if target.Of.Metric != Rate {
			bound = "at most"
		}
		if target.Met {
			verdict = "met"
		}
		t.add(target.Workload, target.Of.Metric.label(), against, figure(target.Ratio), fmt.Sprintf("%s %g", bound, target.Bound), verdict)
	}
	return t
}

// notes returns the first failure and the first warning of each workload on each broker.
func (r *Report) notes() []string {
	var notes []string
	seen := map[string]bool{}
	note := func(kind string, result *load.Result, text string) {
		if key := fmt.Sprintf("%s: %s on %s: ", kind, result.Scenario.Name, result.Broker); !seen[key] {
			seen[key], notes = true, append(notes, key+text)
		}
	}
	for _, result := range r.Results {
		if failure := result.Failure(); failure != "" {
			note("FAILED", result, failure)
		}
		if len(result.Warnings) > 0 {
			note("warning", result, result.Warnings[0])
		}
	}
	return notes
}
