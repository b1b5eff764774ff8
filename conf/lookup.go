package conf

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// catalogue has every directive and block. Its values are for looking at, not for setting.
var catalogue = slices.Concat(
	scratch(inServer), scratch(inDestination), scratch(inAccount), scratch(inCluster), scratch(inJWT), scratch(inFault),
	ignoredDirectives, blockDirectives(), []directive{includeDirective},
)

func blockDirectives() []directive {
	var blocks []directive
	for _, name := range slices.Sorted(maps.Keys(parents)) {
		d := directive{block: parents[name], name: name}
		if name == inAccount || name == inDestination || name == inFault {
			d.traits = repeats
		}
		blocks = append(blocks, d)
	}
	return blocks
}

func (d directive) isBlock() bool {
	parent, ok := parents[d.name]
	return ok && parent == d.block
}

// find returns the directive of this name that may stand in block. Those of
// server may stand in xtomp too. If loose, the blocks that only wrap others may
// have been left out.
func find(block, name string, loose bool) (directive, bool) {
	for _, d := range catalogue {
		if d.name != name {
			continue
		}
		home := d.block
		for loose && home != block && wraps(home) {
			home = parents[home]
		}
		if home == block || home == inServer && block == inXtomp {
			return d, true
		}
	}
	return directive{}, false
}

// wraps reports whether a block only groups directives of the Config itself.
func wraps(block string) bool {
	return block == inEvents || block == inXtomp || block == inServer
}

// homes says where a directive may stand, or is empty if there is no such directive.
func homes(name string) string {
	var places []string
	for _, d := range catalogue {
		if d.name == name {
			places = append(places, within(d.block))
		}
	}
	return strings.Join(places, " or ")
}

func isDirective(word string) bool { return homes(strings.ToLower(word)) != "" }

// within names a block by the path to it.
func within(block string) string {
	if block == top {
		return "at the top level"
	}
	path := block
	for outer := parents[block]; outer != top; outer = parents[outer] {
		path = outer + " > " + path
	}
	return "in " + path
}

var identifier = regexp.MustCompile(`^[\w-]{0,40}`)

// unknown explains why name cannot stand in block.
func unknown(block, name string, loose bool) string {
	if where := homes(name); where != "" {
		return fmt.Sprintf("%s belongs %s, not %s", name, where, within(block))
	}
	// What follows the word is left out: in "passcode=abc" it is a secret.
	word := identifier.FindString(name)
	switch {
	case word == "":
		return `expected a directive's name; a comment begins with "#"`
	case isDirective(word):
		return fmt.Sprintf("%s has %.1q stuck to it", word, name[len(word):])
	}

	// Among equally near names, those that may stand here come first.
	var here, elsewhere []string
	for _, d := range catalogue {
		if _, ok := find(block, d.name, loose); ok {
			here = append(here, d.name)
		} else {
			elsewhere = append(elsewhere, d.name)
		}
	}
	guess := cmp.Or(nearest(word, append(here, elsewhere...)), related(word, here))
	switch {
	case guess == "":
		return fmt.Sprintf("unknown directive %q", word)
	case slices.Contains(here, guess):
		return fmt.Sprintf("unknown directive %q; did you mean %q?", word, guess)
	default:
		return fmt.Sprintf("unknown directive %q; did you mean %q, which belongs %s?", word, guess, homes(guess))
	}
}

// nearest returns the first of the names that word is most likely a slip for, if any.
func nearest(word string, names []string) string {
	best, least := "", 3+len(word)/8
	for _, name := range names {
		if distance := levenshtein.ComputeDistance(word, name); distance < least && distance <= len(name)/2 {
			best, least = name, distance
		}
	}
	return best
}

// related returns the first of the names that word is a part of, if any.
func related(word string, names []string) string {
	for _, name := range names {
		if len(word) > 3 && strings.Contains(name, word) {
			return name
		}
	}
	return ""
}
