package users

import (
	"strconv"
	"testing"
	"time"
)

func TestRefusalsAreBoundedAndEnd(t *testing.T) {
	var r Registry
	now := time.Unix(1_800_000_000, 0)
	for i := range maxRefused {
		if err := r.Refuse(strconv.Itoa(i), now, time.Minute); err != nil {
			t.Fatal(err)
		}
	}
	if r.Refuse("ann", now, time.Minute) == nil || r.Refuse("0", now, time.Hour) != nil {
		t.Error("a full table took a new name, or would not change an old one")
	}
	later := now.Add(time.Minute)
	if r.Refuse("ann", later, time.Minute) != nil || r.RefusedFor("0", later) != 59*time.Minute || r.RefusedFor("1", later) != 0 {
		t.Error("the refusals did not end when they should")
	}
}
