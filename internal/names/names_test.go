package names

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestThePartsOfAName(t *testing.T) {
	for _, c := range []struct {
		name, family string
		wildcard     int
		wellFormed   bool
	}{
		{"", "", -1, true},
		{"memtop", "memtop", -1, true},
		{"/topic/order.new", "/topic/order", -1, true},
		{"/v1.2/a.b", "/v1.2/a", -1, true},
		{"/topic/a*.b#", "/topic/a*", -1, true},
		{"/*/a", "/*/a", -1, true},
		{"#", "#", 0, true},
		{"/topic/*.a.>", "/topic/*", 7, true},
		{"/topic/a.#", "/topic/a", 9, true},
		{"/topic/>.a", "/topic/>", 7, false},
		{"/topic/a.#.b", "/topic/a", 9, true},
	} {
		family, wildcard, wellFormed := Family([]byte(c.name)), Wildcard([]byte(c.name)), WellFormed(c.name)
		if string(family) != c.family || wildcard != c.wildcard || wellFormed != c.wellFormed {
			t.Errorf("got family %q, wildcard %d and well formed %v; want %+v", family, wildcard, wellFormed, c)
		}
	}
}

func TestAnExactNameWinsAndThenTheLongestTemplate(t *testing.T) {
	var templates Templates[string]
	if templates.Find([]byte("a")) != nil {
		t.Error("found something in nothing")
	}
	for _, name := range []string{"/q/a*", "/q/*", "/q/ab", "/r/*"} {
		templates.Add(name, &name)
	}
	for name, want := range map[string]string{"/q/ab": "/q/ab", "/q/abc": "/q/a*", "/q/a": "/q/a*", "/q/b": "/q/*", "/r/": "/r/*", "/q": ""} {
		if got := templates.Find([]byte(name)); (got == nil) != (want == "") || got != nil && *got != want {
			t.Errorf("%s found %v, want %q", name, got, want)
		}
	}
}

// naive returns a pattern as a regular expression over a name that has a dot
// put before its first segment.
func naive(pattern string) *regexp.Regexp {
	wildcards := strings.NewReplacer(".*", `\.[^./]*`, ".>", `(\.[^./]*)+`, ".#", `(\.[^./]*)*`, ".", `\.`)
	return regexp.MustCompile("^" + wildcards.Replace(dotted(pattern)) + "$")
}

func dotted(name string) string {
	start := strings.LastIndexByte(name, '/') + 1
	return name[:start] + "." + name[start:]
}

func TestPatternsAgreeWithANaiveMatcher(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	invent := func(inner, last []string) string {
		name := pick("", "/t/", "/t/u/")
		for range random.IntN(3) {
			name += pick(inner...) + "."
		}
		return name + pick(last...)
	}
	literal := []string{"a", "b", ""}

	var patterns Patterns[string]
	present := map[string]*regexp.Regexp{}
	for range 2000 {
		pattern := invent([]string{"a", "b", "", "*", "#"}, []string{"a", "b", "*", ">", "#"})
		if (patterns.Get(pattern) != "") != (present[pattern] != nil) {
			t.Fatalf("Get(%q) = %q", pattern, patterns.Get(pattern))
		}
		if present[pattern] != nil {
			patterns.Set(pattern, "")
			delete(present, pattern)
		} else {
			patterns.Set(pattern, pattern)
			present[pattern] = naive(pattern)
		}

		name := invent(literal, literal)
		var got, want []string
		patterns.Match(name, func(pattern string) { got = append(got, pattern) })
		for pattern, expression := range present {
			if expression.MatchString(dotted(name)) {
				want = append(want, pattern)
			}
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Fatalf("%q matches %q, want %q", name, got, want)
		}
	}

	for pattern := range present {
		patterns.Set(pattern, "")
	}
	if !patterns.Empty() {
		t.Error("nodes are left after every pattern has gone")
	}
}

func TestManyHashesDoNotBacktrack(t *testing.T) {
	var patterns Patterns[int]
	patterns.Set(strings.Repeat("#.a.", 60)+"b", 1)
	for last, want := range map[string]int{"b": 1, "c": 0} {
		found := 0
		if patterns.Match(strings.Repeat("a.", 120)+last, func(n int) { found += n }); found != want {
			t.Errorf("a name that ends in %s matched %d times", last, found)
		}
	}
}
