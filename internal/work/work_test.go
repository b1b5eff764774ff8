package work_test

import (
	"slices"
	"testing"

	"xtomp/internal/work"
)

// steps returns a job that notes its name so many times, at an effort of 9 each.
func steps(m *work.Meter, log *string, name string, n int) work.Job {
	return func() bool {
		*log += name
		m.Spend(9)
		n--
		return n > 0
	}
}

func TestWithNoMeterAJobIsDoneAtOnce(t *testing.T) {
	var jobs work.Jobs
	var log string
	if jobs.Start(nil, steps(nil, &log, "a", 3)); log != "aaa" || jobs.Pending() {
		t.Errorf("ran %q, and pending is %v", log, jobs.Pending())
	}
}

func TestJobsTakeTurnsAndAlwaysGetOn(t *testing.T) {
	var m work.Meter
	var jobs work.Jobs
	var log string
	jobs.Start(&m, steps(&m, &log, "a", 6)) // nothing is allowed, and it still takes a step
	jobs.Add(steps(&m, &log, "b", 3))
	for jobs.Pending() {
		log += " "
		m.Allow(15)
		jobs.Resume(&m)
	}
	if want := "a aa bb aa ba"; log != want {
		t.Errorf("ran %q, want %q", log, want)
	}
}

func TestAStepThatCountsNothingStillEndsTheTurn(t *testing.T) {
	var m work.Meter
	if m.Allow(100); !m.Run(func() bool { return true }) || m.Spent() != 100 {
		t.Errorf("an endless job stopped at an effort of %d", m.Spent())
	}
}

func TestEachPausesBetweenValuesAndEndsOnce(t *testing.T) {
	var m work.Meter
	var seen []int
	ends, turns := 0, 1
	job := work.Each(&m, slices.Values([]int{1, 2, 3, 4, 5}), 10, func(v int) { seen = append(seen, v) }, func() { ends++ })
	for m.Allow(20); m.Run(job); m.Allow(20) {
		turns++
	}
	if !slices.Equal(seen, []int{1, 2, 3, 4, 5}) || ends != 1 || turns != 3 {
		t.Errorf("saw %v in %d turns, and ended %d times", seen, turns, ends)
	}
}
