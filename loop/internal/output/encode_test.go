package output

import (
	"bytes"
	"testing"
	"time"

	"xtomp/internal/memory"
	"xtomp/limits"
)

func TestEncodingsAreSharedBoundedAndForgotten(t *testing.T) {
	var budget limits.Budget
	c := Encodings{Room: 10_000, Account: memory.Open(&budget, limits.Working)}
	data := bytes.Repeat([]byte("price"), 200)
	first := c.get(compressed, 0, data)
	for id := range uint64(1000) {
		c.makeRoom()
		c.get(escaped, id, data)
		if again := c.get(compressed, 0, bytes.Clone(data)); &again[0] != &first[0] || budget.Used() > int64(3*c.Room) {
			t.Fatalf("after %d others a message in use was compressed again, or too much is held: %d bytes", id, budget.Used())
		}
	}
	now := time.Second
	for due := c.Age(now); due != 0; due = c.Age(now) {
		now = due
	}
	if budget.Used() != 0 || now > 3*time.Second {
		t.Errorf("%d bytes are held at %v", budget.Used(), now)
	}
}
