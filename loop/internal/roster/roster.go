// Package roster keeps a loop's connections in the order of their ids. Unlike a
// map, a roster has the same order every time, and a walk can leave it and come
// back later.
package roster

import (
	"cmp"
	"iter"
	"slices"
)

// A Roster holds values by id. The zero value is empty.
type Roster[T any] struct {
	seats []seat[T]
	empty int // seats whose values have gone
}

type seat[T any] struct {
	id    uint64
	value *T
}

// Len returns the number of values held.
func (r *Roster[T]) Len() int { return len(r.seats) - r.empty }

// Add takes a value whose id is higher than any before.
func (r *Roster[T]) Add(id uint64, value *T) { r.seats = append(r.seats, seat[T]{id, value}) }

func (r *Roster[T]) find(id uint64) (i int, found bool) {
	return slices.BinarySearchFunc(r.seats, id, func(s seat[T], id uint64) int { return cmp.Compare(s.id, id) })
}

// Get returns the value with an id, or nil.
func (r *Roster[T]) Get(id uint64) *T {
	if i, found := r.find(id); found {
		return r.seats[i].value
	}
	return nil
}

// Remove takes out a value that is held.
func (r *Roster[T]) Remove(id uint64) {
	i, _ := r.find(id)
	r.seats[i].value = nil
	r.empty++
	if r.empty > len(r.seats)/2 {
		r.seats, r.empty = slices.Clone(slices.DeleteFunc(r.seats, func(s seat[T]) bool { return s.value == nil })), 0
	}
}

// From returns the first value whose id is at least this one, or nil, and that id.
func (r *Roster[T]) From(least uint64) (value *T, id uint64) {
	for i, _ := r.find(least); i < len(r.seats); i++ {
		if s := r.seats[i]; s.value != nil {
			return s.value, s.id
		}
	}
	return nil, 0
}

// All allows values to come and go meanwhile.
func (r *Roster[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for value, id := r.From(0); value != nil && yield(value); {
			value, id = r.From(id + 1)
		}
	}
}
