package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"xtomp/bench/internal/load"
)

// A table is rows of cells, which are the same in text and in HTML.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) write(w io.Writer, indent string) {
	columns := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, row := range t {
		fmt.Fprintln(columns, indent+strings.TrimRight(strings.Join(row, "\t"), "\t"))
	}
	columns.Flush()
}

// WriteResult writes the figures of one run.
func WriteResult(w io.Writer, r *load.Result) {
	fmt.Fprintf(w, "%s on %s: %s\n", r.Scenario.Name, r.Broker, describe(r.Scenario))
	facts(r).write(w, "  ")
	fmt.Fprintln(w)
}

// facts returns a label and a text for each thing that the run measured.
func facts(r *load.Result) table {
	var t table
	if r.Measured > 0 && r.Unit != "" {
		text := fmt.Sprintf("%s %s/s over %s", quantity(r.Rate), r.Unit, span(r.Measured))
		if r.SendRate > 0 && !r.Scenario.PublishOnly {
			text += fmt.Sprintf(", from %s messages/s", quantity(r.SendRate))
		}
		if r.Window > 0 {
			text += ", window " + whole(r.Window)
		}
		t.add("throughput", text)
	}
	if r.Latency != nil {
		t.add(latencyLabel(r.Scenario), percentiles(r.Latency))
	}
	if r.QuietLatency != nil {
		t.add("quiet topic", percentiles(r.QuietLatency))
	}
	if r.BytesEach > 0 {
		t.add("on the wire", fmt.Sprintf("%s for each delivery, %s/s", size(r.BytesEach), size(r.BytesEach*r.Rate)))
	}
	if r.Pass > 0 {
		t.add("fan-out pass", span(r.Pass))
	}
	var phases []string
	for _, p := range r.Phases {
		phases = append(phases, fmt.Sprintf("%s %s in %s", p.Name, whole(p.Count), span(p.Took)))
	}
	if phases != nil {
		t.add("phases", strings.Join(phases, ", "))
	}
	if r.Scenario.Stalled > 0 && r.Error == "" {
		t.add("stalled", fmt.Sprintf("%d of %d were cut", r.StalledCut, r.Scenario.Stalled))
	}
	if r.Measured > 0 {
		t = append(t, costs(r)...)
	}
	if r.Delivered > 0 || r.Faults != (load.Faults{}) {
		t.add("checked", whole(r.Delivered)+" deliveries: "+r.Faults.String())
	}
	if r.Scenario.PublishOnly && r.Error == "" {
		t.add("confirmed", whole(r.Sent)+" messages")
	}
	for _, v := range r.SLOs {
		t.add(map[bool]string{true: "met", false: "MISSED"}[v.Met], verdict(v))
	}
	for _, warning := range r.Warnings {
		t.add("warning", warning)
	}
	if failure := r.Failure(); failure != "" {
		line, _, _ := strings.Cut(failure, "\n")
		t.add("FAILED", line)
	}
	return t
}

func verdict(v load.Verdict) string {
	switch {
	case v.IsRate():
		return fmt.Sprintf("%s, with %.1f a second", v.Text, v.Measured)
	case v.Measured == 0:
		return v.Text + ", with nothing delivered in time to be measured"
	}
	return v.Text + ", with " + span(v.Measured)
}

// Shortfall says why a run failed or which objectives it missed, or is empty.
func Shortfall(r *load.Result) string {
	var misses []string
	for _, v := range r.SLOs {
		if !v.Met {
			misses = append(misses, "missed "+verdict(v))
		}
	}
	return cmp.Or(r.Failure(), strings.Join(misses, "; "))
}

// latencyLabel keeps a saturated run's queueing from passing for the broker's latency.
func latencyLabel(s load.Scenario) string {
	switch {
	case s.Kind == load.Churn:
		return "each visit"
	case s.Kind == load.Request:
		return "round trip"
	case s.Rate == 0 && !s.SubscribeOnly && s.Window != 1:
		return "time in flight"
	}
	return "latency"
}

func percentiles(l *load.Latency) string {
	return fmt.Sprintf("p50 %s, p90 %s, p99 %s, p99.9 %s, p99.99 %s, max %s",
		span(l.P50), span(l.P90), span(l.P99), span(l.P999), span(l.P9999), span(l.Max))
}

func costs(r *load.Result) table {
	var t table
	if c := r.Cost; c != nil {
		cpu := figure(100*c.Cores) + "% of a core"
		if c.CPUEach > 0 {
			cpu += ", " + span(c.CPUEach) + " each"
		}
		t.add("broker CPU", cpu)
		memory := fmt.Sprintf("%s before, %s at peak, %s after", size(c.Before), size(c.Peak), size(c.After))
		if c.ResidentEach != 0 {
			each := "connection"
			if r.Scenario.Kind == load.Depth {
				each = "message"
			}
			memory += fmt.Sprintf(", %s per %s", size(c.ResidentEach), each)
		}
		t.add("broker memory", memory)
		if trend := memoryTrend(r.Samples); r.Scenario.FlatOut && trend != "" {
			t.add("over time", trend)
		}
	}
	if r.GeneratorCores > 0 {
		t.add("generator CPU", figure(100*r.GeneratorCores)+"% of a core")
	}
	return t
}

// memoryTrend lists the broker's memory at even steps through the measured time.
func memoryTrend(samples []load.Sample) string {
	var all, shown []string
	for _, s := range samples {
		if s.Phase == "measure" {
			all = append(all, size(s.Resident))
		}
	}
	points := min(len(all), 8)
	for i := range points {
		shown = append(shown, all[i*(len(all)-1)/max(points-1, 1)])
	}
	return strings.Join(shown, ", ")
}

// WriteSummary writes a line for each result.
func (r *Report) WriteSummary(w io.Writer) { r.summary().write(w, "") }

func (r *Report) summary() table {
	t := table{{"scenario", "broker", "per second", "p99", "CPU each", "peak memory", "check"}}
	for _, result := range r.Results {
		memory, check := "-", "ok"
		if result.Cost != nil {
			memory = size(result.Cost.Peak)
		}
		if result.Failure() != "" {
			check = "FAILED"
		} else if Shortfall(result) != "" {
			check = "MISSED"
		} else if result.Behind > 0 {
			check = "BEHIND"
		}
		t.add(result.Scenario.Name, result.Broker, Rate.cell(result), P99.cell(result), CPUEach.cell(result), memory, check)
	}
	return t
}
