// Package selector parses and evaluates message selectors: the subset of SQL-92
// that JMS defines, applied to the headers of a message.
//
// Headers are text, so each is converted to the type of what it is compared
// with. A header that is absent is NULL, and the logic has three values: a
// comparison with NULL is unknown, and only true selects.
package selector

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"
	"unsafe"

	"xtomp/internal/work"
)

// Limits that keep one evaluation short, whatever the selector and the message.
const (
	// MaxLength is the most bytes that a selector may have.
	MaxLength = 8192
	// MaxDepth is how deep parentheses, NOT and signs may nest.
	MaxDepth = 100
	// MaxFuzzy bounds the parts of a selector's LIKE patterns that have a _ and
	// stand between two %, in bytes together. Only those take more than linear time.
	MaxFuzzy = 128
	// maxRemainders bounds the % operators, which are slow for floats of very different sizes.
	maxRemainders = 100
)

// A Lookup returns the value of a message's header. For the JMS names to work,
// it must also answer for message-id and, where the broker sets it, timestamp.
type Lookup = func(name string) (value []byte, ok bool)

// A Selector is a parsed selector. It never changes, so threads may share it.
type Selector struct {
	root      *node
	text, key string
	size      int
	bareNot   bool
}

// An Error says what is wrong with a selector, and where.
type Error struct {
	// Position counts characters from 1.
	Position int
	Reason   string
}

func (e *Error) Error() string { return fmt.Sprintf("%s, at position %d", e.Reason, e.Position) }

// Parse reads a selector. Its error is an [*Error].
func Parse(text string) (*Selector, error) {
	p := parser{scanner: scanner{text: text}}
	root := p.selector()
	if p.fault != "" {
		return nil, &Error{utf8.RuneCountInString(text[:p.faultAt]) + 1, p.fault}
	}
	// The text is kept once whole, and at most once more in the literals.
	size := int(unsafe.Sizeof(Selector{})) + 2*len(text) + len(p.key) + p.size
	return &Selector{root: root, text: text, key: string(p.key), size: size, bareNot: p.bareNot}, nil
}

// String returns the text that was parsed.
func (s *Selector) String() string { return s.text }

// Key is the same for selectors that differ only in their spacing, the case of
// their keywords or the spelling of their numbers.
func (s *Selector) Key() string { return s.key }

// Size returns about how many bytes of memory the selector takes.
func (s *Selector) Size() int { return s.size }

// HasBareNot reports whether a NOT stands before a comparison with no parentheses,
// as in NOT a = 1. Some parsers read that as (NOT a) = 1.
func (s *Selector) HasBareNot() bool { return s.bareNot }

// Match reports whether the selector is true of a message, and counts its
// effort on the meter, which may be nil. It allocates only if it reads headers very many times.
func (s *Selector) Match(header Lookup, meter *work.Meter) bool {
	m := message{header: header, meter: meter}
	return m.test(s.root) == yes
}

// A Field is a header, read as one type. It is comparable.
type Field struct {
	source source
	as     kind
}

// Equality reports whether the selector only compares one header with a literal
// for equality. It then matches just the messages for which [Field.AppendKey]
// gives this key, so any number of such selectors cost one lookup in a map.
func (s *Selector) Equality() (field Field, key string, ok bool) {
	if s.root.op != opEqual {
		return Field{}, "", false
	}
	name, constant := s.root.args[0], s.root.args[1]
	if name.op == opLiteral {
		name, constant = constant, name
	}
	if name.op != opHeader || constant.op != opLiteral {
		return Field{}, "", false
	}
	return Field{name.source, constant.kind}, string(constant.value.appendKey(nil)), true
}

// AppendKey appends the key that a message has in this field. It reports false
// if the header is absent or not of the field's type, when no equality holds.
func (f Field) AppendKey(dst []byte, header Lookup) ([]byte, bool) {
	v, ok := f.source.read(header).convert(f.as)
	if !ok {
		return dst, false
	}
	return v.appendKey(dst), true
}

func (v value) appendKey(dst []byte) []byte {
	switch {
	case v.kind == text:
		return append(dst, v.text...)
	case v.kind == float && v.float != 0: // zero has two signs, which are equal
		return binary.BigEndian.AppendUint64(dst, math.Float64bits(v.float))
	default:
		return binary.BigEndian.AppendUint64(dst, uint64(v.integer))
	}
}
