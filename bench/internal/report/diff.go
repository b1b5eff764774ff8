package report

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"xtomp/bench/internal/load"
)

// A subject is what must be the same for two results to be compared.
type subject struct {
	load.Scenario
	broker, ramp string
}

func (s subject) String() string { return strings.TrimSuffix(s.Name+" on "+s.broker, " on ") }

// subjects groups a report's results. The load that a ramp raises is an outcome, so it is left out.
func (r *Report) subjects(byBroker bool) ([]subject, map[subject][]*load.Result) {
	return groupBy(r.Results, func(result *load.Result) subject {
		s := subject{Scenario: result.Scenario, ramp: result.Ramp}
		s.Destination, s.Warmup, s.Duration = "", 0, 0
		if byBroker {
			s.broker = Figure{Broker: result.Broker, Variant: result.Variant}.name()
		}
		switch s.ramp {
		case "rate":
			s.Rate = 0
		case "subscribers":
			s.Subscribers = 0
		}
		return s
	})
}

func (r *Report) hasSeveralBrokers() bool {
	return slices.ContainsFunc(r.Results, func(result *load.Result) bool { return result.Broker != r.Results[0].Broker })
}

// counterpart finds the subject of theirs that matches s: the same one, or else
// its namesake, if neither side has another.
func (s subject) counterpart(ours, theirs []subject) (subject, bool) {
	if slices.Contains(theirs, s) {
		return s, true
	}
	namesakes := func(all []subject) []subject {
		return slices.DeleteFunc(slices.Clone(all), func(o subject) bool { return o.String() != s.String() || o.ramp != s.ramp })
	}
	if others := namesakes(theirs); len(others) == 1 && len(namesakes(ours)) == 1 {
		return others[0], true
	}
	return s, false
}

// WriteDiff compares the scenarios that two reports share. It returns an error
// if there are none, or if a figure is worse by more than both the tolerance and its noise.
func WriteDiff(w io.Writer, before, after *Report, tolerance float64) error {
	byBroker := before.hasSeveralBrokers() || after.hasSeveralBrokers()
	oldSubjects, old := before.subjects(byBroker)
	newSubjects, now := after.subjects(byBroker)
	t := table{{"scenario", "figure", "before", "after", "change", "noise", ""}}
	var notes, regressions []string
	for _, s := range oldSubjects {
		match, found := s.counterpart(oldSubjects, newSubjects)
		if !found {
			notes = append(notes, fmt.Sprintf("only before: %s: %s", s, describe(s.Scenario)))
			continue
		}
		if match != s {
			notes = append(notes, fmt.Sprintf("warning: the settings of %s differ: it had %s, and now has %s", s, describe(s.Scenario), describe(match.Scenario)))
		}
		for _, row := range compareRounds(old[s], now[match], tolerance) {
			t.add(append([]string{s.String()}, row...)...)
			if row[len(row)-1] == regressed {
				regressions = append(regressions, fmt.Sprintf("%s (%s)", s, row[0]))
			}
		}
	}
	for _, s := range newSubjects {
		if _, found := s.counterpart(newSubjects, oldSubjects); !found {
			notes = append(notes, fmt.Sprintf("only after: %s: %s", s, describe(s.Scenario)))
		}
	}
	if before.Machine != after.Machine {
		notes = append(notes, fmt.Sprintf("warning: before is from %s, and after from %s", before.Machine, after.Machine))
	}
	if len(t) > 1 {
		t.write(w, "")
		fmt.Fprintf(w, "\nThe tolerance is %.4g%%.\n", 100*tolerance)
	}
	for _, note := range notes {
		fmt.Fprintln(w, note)
	}
	switch {
	case len(t) == 1:
		return errors.New("the two files have no measured scenario in common")
	case regressions != nil:
		return fmt.Errorf("regression in %s", strings.Join(regressions, ", "))
	}
	return nil
}

const regressed = "REGRESSION"

// compareRounds returns a row for each figure that both sides have. Its last cell is the verdict.
func compareRounds(before, after []*load.Result, tolerance float64) (t table) {
	failed := func(r *load.Result) bool { return r.Failure() != "" }
	if was, is := slices.ContainsFunc(before, failed), slices.ContainsFunc(after, failed); was || is {
		word := map[bool]string{false: "ok", true: "FAILED"}
		t.add("check", word[was], word[is], "-", "-", map[bool]string{true: regressed}[is])
	}
	first := before[0]
	metrics := []Metric{Rate, CPUEach, ResidentEach, QuietP99}
	if first.Ramp != "" {
		metrics = []Metric{Rate} // two knees are at different loads
	} else if s := first.Scenario; s.Rate > 0 || s.Window > 0 || s.Kind == load.Churn || s.SubscribeOnly {
		metrics = append(metrics, P50, P99) // otherwise they show the publisher's window
	}
	for _, m := range metrics {
		a, b := m.over(before), m.over(after)
		if a.Median == 0 || b.Runs == 0 {
			continue
		}
		change, noise := b.Median/a.Median-1, a.noise(before)+b.noise(after)
		verdict, spread := "", fmt.Sprintf("±%.1f%%", 100*noise)
		if a.Runs == 1 || b.Runs == 1 {
			spread += " (estimated)"
		}
		switch {
		case math.Abs(change) <= tolerance:
		case math.Abs(change) <= noise:
			verdict = "within the noise"
		case b.beats(a):
			verdict = "better"
		default:
			verdict = regressed
		}
		t.add(m.label(first.Unit), m.format(a.Median), m.format(b.Median), fmt.Sprintf("%+.1f%%", 100*change), spread, verdict)
	}
	return t
}

// usualNoise is taken for the figures of a single run that has no samples of them.
var usualNoise = map[Metric]float64{Rate: 0.1, CPUEach: 0.1, ResidentEach: 0.1, P50: 0.1, P99: 0.25, QuietP99: 0.25}

// noise returns how far the figure may be off, as a fraction of it. Over several
// rounds that is half their range. The rate of a single run has twice the
// standard error of its samples, and a knee half the ramp's last step.
func (f Figure) noise(rounds []*load.Result) float64 {
	switch {
	case f.Runs > 1 && f.Median > 0:
		spread := (f.High - f.Low) / 2 / f.Median
		// Latency drifts with the machine's state, so a few rounds in a row can agree by chance.
		if few := f.Runs < 5; few && slices.Contains([]Metric{P50, P99, QuietP99}, f.Metric) {
			return max(spread, usualNoise[f.Metric])
		}
		return spread
	case f.Metric != Rate:
		return usualNoise[f.Metric]
	case rounds[0].Ramp != "":
		return RampPrecision / 2
	}
	var n, sum, squares float64
	for _, s := range rounds[0].Samples {
		if s.Phase == "measure" {
			n, sum, squares = n+1, sum+s.Rate, squares+s.Rate*s.Rate
		}
	}
	if n < 2 || sum == 0 {
		return usualNoise[Rate]
	}
	mean := sum / n
	return 2 * math.Sqrt(max(0, squares/n-mean*mean)/(n-1)) / mean
}
