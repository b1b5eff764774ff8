package simulation

import (
	"flag"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

var (
	oneSeed  = flag.Uint64("seed", 0, "run this seed alone, and print all that happens")
	duration = flag.Duration("for", 0, "run fresh seeds for so long")
)

func TestSimulation(t *testing.T) {
	failures := 0
	try := func(seed uint64, story func(string, ...any)) {
		w := run(seed, story)
		if w.fault == "" {
			return
		}
		t.Errorf("seed %d: %s\nreplay: go test ./loop/internal/simulation -run Simulation -seed %[1]d", seed, w.fault)
		if failures++; failures == 5 {
			t.FailNow()
		}
	}
	switch {
	case *oneSeed != 0:
		try(*oneSeed, t.Logf)
	case *duration != 0:
		first, n := rand.Uint64N(1<<40)+1, uint64(0)
		for start := time.Now(); time.Since(start) < *duration; n++ {
			try(first+n, nil)
		}
		t.Logf("ran %d seeds from %d", n, first)
	default:
		for seed := range quickSeeds() {
			try(seed+1, nil)
		}
	}
}

func TestASeedGivesTheSameRunEveryTime(t *testing.T) {
	for seed := range quickSeeds()/16 + uint64(duration.Seconds()) {
		first, second := run(seed+1, nil), run(seed+1, nil)
		// Under the race detector a pool drops things at random, which a tight budget feels.
		if first.digest != second.digest && (!raceDetector() || !first.plan.tight) {
			t.Errorf("seed %d gave two different runs", seed+1)
		}
	}
}

func quickSeeds() uint64 {
	if raceDetector() || testing.Short() {
		return 48
	}
	return 160
}

func raceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
