package names

import "strings"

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
// which must not itself have wildcards.
func (p *Patterns[T]) Match(name string, found func(T)) {
	directory, segments := split(name)
	p.children[directory].match(segments, true, found)
}

func (p *Patterns[T]) match(segments string, more bool, found func(T)) {
	if p == nil {
		return
	}
	if hash := p.children["#"]; hash != nil && hash.Empty() {
		hash.report(found)
	} else if hash != nil {
		var rest []string
		if more {
			rest = strings.Split(segments, ".")
		}
		hash.matchFrom(rest, span(0, len(rest)), found)
	}
	if !more {
		p.report(found)
		return
	}
	p.children[">"].report(found)
	first, rest, more := strings.Cut(segments, ".")
	p.children[first].match(rest, more, found)
	p.children["*"].match(rest, more, found)
}

// matchFrom matches below a "#", after which the name may have been read up to any
// of several segments. It takes all those places at once, in ascending order, and
// so visits no node twice, where backtracking would take exponential time.
func (p *Patterns[T]) matchFrom(segments []string, places []int, found func(T)) {
	if hash := p.children["#"]; hash != nil {
		hash.matchFrom(segments, span(places[0], len(segments)), found)
	}
	if last := len(places) - 1; places[last] == len(segments) {
		p.report(found)
		places = places[:last]
	}
	if len(places) == 0 || p.Empty() {
		return
	}
	p.children[">"].report(found)
	var reached []*Patterns[T]
	next := map[*Patterns[T]][]int{}
	for _, i := range places {
		for _, child := range [...]*Patterns[T]{p.children[segments[i]], p.children["*"]} {
			if child == nil {
				continue
			}
			if next[child] == nil {
				reached = append(reached, child)
			}
			next[child] = append(next[child], i+1)
		}
	}
	for _, child := range reached {
		child.matchFrom(segments, next[child], found)
	}
}

func span(first, last int) (all []int) {
	for i := first; i <= last; i++ {
		all = append(all, i)
	}
	return all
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
