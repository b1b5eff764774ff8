// Package names matches destination names: against the names and templates of
// a configuration, and against the wildcard patterns of subscriptions.
//
// A name is a directory, which runs through its last slash, and then segments
// separated by dots. In a pattern the segment "*" stands for any one segment,
// "#" for zero or more, and at the end ">" for one or more.
package names

import (
	"bytes"
	"net/url"
	"strings"
)

// Family returns a name up to the end of its first segment.
func Family(name []byte) []byte {
	start := bytes.LastIndexByte(name, '/') + 1
	if dot := bytes.IndexByte(name[start:], '.'); dot >= 0 {
		return name[:start+dot]
	}
	return name
}

// Wildcard returns the offset of the first segment that is a wildcard, or -1.
func Wildcard(name []byte) int {
	first := -1
	if bytes.IndexByte(name, '*') < 0 && bytes.IndexByte(name, '#') < 0 && bytes.IndexByte(name, '>') < 0 {
		return first // as for every SEND, and these searches take many bytes at a time
	}
	for i := len(name) - 1; i >= 0 && name[i] != '/'; i-- {
		if c := name[i]; (c == '*' || c == '>' || c == '#') &&
			(i == 0 || name[i-1] == '.' || name[i-1] == '/') && (i == len(name)-1 || name[i+1] == '.') {
			first = i
		}
	}
	return first
}

// WellFormed reports whether a pattern has ">" only at its end.
func WellFormed(pattern string) bool {
	_, rest := split(pattern)
	return !strings.Contains("."+rest, ".>.")
}

// Wildcards are the segments that a pattern gives a meaning to.
const Wildcards = "*>#"

// Escape makes plain text of the segments that are among some [Wildcards].
func Escape(name, among string) string {
	if !strings.ContainsAny(name, among) {
		return name
	}
	return mapSegments(name, func(segment string) string {
		if len(segment) == 1 && strings.Contains(among, segment) {
			return url.QueryEscape(segment)
		}
		return segment
	})
}

// Unescape undoes [Escape].
func Unescape(name string) string {
	return mapSegments(name, func(segment string) string {
		if plain, _ := url.PathUnescape(segment); len(plain) == 1 && strings.Contains(Wildcards, plain) {
			return plain
		}
		return segment
	})
}

func mapSegments(name string, change func(string) string) string {
	directory, rest := split(name)
	segments := strings.Split(rest, ".")
	for i := range segments {
		segments[i] = change(segments[i])
	}
	return directory + strings.Join(segments, ".")
}

func split(name string) (directory, segments string) {
	start := strings.LastIndexByte(name, '/') + 1
	return name[:start], name[start:]
}
