package auth

import "strings"

// Clues returns pieces of text, one of which is in every name that the client may
// read. They let a broker find who may read a name without asking of each client.
func (p *Policy) Clues(id *Identity) []string {
	r := p.rulesFor(id)
	if r == nil {
		return []string{""}
	}
	clues := make([]string, len(r.read))
	for i, g := range r.read {
		clues[i] = g.clue(id.forRules())
	}
	return clues
}

// clue returns the piece that the fewest clients are likely to share: one with
// the user's name, or else the longest.
func (g glob) clue(user string) (longest string) {
	for _, p := range g {
		text := strings.Join(p, user)
		if len(p) > 1 {
			return text
		}
		if len(text) > len(longest) {
			longest = text
		}
	}
	return longest
}
