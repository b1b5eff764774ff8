package frame

import "bytes"

// A Version is a version of STOMP. Here it decides how headers are escaped.
type Version uint8

// The versions. The zero value is the current one.
const (
	V12 Version = iota // escapes CR, LF, colon and backslash
	V11                // escapes LF, colon and backslash
	V10                // has no escapes
)

// String returns the version as the version header spells it.
func (v Version) String() string { return [...]string{"1.2", "1.1", "1.0"}[v] }

// escapes maps a byte to the letter that stands for it after a backslash.
var escapes = [256]byte{'\r': 'r', '\n': 'n', ':': 'c', '\\': '\\'}

// Append appends the header's line to dst. What an old version cannot express
// without breaking its framing is written with the escape of 1.2. No version
// can express a NUL, so the header must have none.
func (h Header) Append(dst []byte, v Version) []byte {
	if plain(h.Name) && plain(h.Value) {
		return append(append(append(append(dst, h.Name...), ':'), h.Value...), '\n')
	}
	dst = append(appendEscaped(dst, h.Name, v, true), ':')
	return append(appendEscaped(dst, h.Value, v, false), '\n')
}

// plain reports whether text is sure to need no escape in any version, as is nearly always so.
func plain(text []byte) bool {
	var found marks
	for i := 0; i < len(text); i += wordSize {
		found |= marksOf(wordAt(text, max(0, min(i, len(text)-wordSize)))) // the last word may overlap
	}
	return found == 0
}

func appendEscaped(dst, text []byte, v Version, isName bool) []byte {
	done := 0
	for i, c := range text {
		if escapes[c] != 0 && v.mustEscape(c, isName) {
			dst = append(append(dst, text[done:i]...), '\\', escapes[c])
			done = i + 1
		}
	}
	return append(dst, text[done:]...)
}

func (v Version) mustEscape(c byte, isName bool) bool {
	switch v {
	case V10:
		return c == '\n' || c == ':' && isName
	case V11:
		return c != '\r'
	default:
		return true
	}
}

// appendUnescaped reports false for an escape that the version does not define.
func appendUnescaped(dst, text []byte, v Version) ([]byte, bool) {
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' {
			if i++; i == len(text) {
				return dst, false
			}
			switch text[i] {
			case 'r':
				if v == V11 {
					return dst, false
				}
				c = '\r'
			case 'n':
				c = '\n'
			case 'c':
				c = ':'
			case '\\':
			default:
				return dst, false
			}
		}
		dst = append(dst, c)
	}
	return dst, true
}

// ParseHeader reads back one line that [Header.Append] wrote for [V12], without
// its LF. The result points into the line unless the line has escapes.
func ParseHeader(line []byte) Header {
	name, value, _ := bytes.Cut(line, []byte(":"))
	if bytes.IndexByte(line, '\\') >= 0 {
		name, _ = appendUnescaped(nil, name, V12)
		value, _ = appendUnescaped(nil, value, V12)
	}
	return Header{name, value}
}
