package cursor

import (
	"math/rand/v2"
	"slices"
	"testing"

	"xtomp/dest/internal/list"
)

func TestSeekAgreesWithASearchFromTheFront(t *testing.T) {
	type node = list.Node[int]
	var (
		random  = rand.New(rand.NewPCG(1, 2))
		line    list.List[int]
		marks   Marks[int]
		cursors [3]Cursor[int] // each wants the multiples of its index plus two
		nodes   []*node
	)
	wants := func(reader int, n *node) bool { return n.Value%(reader+2) == 0 }
	remove := func(n *node) {
		marks.Leaving(n)
		n.Unlink()
		nodes = slices.DeleteFunc(nodes, func(other *node) bool { return other == n })
	}
	for step := range 24_000 {
		// Phases of growth are long enough to pass mostMarks at each end.
		switch growing := step/2000%2 == 0; {
		case growing && random.IntN(10) > 0 || random.IntN(10) == 0:
			n, push, tell := &node{Value: random.IntN(12)}, line.PushBack, (*Cursor[int]).PushedBack
			if random.IntN(2) == 0 {
				push, tell = line.PushFront, (*Cursor[int]).PushedFront
			}
			push(n)
			nodes = append(nodes, n)
			for reader := range cursors {
				if wants(reader, n) {
					tell(&cursors[reader], &marks, n)
				}
			}
		case len(nodes) > 0 && random.IntN(3) == 0:
			remove(nodes[random.IntN(len(nodes))])
		default:
			reader, want := random.IntN(len(cursors)), line.Front()
			for want != nil && !wants(reader, want) {
				want = want.Next()
			}
			if got := cursors[reader].Seek(&marks, func(n *node) bool { return wants(reader, n) }); got != want {
				t.Fatalf("at step %d reader %d found %v, want %v", step, reader, got, want)
			}
			if want != nil {
				remove(want)
			}
		}
	}
	for len(nodes) > 0 {
		remove(nodes[0])
	}
	if len(marks.byNode) > 0 {
		t.Errorf("an empty list has %d marks", len(marks.byNode))
	}
}
