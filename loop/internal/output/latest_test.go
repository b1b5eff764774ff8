package output

import (
	"testing"

	"xtomp/dest"
	"xtomp/internal/work"
	"xtomp/limits"
)

func TestAStoreIsFreedWhenItsLastReaderCatchesUpDuringAFanOut(t *testing.T) {
	var (
		budget limits.Budget
		meter  work.Meter
		reader Subscription
	)
	latest, run := NewLatest(&budget), NewRun([]dest.Message{{Data: []byte("\nnews\x00")}}, nil)
	latest.Begin(&run, []byte("/topic/a"), "", false, &meter)
	latest.FallBehind(&reader, &run, 0, &meter)
	latest.CatchUp(&reader, false, 0, &meter).Release()
	if !latest.Behind(&reader) {
		t.Error("the reader could be given the run a second time")
	}
	if latest.End(); latest.Behind(&reader) || budget.Used() != 0 {
		t.Errorf("the reader is behind: %v; %d bytes are kept", latest.Behind(&reader), budget.Used())
	}
}
