package limits_test

import (
	"sync"
	"testing"

	"xtomp/limits"
)

func TestQuotaStopsAtItsLimit(t *testing.T) {
	var q limits.Quota
	q.SetLimit(2)
	if !q.Take() || !q.Take() || q.Take() || q.Used() != 2 {
		t.Fatalf("a quota of 2 has %d taken after three tries", q.Used())
	}
	if q.Add(-1); !q.Take() {
		t.Error("what was given back cannot be taken again")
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
