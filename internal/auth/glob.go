package auth

// A Glob is one pattern, as read and write take them. The zero Glob matches everything.
type Glob struct{ pieces glob }

// NewGlob compiles a pattern. An empty one matches everything.
func NewGlob(pattern string) Glob {
	if pattern == "" {
		return Glob{}
	}
	return Glob{compile([]string{pattern})[0]}
}

// Match reports whether a name matches, with $user standing for user.
func (g Glob) Match(name, user string) bool { return g.pieces == nil || g.pieces.match(name, user) }
