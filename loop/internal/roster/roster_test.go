package roster_test

import (
	"slices"
	"testing"

	"xtomp/loop/internal/roster"
)

func TestAWalkSurvivesChanges(t *testing.T) {
	var r roster.Roster[uint64]
	for id := range uint64(8) {
		r.Add(id, &id)
	}
	var seen []uint64
	for id := range r.All() {
		seen = append(seen, *id)
		if *id == 1 {
			for gone := range uint64(6) { // enough to have the seats moved
				r.Remove(gone)
			}
			r.Add(9, new(uint64(9)))
		}
	}
	if want := []uint64{0, 1, 6, 7, 9}; !slices.Equal(seen, want) || r.Len() != 3 || r.Get(5) != nil || *r.Get(7) != 7 {
		t.Errorf("walked %v and kept %d, want %v and 3", seen, r.Len(), want)
	}
}
