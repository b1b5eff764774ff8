// Package cursor lets many readers each look for the nodes that they want in
// one list, without looking twice at those that they do not, while nodes are
// added at both ends and taken from anywhere.
package cursor

import (
	"xtomp/dest/internal/list"
	"xtomp/internal/fifo"
	"xtomp/internal/shrink"
)

// A mark is a place in a list. When its node leaves, it slides to the next.
//
// Marks that meet are merged as in a union-find, so a node has one mark to move
// however many readers are there.
type mark[T any] struct {
	node   *list.Node[T] // nil once it has slid off the end
	merged *mark[T]      // the mark that now stands for this one
	rank   int
}

func (m *mark[T]) at() *list.Node[T] {
	if m == nil {
		return nil
	}
	for m.merged != nil {
		m = m.merged
	}
	return m.node
}

// Marks are the places of all readers of some lists. The zero value is ready.
type Marks[T any] struct {
	byNode map[*list.Node[T]]*mark[T]
	peak   shrink.Peak
}

func (s *Marks[T]) put(n *list.Node[T]) *mark[T] {
	m := s.byNode[n]
	if m == nil && n != nil {
		if s.byNode == nil {
			s.byNode = map[*list.Node[T]]*mark[T]{}
		}
		m = &mark[T]{node: n}
		s.byNode[n] = m
	}
	return m
}

// Leaving must be called just before a node is unlinked.
func (s *Marks[T]) Leaving(n *list.Node[T]) {
	m := s.byNode[n]
	if m == nil {
		return
	}
	s.byNode = shrink.Delete(s.byNode, n, &s.peak)
	next := n.Next()
	if other := s.byNode[next]; other != nil {
		if other.rank > m.rank {
			m, other = other, m
		}
		other.node, other.merged, m.rank = nil, m, max(m.rank, other.rank+1)
	}
	if m.node = next; next != nil {
		s.byNode[next] = m
	}
}

// A Cursor is one reader's progress through one list. The zero value has seen
// all of the list. It must be told of each new node that its reader may want.
type Cursor[T any] struct {
	// In the list's order, a wanted node is at one of front from last to first,
	// or at one of back, or at or after rest.
	front []*mark[T]
	back  fifo.Queue[*mark[T]]
	rest  *mark[T]
}

// mostMarks bounds the nodes that a cursor remembers one by one, at each end.
// Beyond that it searches.
const mostMarks = 256

// Size returns about how many bytes the cursor keeps.
func (c *Cursor[T]) Size() int { return 64 + 8*(cap(c.front)+c.back.Cap()) }

// Rewind makes the reader look at every node from this one on, which must be the first.
func (c *Cursor[T]) Rewind(s *Marks[T], first *list.Node[T]) { *c = Cursor[T]{rest: s.put(first)} }

// PushedFront tells of a node that has just become the first.
func (c *Cursor[T]) PushedFront(s *Marks[T], n *list.Node[T]) {
	if len(c.front) < mostMarks {
		c.front = append(c.front, s.put(n))
	} else {
		c.Rewind(s, n)
	}
}

// PushedBack tells of a node that has just become the last.
func (c *Cursor[T]) PushedBack(s *Marks[T], n *list.Node[T]) {
	switch {
	case c.rest.at() != nil: // the search will come to it
	case c.back.Len() < mostMarks:
		c.back.Push(s.put(n))
	default:
		c.rest = s.put(n)
	}
}

// Seek passes over nodes until stop, which must not change the list, is true of
// one. It returns that node and stays at it, or else returns nil.
func (c *Cursor[T]) Seek(s *Marks[T], stop func(*list.Node[T]) bool) *list.Node[T] {
	for last := len(c.front) - 1; last >= 0; last-- {
		if n := c.front[last].at(); n != nil && stop(n) {
			return n
		}
		c.front[last], c.front = nil, c.front[:last]
	}
	for ; c.back.Len() > 0; c.back.Pop() {
		if n := (*c.back.At(0)).at(); n != nil && stop(n) {
			return n
		}
	}
	n := c.rest.at()
	for n != nil && !stop(n) {
		n = n.Next()
	}
	c.rest = s.put(n)
	return n
}
