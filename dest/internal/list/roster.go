package list

import "slices"

// A Roster is a list that can be walked over several turns while it changes.
// Its nodes must leave by [Roster.Remove], which costs a step for each open walk.
type Roster[T any] struct {
	List[T]
	walks []*Walk[T]
}

// A Walk visits a roster's values in order, including those added meanwhile.
type Walk[T any] struct {
	roster *Roster[T]
	last   *Node[T] // the latest that was visited and is still there
}

// Remove takes a node out of the roster.
func (r *Roster[T]) Remove(n *Node[T]) {
	for _, w := range r.walks {
		if w.last == n {
			w.last = n.prev
		}
	}
	n.Unlink()
}

// Walk starts at the front. The walk must be closed.
func (r *Roster[T]) Walk() *Walk[T] {
	w := &Walk[T]{roster: r}
	r.walks = append(r.walks, w)
	return w
}

// Ahead returns the node that [Walk.Next] would visit, or nil.
func (w *Walk[T]) Ahead() *Node[T] { return w.roster.After(w.last) }

// Next visits one more value, if there is one.
func (w *Walk[T]) Next() (value T, ok bool) {
	n := w.Ahead()
	if n == nil {
		return value, false
	}
	w.last = n
	return n.Value, true
}

// Close ends the walk.
func (w *Walk[T]) Close() {
	w.roster.walks = slices.DeleteFunc(w.roster.walks, func(other *Walk[T]) bool { return other == w })
}
