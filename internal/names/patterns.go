package names

import (
	"math/big"
	"slices"
	"strings"
)

// Patterns holds a value for each of a set of patterns, in a tree of segments,
// so that patterns which a name does not match cost it nothing. The zero value
// is empty.
type Patterns[T comparable] struct {
	value    T
	children map[string]*Patterns[T]
}

// Empty reports whether no pattern has a value.
func (p *Patterns[T]) Empty() bool { return len(p.children) == 0 }

// Get returns the value of this very pattern, or the zero value.
func (p *Patterns[T]) Get(pattern string) (value T) {
	for _, step := range path(pattern) {
		if p = p.children[step]; p == nil {
			return value
		}
	}
	return p.value
}

// Set gives a pattern its value. The zero value removes the pattern.
func (p *Patterns[T]) Set(pattern string, value T) { p.set(path(pattern), value) }

func (p *Patterns[T]) set(steps []string, value T) {
	if len(steps) == 0 {
		p.value = value
		return
	}
	child := p.children[steps[0]]
	if child == nil {
		if p.children == nil {
			p.children = map[string]*Patterns[T]{}
		}
		child = new(Patterns[T])
		p.children[steps[0]] = child
	}
	child.set(steps[1:], value)
	var zero T
	if child.value == zero && child.Empty() {
		delete(p.children, steps[0])
	}
}

// Match calls found once with the value of each pattern that matches name,
// which must not itself have wildcards. It returns the effort, in the units of package work.
func (p *Patterns[T]) Match(name string, found func(T)) (effort int) {
	directory, segments := split(name)
	return p.children[directory].match(segments, true, found)
}

func (p *Patterns[T]) match(segments string, more bool, found func(T)) (effort int) {
	if p == nil {
		return 0
	}
	effort = 10
	if hash := p.children["#"]; hash != nil && hash.Empty() {
		hash.report(found)
	} else if hash != nil {
		var rest []string
		if more {
			rest = strings.Split(segments, ".")
		}
		effort += 20*len(rest) + hash.matchFrom(placesOf(rest), upTo(len(rest)), found)
	}
	if !more {
		p.report(found)
		return effort
	}
	p.children[">"].report(found)
	first, rest, more := strings.Cut(segments, ".")
	return effort + p.children[first].match(rest, more, found) + p.children["*"].match(rest, more, found)
}

// matchFrom matches below a "#", after which the name may have been read up to any
// of several places. Bit n of a set is the place where n segments are left. It takes them all
// at once, and so visits no node twice, where backtracking would take exponential time.
func (p *Patterns[T]) matchFrom(before map[string]*big.Int, places *big.Int, found func(T)) (effort int) {
	effort = 100
	left := places.BitLen() - 1
	if hash := p.children["#"]; hash != nil {
		effort += hash.matchFrom(before, upTo(left), found)
	}
	if places.Bit(0) == 1 {
		p.report(found)
	}
	if left == 0 {
		return effort
	}
	p.children[">"].report(found)
	var few [4]string
	steps := sharedKeys(few[:0], p.children, before)
	slices.Sort(steps) // so that a run repeats exactly
	for _, step := range steps {
		if next := new(big.Int).And(places, before[step]); next.Sign() > 0 {
			effort += p.children[step].matchFrom(before, next.Rsh(next, 1), found)
		}
	}
	return effort
}

// placesOf returns, for each step that could match one of the segments, the places just before those.
func placesOf(segments []string) map[string]*big.Int {
	before := map[string]*big.Int{"*": new(big.Int)}
	for i, segment := range segments {
		if before[segment] == nil {
			before[segment] = new(big.Int)
		}
		for _, places := range [...]*big.Int{before[segment], before["*"]} {
			places.SetBit(places, len(segments)-i, 1)
		}
	}
	return before
}

// upTo returns every place where at most so many segments are left.
func upTo(left int) *big.Int {
	places := new(big.Int)
	return places.Sub(places.SetBit(places, left+1, 1), big.NewInt(1))
}

// sharedKeys appends the keys that are in both maps. It goes through the smaller.
func sharedKeys[A, B any](keys []string, a map[string]A, b map[string]B) []string {
	if len(a) > len(b) {
		return sharedKeys(keys, b, a)
	}
	for key := range a {
		if _, shared := b[key]; shared {
			keys = append(keys, key)
		}
	}
	return keys
}

func (p *Patterns[T]) report(found func(T)) {
	var zero T
	if p != nil && p.value != zero {
		found(p.value)
	}
}

func path(pattern string) []string {
	directory, segments := split(pattern)
	return append([]string{directory}, strings.Split(segments, ".")...)
}
