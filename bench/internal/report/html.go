package report

import (
	"cmp"
	_ "embed" // for the page's template
	"errors"
	"fmt"
	"html/template"
	"io"
	"strings"

	"xtomp/bench/internal/load"
)

//go:embed report.html
var page string

// A section is a heading with whatever belongs under it.
type section struct {
	Title, Text string
	// Head, if there is one, names the columns of Rows.
	Head   []string
	Rows   table
	Charts []template.HTML
}

func (s *section) draw(svg string) {
	s.Charts = append(s.Charts, template.HTML(svg)) // a canvas escapes all its text
}

func headed(title, text string, t table) section {
	return section{Title: title, Text: text, Head: t[0], Rows: t[1:]}
}

// WriteHTML writes the report as one page that needs no other file.
func (r *Report) WriteHTML(w io.Writer) error {
	t, err := template.New("report").Parse(page)
	if err != nil {
		return err
	}
	var sections []section
	if r.Comparison != nil {
		sections = r.comparisonSections()
	} else {
		if len(r.Results) > 1 {
			sections = append(sections, headed("Summary", "", r.summary()))
		}
		for _, ramp := range r.Ramps {
			sections = append(sections, ramp.section())
		}
		for _, result := range r.Results {
			sections = append(sections, resultSection(result))
		}
	}
	return t.Execute(w, map[string]any{"Report": r, "Sections": sections})
}

func resultSection(r *load.Result) section {
	s := section{Title: r.Scenario.Name + " on " + r.Broker, Text: describe(r.Scenario), Rows: facts(r)}
	var rates, memory []point
	for _, sample := range r.Samples {
		at, measured := sample.At.Seconds(), sample.Phase == "measure"
		rates = append(rates, point{at, sample.Rate, measured})
		memory = append(memory, point{at, float64(sample.Resident), measured})
	}
	if len(rates) > 1 && r.Unit != "" {
		s.draw(lineChart("Throughput: "+r.Unit+" per second", rates, quantity))
	}
	if r.Latency != nil {
		s.draw(latencyChart("Percentiles: "+latencyLabel(r.Scenario), r.Latency))
	}
	if r.QuietLatency != nil {
		s.draw(latencyChart("Percentiles: the quiet topic", r.QuietLatency))
	}
	if len(memory) > 1 && r.Cost != nil {
		s.draw(lineChart("The broker's resident memory", memory, size[float64]))
	}
	return s
}

func latencyChart(title string, l *load.Latency) string {
	return barChart(title, nil, []bar{
		{label: "p50", value: float64(l.P50)},
		{label: "p90", value: float64(l.P90)},
		{label: "p99", value: float64(l.P99), strong: true},
		{label: "p99.9", value: float64(l.P999)},
		{label: "p99.99", value: float64(l.P9999)},
		{label: "max", value: float64(l.Max)},
	}, span[float64])
}

func (r *Report) comparisonSections() []section {
	c := r.Comparison
	var sections []section
	if standings := c.standings(); len(standings) > 1 {
		sections = append(sections, headed("Beside the best peer", "", standings))
	}
	for _, w := range c.Workloads {
		s := section{Title: w.Name, Text: w.Description, Rows: w.table()}
		for _, metric := range []Metric{Rate, CPUEach, ResidentEach, P50, P99, QuietP99} {
			if bars := w.bars(metric); bars != nil {
				s.draw(barChart(metric.title(w.Unit), nil, bars, metric.format))
			}
		}
		sections = append(sections, s)
	}
	sections = append(sections, headed("Method", c.method(), c.setups()))
	if notes := r.notes(); notes != nil {
		s := section{Title: "Failures and warnings"}
		for _, note := range notes {
			s.Rows.add(strings.SplitN(note, ": ", 2)...)
		}
		sections = append(sections, s)
	}
	return sections
}

func (m Metric) title(unit string) string {
	if m == Rate {
		return m.label(unit) + " (more is better)"
	}
	return m.label(unit) + " (less is better)"
}

// wrap breaks a caption at its commas, into lines that fit a chart.
func wrap(caption string) []string {
	const longest = 48
	lines := []string{""}
	for part := range strings.SplitAfterSeq(caption, ", ") {
		if len(lines[len(lines)-1]+strings.TrimSpace(part)) > longest {
			lines = append(lines, "")
		}
		lines[len(lines)-1] += part
	}
	return lines
}

// displayNames are for charts, which are read without the command beside them.
var displayNames = map[string]string{"bare": "bare write loop", "uws": "uWebSockets", "redis": "Redis", "nats": "NATS", "rabbitmq": "RabbitMQ", "activemq": "ActiveMQ"}

func (w Workload) bars(metric Metric) []bar {
	var bars []bar
	for _, f := range w.Figures {
		if f.Metric != metric || f.Runs == 0 {
			continue
		}
		bars = append(bars, bar{label: cmp.Or(displayNames[f.Broker], f.Broker), value: f.Median, low: f.Low, high: f.High, strong: f.Broker == own})
	}
	return bars
}

// WriteSVG draws the first workload of a comparison.
func (r *Report) WriteSVG(w io.Writer) error {
	c := r.Comparison
	if c == nil || len(c.Workloads) == 0 {
		return errors.New("nothing was measured")
	}
	first := c.Workloads[0]
	metric := first.Figures[0].Metric
	caption := wrap(fmt.Sprintf("%s, %s, median of %d", first.Description, counted(r.Machine.Cores, "core"), first.Figures[0].Runs))
	_, err := io.WriteString(w, barChart(metric.title(first.Unit), caption, first.bars(metric), metric.format))
	return err
}
