package timers

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestTimersFireOnceAndInOrderHoweverTheyAreMoved(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var h Heap[int]
	timers, want := make([]Timer[int], 50), make([]time.Duration, 50)
	earliest := func() (first time.Duration) {
		for _, due := range want {
			if due != 0 && (first == 0 || due < first) {
				first = due
			}
		}
		return first
	}
	for now := range time.Duration(5000) {
		i := random.IntN(len(timers))
		if want[i] = now + time.Duration(random.IntN(100)); random.IntN(5) == 0 {
			want[i] = 0
		}
		timers[i].Value = i
		h.Set(&timers[i], want[i])

		for fired, ok := h.Pop(now); ok; fired, ok = h.Pop(now) {
			if due := want[fired]; due == 0 || due > now || due != earliest() || timers[fired].Due() != 0 {
				t.Fatalf("at %d, timer %d fired, which was due at %d", now, fired, due)
			}
			want[fired] = 0
		}
		if next := earliest(); h.Next() != next || next != 0 && next <= now {
			t.Fatalf("at %d the next is %d, want %d and not yet due", now, h.Next(), next)
		}
	}
}

func TestEarliestTakesZeroForNever(t *testing.T) {
	for _, c := range [][3]time.Duration{{0, 0, 0}, {0, 5, 5}, {5, 0, 5}, {3, 5, 3}, {5, 3, 3}} {
		if got := Earliest(c[0], c[1]); got != c[2] {
			t.Errorf("Earliest(%d, %d) = %d", c[0], c[1], got)
		}
	}
}
