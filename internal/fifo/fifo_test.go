package fifo

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAQueueActsLikeASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var q Queue[int]
	var want []int
	for i := range 5000 {
		if len(want) == 0 || random.IntN(100) < 55 {
			q.Push(i)
			want = append(want, i)
		} else if got := q.Pop(); got == want[0] {
			want = want[1:]
		} else {
			t.Fatalf("step %d: popped %d, want %d", i, got, want[0])
		}
		if q.Len() != len(want) || q.Cap() < q.Len() || len(want) > 0 && *q.At(len(want) / 2) != want[len(want)/2] {
			t.Fatalf("step %d: the queue differs from %v", i, want)
		}
	}
}

func TestTheHeadMayWrap(t *testing.T) {
	q := Queue[int]{ring: make([]int, 4), head: math.MaxUint32 - 1}
	for i := range 4 {
		q.Push(i)
	}
	if got := []int{q.Pop(), q.Pop(), q.Pop(), q.Pop()}; !slices.Equal(got, []int{0, 1, 2, 3}) {
		t.Errorf("popped %v", got)
	}
}

func TestPopKeepsNothingAlive(t *testing.T) {
	var q Queue[*int]
	q.Push(new(int))
	if q.Pop(); q.ring[0] != nil {
		t.Error("the ring still points at the value")
	}
}

func TestShrinkKeepsTheOrder(t *testing.T) {
	var q Queue[int]
	for i := range 1000 {
		q.Push(i)
	}
	for i := range 1000 {
		if q.Shrink(); q.Cap() > max(8, 4*q.Len()) || q.Pop() != i {
			t.Fatalf("at %d there is room for %d, with %d held", i, q.Cap(), q.Len())
		}
	}
}
