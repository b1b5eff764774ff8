// Package clues finds the values that may have to do with a name, where each
// value has given some pieces of text, one of which such a name must contain.
package clues

import (
	"slices"

	"xtomp/dest/internal/list"
	"xtomp/internal/shrink"
)

// An Index holds values by their clues. The zero value is empty.
type Index[T any] struct {
	byClue  map[string]*list.List[*Entry[T]]
	peak    shrink.Peak
	lengths []int // of the clues ever added, ascending and distinct
	search  uint64
}

// An Entry is a value's place in an index.
type Entry[T any] struct {
	value  T
	clues  []string
	nodes  []list.Node[*Entry[T]] // one for each clue
	search uint64                 // the last that found it
}

// Size returns about how many bytes the entry takes.
func (e *Entry[T]) Size() int {
	size := 80
	for _, clue := range e.clues {
		size += 128 + len(clue)
	}
	return size
}

// Add enters a value. Every name contains the empty clue.
func (x *Index[T]) Add(value T, clues []string) *Entry[T] {
	if x.byClue == nil {
		x.byClue = map[string]*list.List[*Entry[T]]{}
	}
	e := &Entry[T]{value: value, clues: clues, nodes: make([]list.Node[*Entry[T]], len(clues))}
	for i, clue := range clues {
		if x.byClue[clue] == nil {
			x.byClue[clue] = new(list.List[*Entry[T]])
		}
		e.nodes[i].Value = e
		x.byClue[clue].PushBack(&e.nodes[i])
		if at, found := slices.BinarySearch(x.lengths, len(clue)); !found {
			x.lengths = slices.Insert(x.lengths, at, len(clue))
		}
	}
	return e
}

// Remove undoes [Index.Add].
func (x *Index[T]) Remove(e *Entry[T]) {
	for i, clue := range e.clues {
		if e.nodes[i].Unlink(); x.byClue[clue].Empty() {
			x.byClue = shrink.Delete(x.byClue, clue, &x.peak)
		}
	}
}

// Find calls found once with each value that has a clue in name. It returns how
// many lookups that took.
func (x *Index[T]) Find(name string, found func(T)) (lookups int) {
	x.search++
	for _, length := range x.lengths {
		for start := 0; start+length <= len(name) && (length > 0 || start == 0); start++ {
			lookups++
			if entries := x.byClue[name[start:start+length]]; entries != nil {
				x.report(entries, found)
			}
		}
	}
	return lookups
}

func (x *Index[T]) report(entries *list.List[*Entry[T]], found func(T)) {
	for e := range entries.All {
		if e.search != x.search {
			e.search = x.search
			found(e.value)
		}
	}
}
