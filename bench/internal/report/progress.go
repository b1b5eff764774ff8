package report

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"xtomp/bench/internal/load"
)

// Progress draws a run's progress on a terminal, or nothing if that is nil.
// It returns what takes the samples, and what wipes the line at the end.
func Progress(terminal io.Writer, label string, s load.Scenario) (show func(load.Sample), wipe func()) {
	if terminal == nil {
		return nil, func() {}
	}
	planned := int64(s.Warmup + s.Duration)
	if planned == 0 {
		planned = -1 // a spinner
	}
	bar := progressbar.NewOptions64(planned,
		progressbar.OptionSetWriter(terminal),
		progressbar.OptionSetWidth(16),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(false),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetSpinnerChangeInterval(0),
	)
	var previous, done time.Duration
	show = func(sample load.Sample) {
		if sample.Phase == "warm-up" || sample.Phase == "measure" || planned < 0 {
			done += sample.At - previous
		}
		previous = sample.At
		text := fmt.Sprintf("%s: %s, %s/s", label, sample.Phase, quantity(sample.Rate))
		if sample.Resident > 0 {
			text += ", " + size(sample.Resident)
		}
		bar.Describe(text)
		// A full bar would stop drawing, with the drain still to come.
		if planned > 0 {
			done = min(done, time.Duration(planned-1))
		}
		_ = bar.Set64(int64(done))
	}
	return show, func() { _ = bar.Clear() }
}
