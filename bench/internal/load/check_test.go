package load

import (
	"testing"

	"pgregory.net/rapid"
)

func TestLaneAndLedgerAgreeWithASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l track
		var book ledger
		seen, highest := map[uint64]bool{}, -1
		arrivals := rapid.SliceOf(rapid.IntRange(0, 200)).Draw(t, "first")
		for i := range 200 {
			arrivals = append(arrivals, i)
		}
		for _, n := range append(arrivals, 0, 70, 199) {
			sequence, want := uint64(n), inOrder
			if seen[sequence] {
				want = repeat
			} else if n < highest {
				want = late
			}
			seen[sequence], highest = true, max(highest, n)

			got := inOrder
			if sequence == l.next {
				l.next++
			} else {
				got = l.stray(sequence)
			}
			if got != want {
				t.Fatalf("the track calls %d verdict %d, want %d", n, got, want)
			}
			if first := book.mark(sequence); first != (want != repeat) {
				t.Fatalf("the ledger calls %d first: %v", n, first)
			}
		}
		if len(book.bits) > 1 {
			t.Fatalf("the ledger keeps %d words of messages that have all come", len(book.bits))
		}
	})
}

func TestLaneKeepsBoundedGaps(t *testing.T) {
	var l track
	for i := range uint64(3 * mostGaps) {
		l.stray(2*i + 1)
	}
	if len(*l.gaps) != mostGaps {
		t.Errorf("%d gaps kept", len(*l.gaps))
	}
}
