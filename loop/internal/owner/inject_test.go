package owner

import (
	"testing"

	"xtomp/limits"
)

func TestFullQueuesAloneDoNotCostDeadLetters(t *testing.T) {
	const limit = 16 << 20
	var budget limits.Budget
	budget.SetLimit(limit)
	budget.Add(limits.Stored, limit/8*7)
	in := injected{bytes: limit / 4}
	if in.flooding(&budget) {
		t.Error("dead letters are discarded while the broker has room")
	}
	if budget.Add(limits.Working, limit/8); !in.flooding(&budget) {
		t.Error("dead letters are kept at max_memory")
	}
}
