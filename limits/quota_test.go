package limits_test

import (
	"testing"

	"xtomp/limits"
)

func TestQuotaStopsAtItsLimit(t *testing.T) {
	var q limits.Quota
	q.SetLimit(2)
	if got := [...]bool{q.Take(), q.Take(), q.Take()}; got != [...]bool{true, true, false} || q.Used() != 2 {
		t.Fatalf("a quota of 2 has %d taken after three tries", q.Used())
	}
	if q.Add(-1); !q.Take() {
		t.Error("what was given back cannot be taken again")
	}
}
