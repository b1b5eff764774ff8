package memory_test

import (
	"testing"

	"xtomp/internal/memory"
	"xtomp/limits"
)

func TestTheBudgetIsAlwaysTheSumOfItsAccounts(t *testing.T) {
	var budget limits.Budget
	budget.SetLimit(6400)
	a, b, working := memory.Open(&budget, limits.Stored), memory.Open(&budget, limits.Stored), memory.Open(&budget, limits.Working)
	stores := func(got, want bool) {
		if t.Helper(); got != want {
			t.Errorf("with %d bytes stored, storing more gave %v", budget.UsedFor(limits.Stored), got)
		}
	}
	for i, step := range []struct {
		do            func()
		a, b, working int
	}{
		{func() { a.Add(100); working.Set(9000) }, 100, 0, 9000},
		{func() { stores(a.Store(4700), true); stores(b.Store(1), false) }, 4800, 0, 9000},
		{func() { stores(b.StoreFor(100, 1), false); stores(b.StoreFor(99, 801), false) }, 4800, 0, 9000},
		{func() { stores(b.StoreFor(99, 800), true) }, 4800, 800, 9000},
		{func() { a.Move(&b, 800); working.Set(5) }, 4000, 1600, 5},
		{func() { a.Close(); b.Add(-1600); working.Close() }, 0, 0, 0},
	} {
		step.do()
		if a.Held() != step.a || b.Held() != step.b || budget.UsedFor(limits.Stored) != int64(step.a+step.b) || budget.Used() != int64(step.a+step.b+step.working) {
			t.Errorf("after step %d the accounts have %d, %d and %d, and the budget %d", i, a.Held(), b.Held(), working.Held(), budget.Used())
		}
	}
}
