package list

import (
	"slices"
	"testing"
)

func TestAWalkBearsChanges(t *testing.T) {
	var r Roster[int]
	nodes := make([]Node[int], 5)
	for i := range nodes {
		nodes[i].Value = i
		r.PushBack(&nodes[i])
	}
	var seen []int
	w := r.Walk()
	for v, ok := w.Next(); ok; v, ok = w.Next() {
		if seen = append(seen, v); v == 1 && len(seen) == 2 {
			r.Remove(&nodes[1])
			r.Remove(&nodes[0])
			r.Remove(&nodes[3])
			r.PushBack(&nodes[1])
		}
	}
	w.Close()
	if left := slices.Collect(r.All); !slices.Equal(seen, []int{0, 1, 2, 4, 1}) || !slices.Equal(left, []int{2, 4, 1}) || len(r.walks) > 0 {
		t.Errorf("saw %v, and left %v and %d walks", seen, left, len(r.walks))
	}
}
