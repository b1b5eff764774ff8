// Package selection finds, among many values that each have a selector, those
// that want a message. Equal selectors are evaluated once, and those that only
// compare one header with a literal are found by lookup.
package selection

import (
	"xtomp/dest/internal/list"
	"xtomp/internal/selector"
	"xtomp/internal/shrink"
	"xtomp/internal/work"
)

// An Index holds values with their selectors. The zero value is empty.
type Index[T any] struct {
	classes map[string]*class[T] // by Key
	peak    shrink.Peak
	general list.List[*class[T]] // those that must be evaluated
	fields  list.List[*field[T]]
	byField map[selector.Field]*field[T]
	key     []byte
}

// A class is the values that have equal selectors.
type class[T any] struct {
	selector *selector.Selector
	members  list.List[T]
	node     list.Node[*class[T]] // in general, or in a list of its field
}

// A field is a header that selectors test for equality.
type field[T any] struct {
	selector.Field
	byValue map[string]*list.List[*class[T]] // a = 1 and 1 = a are two classes
	peak    shrink.Peak
	node    list.Node[*field[T]]
}

// Key is the same for equal selectors. It is empty for nil, which wants everything.
func Key(s *selector.Selector) string {
	if s == nil {
		return ""
	}
	return s.Key()
}

// Cost returns about how many bytes a value with this selector takes in an index.
func Cost(s *selector.Selector) int {
	if s == nil {
		return 128
	}
	return 384 + s.Size()
}

func equality(s *selector.Selector) (f selector.Field, value string, ok bool) {
	if s == nil {
		return f, "", false
	}
	return s.Equality()
}

// Empty reports whether the index has no values.
func (x *Index[T]) Empty() bool { return len(x.classes) == 0 }

// Add enters the value of a node that is in no list.
func (x *Index[T]) Add(s *selector.Selector, n *list.Node[T]) {
	if x.classes == nil {
		x.classes, x.byField = map[string]*class[T]{}, map[selector.Field]*field[T]{}
	}
	c := x.classes[Key(s)]
	if c == nil {
		c = &class[T]{selector: s}
		c.node.Value, x.classes[Key(s)] = c, c
		x.listFor(s).PushBack(&c.node)
	}
	c.members.PushBack(n)
}

func (x *Index[T]) listFor(s *selector.Selector) *list.List[*class[T]] {
	header, value, ok := equality(s)
	if !ok {
		return &x.general
	}
	f := x.byField[header]
	if f == nil {
		f = &field[T]{Field: header, byValue: map[string]*list.List[*class[T]]{}}
		f.node.Value, x.byField[header] = f, f
		x.fields.PushBack(&f.node)
	}
	if f.byValue[value] == nil {
		f.byValue[value] = new(list.List[*class[T]])
	}
	return f.byValue[value]
}

// Remove undoes [Index.Add].
func (x *Index[T]) Remove(s *selector.Selector, n *list.Node[T]) {
	c := x.classes[Key(s)]
	if n.Unlink(); !c.members.Empty() {
		return
	}
	c.node.Unlink()
	x.classes = shrink.Delete(x.classes, Key(s), &x.peak)
	header, value, ok := equality(c.selector)
	if !ok {
		return
	}
	f := x.byField[header]
	if f.byValue[value].Empty() {
		f.byValue = shrink.Delete(f.byValue, value, &f.peak)
	}
	if len(f.byValue) == 0 {
		f.node.Unlink()
		delete(x.byField, header)
	}
}

// Match calls found, which must not change the index, with each value that wants a message.
// Once the meter is overdrawn it evaluates no more selectors and takes them to match, so
// the caller must then test those it was given, in steps of its own.
func (x *Index[T]) Match(header selector.Lookup, meter *work.Meter, found func(T)) {
	for c := range x.general.All {
		if c.selector == nil || meter.Overdrawn() || c.selector.Match(header, meter) {
			c.report(meter, found)
		}
	}
	for f := range x.fields.All {
		var ok bool
		x.key, ok = f.AppendKey(x.key[:0], header)
		meter.Spend(5)
		if classes := f.byValue[string(x.key)]; ok && classes != nil {
			for c := range classes.All {
				c.report(meter, found)
			}
		}
	}
}

func (c *class[T]) report(meter *work.Meter, found func(T)) {
	for value := range c.members.All {
		meter.Spend(2)
		found(value)
	}
}
