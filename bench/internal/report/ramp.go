package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"xtomp/bench/internal/load"
)

// RampPrecision is how close to its knee, as a fraction of it, a ramp finds a load that breaks.
const RampPrecision = 1.0 / 8

// A Ramp is one scenario at rising loads.
type Ramp struct {
	Name string `json:"name"`
	// Of is what rises: rate or subscribers.
	Of string `json:"of"`
	// Knee is the highest load that held, or 0 if none did.
	Knee float64 `json:"knee"`
	// Limit says why the ramp ended before it had found the knee, if it did.
	Limit string `json:"limit,omitzero"`
	// Steps are in order of load.
	Steps []Step `json:"steps"`
}

// A Step is a run at one load.
type Step struct {
	Load float64 `json:"load"`
	// Broke says why the load did not hold.
	Broke  string       `json:"broke,omitzero"`
	Result *load.Result `json:"result"`
}

// Add records a step, and returns why it broke, or nothing if it held.
func (r *Ramp) Add(level float64, result *load.Result) string {
	why, _, _ := strings.Cut(Shortfall(result), "\n")
	if why == "" && result.Behind > 0 {
		why = "fell " + span(result.Behind) + " behind"
	}
	r.Steps = append(r.Steps, Step{Load: level, Broke: why, Result: result})
	slices.SortFunc(r.Steps, func(a, b Step) int { return cmp.Compare(a.Load, b.Load) })
	return why
}

func (r *Ramp) unit() string {
	if r.Of == "rate" {
		return "messages/s"
	}
	return r.Of
}

// Load writes a level with its unit.
func (r *Ramp) Load(level float64) string {
	if r.Of == "rate" {
		return exact(level) + " " + r.unit()
	}
	return counted(int(level), "subscriber")
}

// exact writes v as a flag would take it.
func exact(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

// Write writes the steps and the knee.
func (r *Ramp) Write(w io.Writer) {
	fmt.Fprintf(w, "%s, raising the %s:\n", r.Name, r.Of)
	r.table().write(w, "  ")
	fmt.Fprintf(w, "%s\n\n", r.conclusion())
}

func (r *Ramp) table() table {
	t := table{{r.unit(), Rate.label(r.Steps[0].Result.Unit), "p50", "p99", "broker CPU", "generator CPU", ""}}
	for _, step := range r.Steps {
		result, broker := step.Result, "-"
		if result.Cost != nil {
			broker = figure(100*result.Cost.Cores) + "%"
		}
		t.add(exact(step.Load), Rate.cell(result), P50.cell(result), P99.cell(result), broker, figure(100*result.GeneratorCores)+"%", cmp.Or(step.Broke, "held"))
	}
	return t
}

func (r *Ramp) conclusion() string {
	broken := slices.IndexFunc(r.Steps, func(s Step) bool { return s.Broke != "" })
	switch {
	case r.Knee == 0:
		return "No load held."
	case broken < 0:
		return fmt.Sprintf("The knee is above %s, and the ramp went no higher: %s.", r.Load(r.Knee), r.Limit)
	}
	next := r.Steps[broken]
	text := fmt.Sprintf("The knee is at %s. The next step, %s, broke: %s.", r.Load(r.Knee), r.Load(next.Load), next.Broke)
	if r.Limit != "" {
		text += fmt.Sprintf(" The ramp ended early: %s.", r.Limit)
	}
	if next.Result.GeneratorBound {
		text += " The generator was probably the bottleneck there, so the broker's own knee may be higher."
	}
	return text
}

func (r *Ramp) section() section {
	s := headed(r.Name+", raising the "+r.Of, r.conclusion(), r.table())
	var p50, p99 []point
	for _, step := range r.Steps {
		if l := step.Result.Latency; l != nil {
			p50, p99 = append(p50, point{x: step.Load, y: float64(l.P50)}), append(p99, point{x: step.Load, y: float64(l.P99)})
		}
	}
	if p50 != nil {
		s.draw(rampChart("Latency against load", r.unit(), r.Knee, p50, p99))
	}
	return s
}
