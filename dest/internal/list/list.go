// Package list is a doubly linked list through nodes that its caller owns, so
// that a value moves between lists, or leaves from the middle, without allocating.
package list

// A List holds nodes in order. The zero value is empty.
type List[T any] struct {
	front, back *Node[T]
}

// A Node is in at most one list at a time.
type Node[T any] struct {
	prev, next *Node[T]
	in         *List[T]
	Value      T
}

// Front returns the first node, or nil.
func (l *List[T]) Front() *Node[T] { return l.front }

// Back returns the last node, or nil.
func (l *List[T]) Back() *Node[T] { return l.back }

// Empty reports whether the list has no nodes.
func (l *List[T]) Empty() bool { return l.front == nil }

// After returns the node that follows n, or the first if n is nil.
func (l *List[T]) After(n *Node[T]) *Node[T] {
	if n == nil {
		return l.front
	}
	return n.next
}

// All yields the values in order. The caller may unlink the node that it is at.
func (l *List[T]) All(yield func(T) bool) {
	for n := l.front; n != nil; {
		value := n.Value
		if n = n.next; !yield(value) {
			return
		}
	}
}

// PushFront adds a node that is in no list.
func (l *List[T]) PushFront(n *Node[T]) { l.insert(n, nil, l.front) }

// PushBack adds a node that is in no list.
func (l *List[T]) PushBack(n *Node[T]) { l.insert(n, l.back, nil) }

func (l *List[T]) insert(n, prev, next *Node[T]) {
	n.in = l
	l.join(prev, n)
	l.join(n, next)
}

// join makes two nodes neighbours, where nil is the end of the list.
func (l *List[T]) join(first, second *Node[T]) {
	if first == nil {
		l.front = second
	} else {
		first.next = second
	}
	if second == nil {
		l.back = first
	} else {
		second.prev = first
	}
}

// Next returns the following node, or nil.
func (n *Node[T]) Next() *Node[T] { return n.next }

// Prev returns the node before, or nil.
func (n *Node[T]) Prev() *Node[T] { return n.prev }

// In returns the list that has the node, or nil.
func (n *Node[T]) In() *List[T] { return n.in }

// Unlink takes the node out of its list, if it is in one.
func (n *Node[T]) Unlink() {
	if n.in != nil {
		n.in.join(n.prev, n.next)
		n.prev, n.next, n.in = nil, nil, nil
	}
}
