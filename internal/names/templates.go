package names

import (
	"slices"
	"strings"
)

// Templates finds what a configuration says about a name. The zero value is
// empty. Once filled it is safe for concurrent use.
type Templates[T any] struct {
	exact    map[string]*T
	prefixes map[string]*T
	lengths  []int // of the prefixes, ascending and distinct
}

// Add enters an exact name, or a template if the name ends in "*".
func (t *Templates[T]) Add(name string, value *T) {
	if t.exact == nil {
		t.exact, t.prefixes = map[string]*T{}, map[string]*T{}
	}
	prefix, isTemplate := strings.CutSuffix(name, "*")
	if !isTemplate {
		t.exact[name] = value
		return
	}
	t.prefixes[prefix] = value
	if i, found := slices.BinarySearch(t.lengths, len(prefix)); !found {
		t.lengths = slices.Insert(t.lengths, i, len(prefix))
	}
}

// Find returns the value of the exact name, or else of the longest template
// that matches, or else nil.
func (t *Templates[T]) Find(name []byte) *T {
	if value := t.exact[string(name)]; value != nil {
		return value
	}
	return t.FindTemplate(name)
}

// FindTemplate is Find without the exact names.
func (t *Templates[T]) FindTemplate(name []byte) *T {
	for _, n := range slices.Backward(t.lengths) {
		if n <= len(name) {
			if value := t.prefixes[string(name[:n])]; value != nil {
				return value
			}
		}
	}
	return nil
}
