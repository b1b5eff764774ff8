package report

import (
	"cmp"
	"fmt"
	"io"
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

// These brokers are xtomp itself or a yardstick, and so not its rivals.
const (
	own  = "xtomp"
	bare = "bare"
	// Baseline is another build of xtomp.
	Baseline = "baseline"
)

// A Workload is a scenario's figures on each broker.
type Workload struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Unit        string   `json:"unit,omitzero"`
	Figures     []Figure `json:"figures"`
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

// AddWorkload sums up the results of one scenario, for each broker in turn. Of
// a broker's variants it takes the one that did best by the first metric.
func (c *Comparison) AddWorkload(s load.Scenario, conditions string, metrics []Metric, results []*load.Result) {
	w := Workload{Name: s.Name, Description: describe(s) + conditions}
	keys, groups := groupBy(results, func(r *load.Result) [3]string { return [3]string{r.Scenario.Name, r.Broker, r.Variant} })
	best := map[string][]*load.Result{}
	for _, key := range keys {
		name, broker, rounds := key[0], key[1], groups[key]
		if name == s.Name && (best[broker] == nil || metrics[0].over(rounds).beats(metrics[0].over(best[broker]))) {
			best[broker], w.Unit = rounds, cmp.Or(w.Unit, rounds[0].Unit)
		}
	}
	for _, metric := range metrics {
		for _, peer := range c.Peers {
			if rounds := best[peer.Name]; rounds != nil {
				w.Figures = append(w.Figures, metric.over(rounds))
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
		if w.Name == workload {
			return w.figure(m)
		}
	}
	return Figure{}
}

func (w Workload) figure(m Measure) Figure {
	for _, f := range w.Figures {
		if f.Broker == m.Broker && f.Metric == m.Metric {
			return f
		}
	}
	return Figure{}
}

// Outcome says in a few words how a run went, by this metric.
func Outcome(r *load.Result, m Metric) string {
	if failure := r.Failure(); failure != "" {
		return "FAILED: " + failure
	}
	return m.cell(r) + " " + m.label(r.Unit)
}

// WriteComparison writes the method, the figures and the standings.
func (r *Report) WriteComparison(w io.Writer) {
	c := r.Comparison
	fmt.Fprintf(w, "%s\n%s\n\n", r.Machine, strings.ReplaceAll(c.method(), ". ", ".\n"))
	c.setups().write(w, "")
	for _, workload := range c.Workloads {
		fmt.Fprintf(w, "\n%s: %s\n", workload.Name, workload.Description)
		workload.table().write(w, "  ")
	}
	if standings := c.standings(); len(standings) > 1 {
		fmt.Fprintln(w)
		standings.write(w, "")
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
	t := table{{"broker", "warm-up at start", "setup"}}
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
		ratio := ""
		if ours := w.figure(Measure{own, f.Metric}); f.Broker != own && f.Runs > 0 && ours.Runs > 0 {
			ratio = "xtomp's is " + figure(ours.Median/f.Median) + " times this"
		}
		t.add(f.name(), median, f.Metric.label(w.Unit), spread, ratio)
	}
	return t
}

func (f Figure) name() string { return strings.TrimSpace(f.Broker + " " + f.Variant) }

// standings sets xtomp beside its best rival at each workload.
func (c *Comparison) standings() table {
	t := table{{"workload", "figure", "xtomp", "best peer", "its figure", "ratio", ""}}
	for _, w := range c.Workloads {
		m := w.Figures[0].Metric
		ours, best := w.figure(Measure{own, m}), Figure{}
		for _, f := range w.Figures {
			if f.Metric == m && f.Broker != own && f.Broker != bare && f.Broker != Baseline && f.beats(best) {
				best = f
			}
		}
		if ours.Runs == 0 || best.Runs == 0 {
			continue
		}
		verdict := "BEHIND"
		if ours.beats(best) {
			verdict = "ahead"
		}
		if ours.Low <= best.High && best.Low <= ours.High {
			verdict += ", within the noise"
		}
		t.add(w.Name, m.label(w.Unit), m.format(ours.Median), best.name(), m.format(best.Median), figure(ours.Median/best.Median), verdict)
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
