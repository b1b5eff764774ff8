// Package fifo is a first-in, first-out queue in a ring that grows as needed.
package fifo

// A Queue holds values in the order they were pushed. The zero value is empty
// and holds no memory.
type Queue[T any] struct {
	ring        []T // its length is zero or a power of two
	head, count uint32
}

// Len returns the number of values held.
func (q *Queue[T]) Len() int { return int(q.count) }

// Cap returns the number of values that fit before the ring must grow.
func (q *Queue[T]) Cap() int { return len(q.ring) }

// At returns the place of the value that is i from the front. It is valid
// until the next Push.
func (q *Queue[T]) At(i int) *T { return &q.ring[(int(q.head)+i)&(len(q.ring)-1)] }

// Push adds a value at the back.
func (q *Queue[T]) Push(v T) {
	if q.Len() == q.Cap() {
		q.resize(max(1, 2*q.Cap()))
	}
	*q.At(q.Len()) = v
	q.count++
}

// Pop removes the value at the front, which must exist.
func (q *Queue[T]) Pop() T {
	var zero T
	front := q.At(0)
	v := *front
	*front = zero
	q.head++
	q.count--
	return v
}

// Shrink gives up the room beyond two to four times what is held.
func (q *Queue[T]) Shrink() {
	size := q.Cap()
	for size > 8 && size/4 >= q.Len() {
		size /= 2
	}
	if size < q.Cap() {
		q.resize(size)
	}
}

func (q *Queue[T]) resize(size int) {
	ring := make([]T, size)
	for i := range q.Len() {
		ring[i] = *q.At(i)
	}
	q.ring, q.head = ring, 0
}
