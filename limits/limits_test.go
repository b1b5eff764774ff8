package limits_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"xtomp/limits"
)

func ExampleWord_Errorf() {
	fmt.Println(limits.DestinationUnknown.Errorf("no destination is named %q", "a\nb"))
	// Output: destination unknown: no destination is named "a\nb"
}

func budget(limit int64) *limits.Budget {
	b := new(limits.Budget)
	b.SetLimit(limit)
	return b
}

func TestStoredDataMayUseThreeQuarters(t *testing.T) {
	b := budget(100)
	if !b.Store(75) || b.Store(1) || b.Used() != 75 {
		t.Fatalf("75 bytes should fit and no more; %d are used", b.Used())
	}
	if b.Add(limits.Stored, -10); b.Store(11) || !b.Store(10) {
		t.Error("exactly what was given back should fit again")
	}
}

func TestLoweredLimitKeepsWhatIsStored(t *testing.T) {
	b := budget(100)
	b.Store(60)
	if b.SetLimit(40); b.Limit() != 40 || b.Used() != 60 || !b.Exceeded() || b.Store(1) {
		t.Errorf("%d of %d are used, and exceeded is %v", b.Used(), b.Limit(), b.Exceeded())
	}
}

func TestPressure(t *testing.T) {
	for _, c := range []struct {
		working, stored, history int
		exceeded, crowded        bool
	}{
		{working: 25, stored: 75},
		{working: 26, stored: 75, exceeded: true},
		{working: 25, stored: 40, history: 35},
		{stored: 41, history: 35, crowded: true},
		{stored: 75, history: 75, exceeded: true, crowded: true},
		{working: 91, history: 10, exceeded: true, crowded: true},
	} {
		b := budget(100)
		b.Add(limits.Working, c.working)
		b.Add(limits.History, c.history)
		if !b.Store(c.stored) || b.Exceeded() != c.exceeded || b.Crowded() != c.crowded {
			t.Errorf("%+v: used %d, exceeded %v, crowded %v", c, b.Used(), b.Exceeded(), b.Crowded())
		}
	}
}

func TestConcurrentStoresNeverPassTheLimit(t *testing.T) {
	const room = 30_000
	b := budget(room / 3 * 4)
	var stored atomic.Int64
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range room {
				if b.Store(1) {
					stored.Add(1)
				}
			}
		})
	}
	if wg.Wait(); stored.Load() != room || b.Used() != room {
		t.Errorf("%d bytes were stored and %d are counted, want %d", stored.Load(), b.Used(), room)
	}
}

func TestOneRefusalDoesNotCauseAnother(t *testing.T) {
	var b limits.Budget
	b.SetLimit(1 << 20)
	var loops sync.WaitGroup
	for range 4 {
		loops.Go(func() {
			for range 50_000 {
				if b.Store(1<<20) || !b.Store(1) {
					t.Error("took what does not fit, or refused what does")
					return
				}
			}
		})
	}
	loops.Wait()
}
