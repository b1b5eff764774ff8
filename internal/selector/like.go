package selector

import (
	"bytes"
	"unicode/utf8"
)

// A pattern is the parts of a LIKE pattern before, between and after its % signs.
// Each part takes the first place where it fits, since a later place could only
// leave less room for the rest. So matching never goes back to an earlier part.
type pattern [][]byte

// anyCharacter stands for _ in a part. No string has a NUL of its own.
const anyCharacter = 0

func compile(source, escape []byte) pattern {
	p := pattern{nil}
	for len(source) > 0 {
		part := &p[len(p)-1]
		_, n := utf8.DecodeRune(source)
		switch {
		case bytes.Equal(source[:n], escape) && n < len(source):
			source = source[n:]
			_, n = utf8.DecodeRune(source)
			*part = append(*part, source[:n]...)
		case source[0] == '%':
			p = append(p, nil)
		case source[0] == '_':
			*part = append(*part, anyCharacter)
		default:
			*part = append(*part, source[:n]...)
		}
		source = source[n:]
	}
	return p
}

// fuzzy returns the length of the parts that must be tried at every place in a text.
func (p pattern) fuzzy() (length int) {
	for i := 1; i < len(p)-1; i++ {
		if bytes.IndexByte(p[i], anyCharacter) >= 0 {
			length += len(p[i])
		}
	}
	return length
}

func (p pattern) match(text []byte) bool {
	text, ok := cutPrefix(text, p[0])
	if !ok || len(p) == 1 {
		return ok && len(text) == 0
	}
	for _, part := range p[1 : len(p)-1] {
		if text, ok = cutThrough(text, part); !ok {
			return false
		}
	}
	last := p[len(p)-1]
	start := len(text)
	for range utf8.RuneCount(last) {
		_, n := utf8.DecodeLastRune(text[:start])
		start -= n
	}
	text, ok = cutPrefix(text[start:], last)
	return ok && len(text) == 0
}

// cutPrefix returns what follows a part with which the text starts.
func cutPrefix(text, part []byte) ([]byte, bool) {
	for _, c := range part {
		switch {
		case len(text) == 0:
			return nil, false
		case c == anyCharacter:
			_, n := utf8.DecodeRune(text)
			text = text[n:]
		case c == text[0]:
			text = text[1:]
		default:
			return nil, false
		}
	}
	return text, true
}

// cutThrough returns what follows the first place where a part fits.
func cutThrough(text, part []byte) ([]byte, bool) {
	if bytes.IndexByte(part, anyCharacter) < 0 {
		_, rest, found := bytes.Cut(text, part)
		return rest, found
	}
	for len(text) > 0 {
		if rest, ok := cutPrefix(text, part); ok {
			return rest, true
		}
		_, n := utf8.DecodeRune(text)
		text = text[n:]
	}
	return nil, false
}
