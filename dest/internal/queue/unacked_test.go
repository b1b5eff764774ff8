package queue

import (
	"testing"

	"xtomp/dest/internal/message"
)

func TestTheUnackedIndexKeepsCollidingIDsApart(t *testing.T) {
	var x unackedIndex
	if x.find(7) != nil {
		t.Fatal("an empty index has a message")
	}
	var all []*queued
	for i := range uint64(3) {
		all = append(all, &queued{Value: entry{Message: message.Message{ID: 7 + i*unackedSlots}}})
		x.add(all[i])
	}
	for i, gone := range all {
		x.remove(gone)
		for j, n := range all {
			if found := x.find(n.Value.ID); (found == n) != (j > i) || found != nil && found != n {
				t.Errorf("after removing %d messages, id %d gives %v", i+1, n.Value.ID, found)
			}
		}
	}
}
