package auth

import (
	"cmp"
	"slices"
	"sort"
	"strings"
)

// MayRead reports whether the client may subscribe to the destination.
func (p *Policy) MayRead(id *Identity, name string) bool {
	r := p.rulesFor(id)
	return r == nil || matchAny(r.read, name, id.forRules())
}

// MayWrite reports whether the client may send to the destination.
func (p *Policy) MayWrite(id *Identity, name string) bool {
	r := p.rulesFor(id)
	return r == nil || matchAny(r.write, name, id.forRules())
}

// rules list all that a client may do. A nil *rules allows everything.
type rules struct{ read, write []glob }

var nothingAllowed = &rules{}

func newRules(read, write []string) *rules {
	if len(read)+len(write) == 0 {
		return nil
	}
	return &rules{compile(read), compile(write)}
}

func (p *Policy) rulesFor(id *Identity) *rules {
	if id != nil && id.grant != nil {
		return cmp.Or(id.grant.Load().rules, p.rules)
	}
	if id == nil || id.method != byAccount {
		return p.rules
	}
	if a := p.accounts[id.User]; a != nil {
		return a.rules
	}
	return nothingAllowed
}

// size returns about how many bytes of memory the rules take.
func (r *rules) size() (bytes int) {
	const sliceSize, stringSize = 24, 16
	for _, g := range slices.Concat(r.read, r.write) {
		bytes += sliceSize + cap(g)*sliceSize
		for _, p := range g {
			bytes += len(p)*stringSize + p.size("$user")
		}
	}
	return bytes
}

// A glob is the pieces between a pattern's stars.
type glob []piece

// A piece is fixed text, cut wherever the user's name belongs. The name is
// compared as it is and never spliced in, so it cannot act as a pattern.
type piece []string

// compile returns the globs in the order of their starts.
func compile(patterns []string) []glob {
	globs := make([]glob, len(patterns))
	for i, pattern := range patterns {
		for text := range strings.SplitSeq(pattern, "*") {
			globs[i] = append(globs[i], strings.Split(text, "$user"))
		}
	}
	slices.SortStableFunc(globs, func(a, b glob) int { return strings.Compare(a.start(), b.start()) })
	return globs
}

// start returns the fixed text that begins every name which the glob matches.
func (g glob) start() string { return g[0][0] }

// matchAny tries only the globs whose start begins the name, since a token may
// list hundreds of rooms. It goes from the longest such start to the shortest.
func matchAny(globs []glob, name, user string) bool {
	for prefix := name; ; {
		// Those that sort after the prefix cannot begin it.
		globs = globs[:sort.Search(len(globs), func(i int) bool { return globs[i].start() > prefix })]
		for ; len(globs) > 0 && strings.HasPrefix(prefix, globs[len(globs)-1].start()); globs = globs[:len(globs)-1] {
			if globs[len(globs)-1].match(name, user) {
				return true
			}
		}
		if len(globs) == 0 {
			return false
		}
		prefix = commonPrefix(prefix, globs[len(globs)-1].start())
	}
}

func commonPrefix(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}

// match never goes back: the earliest place for a piece leaves the most room
// for the rest.
func (g glob) match(name, user string) bool {
	name, ok := g[0].cutPrefix(name, user)
	if !ok || len(g) == 1 {
		return ok && name == ""
	}
	last := g[len(g)-1]
	for _, p := range g[1 : len(g)-1] {
		if name, ok = p.cutThrough(name, user); !ok {
			return false
		}
	}
	_, ok = last.cutPrefix(name[max(0, len(name)-last.size(user)):], user)
	return ok
}

func (p piece) size(user string) int {
	size := (len(p) - 1) * len(user)
	for _, text := range p {
		size += len(text)
	}
	return size
}

// cutPrefix returns what follows the piece, if name starts with it.
func (p piece) cutPrefix(name, user string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(name, p[0])
	for _, text := range p[1:] {
		if !ok || user == "" || !strings.HasPrefix(rest, user) {
			return "", false
		}
		rest, ok = strings.CutPrefix(rest[len(user):], text)
	}
	return rest, ok
}

// cutThrough returns what follows the first occurrence of the piece.
func (p piece) cutThrough(name, user string) (rest string, ok bool) {
	for {
		i := strings.Index(name, p[0])
		if i < 0 {
			return "", false
		}
		if rest, ok = p.cutPrefix(name[i:], user); ok || i == len(name) {
			return rest, ok
		}
		name = name[i+1:]
	}
}
