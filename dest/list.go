package dest

// A list is doubly linked through nodes that its caller owns, so that a value
// moves between lists, or leaves from the middle, without allocating.
type list[T any] struct {
	front, back *node[T]
}

// A node is in at most one list at a time.
type node[T any] struct {
	prev, next *node[T]
	in         *list[T]
	value      T
}

func (l *list[T]) pushFront(n *node[T]) { l.insert(n, nil, l.front) }
func (l *list[T]) pushBack(n *node[T])  { l.insert(n, l.back, nil) }

func (l *list[T]) insert(n, prev, next *node[T]) {
	n.in = l
	l.join(prev, n)
	l.join(n, next)
}

// unlink takes the node out of its list, if it is in one.
func (n *node[T]) unlink() {
	if n.in != nil {
		n.in.join(n.prev, n.next)
		n.prev, n.next, n.in = nil, nil, nil
	}
}

// join makes two nodes neighbours, where nil is the end of the list.
func (l *list[T]) join(first, second *node[T]) {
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
