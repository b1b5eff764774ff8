package faults

import (
	"slices"

	"xtomp/internal/auth"
)

// A name is the destination of an event. A dialect has several ways to write
// one, and a glob must find the event whichever the client chose.
type name struct {
	written  string
	resolved []string // what a dialect makes of it, if there is one
}

func (n *name) matches(g auth.Glob, user string) bool {
	return g.Match(n.written, user) || slices.ContainsFunc(n.resolved, func(s string) bool { return g.Match(s, user) })
}

func (n *name) size() int {
	size := len(n.written)
	for _, s := range n.resolved {
		size += len(s) + 16
	}
	return size
}
