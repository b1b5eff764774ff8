package selector

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"xtomp/internal/work"
)

// headers looks names up in a list such as "a:1|b:2".
func headers(list string) Lookup {
	all := map[string][]byte{}
	for line := range strings.SplitSeq(list, "|") {
		name, v, _ := strings.Cut(line, ":")
		all[name] = []byte(v)
	}
	return func(name string) ([]byte, bool) {
		v, ok := all[name]
		return v, ok
	}
}

func mustParse(t interface{ Fatalf(string, ...any) }, text string) *Selector {
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return s
}

var examples = []struct {
	selector, headers string
	want              truth
}{
	{"c = 'red'", "c:red", yes},
	{"c = 'red'", "c:RED", no},
	{"c = 'red'", "C:red", unknown},
	{"c = ''", "c:", yes},
	{"c = 'it''s'", "c:it's", yes},
	{"c <> 'red'", "", unknown},
	{"größe = 'ü'", "größe:ü", yes},
	{"a = b", "a:1|b:01", no},
	{"a < b", "a:9|b:10.5", yes},
	{"a < b", "a:x|b:y", no},

	{"n = 10", "n:+010", yes},
	{"n = '10'", "n:010", no},
	{"n = 010 AND n = 0x8 AND n = 8L", "n:8", yes},
	{"10 = n", "n:10", yes},
	{"n > 5", "n:10", yes},
	{"n > 5", "n:7.5", no},
	{"n > 5.0", "n:7.5", yes},
	{"n = 1e1", "n:10", yes},
	{"n = -0.0", "n:0", yes},
	{"n = 0.0", "n:-0", yes},
	{"n > .5", "n:Inf", no},
	{"n > 5", "n:abc", no},
	{"n > 5", "n:", no},
	{"n <> 5", "n:abc", yes},
	{"n = 9007199254740993", "n:9007199254740992", no},
	{"n >= -3 AND n <= - - 3", "n:-3", yes},
	{"on = TRUE", "on:True", yes},
	{"on = false", "on:other", yes},
	{"on AND NOT off", "on:true|off:false", yes},

	{"1 + n * 2 = 7", "n:3", yes},
	{"(1 + n) * 2 = 8", "n:3", yes},
	{"n - 1 - 1 = 1 AND -n = -3", "n:3", yes},
	{"n / 2 = 1 AND n / 2.0 = 1.5 AND n % 2 = 1", "n:3", yes},
	{"n * 2 = 3 AND n % 1 = 0.5", "n:1.5", yes},
	{"1 / n = 0", "n:0", unknown},
	{"n + 1 > 0", "n:abc", unknown},

	{"n BETWEEN 5 AND 10", "n:5", yes},
	{"n BETWEEN 5 AND 10 AND c = 'x'", "n:10|c:x", yes},
	{"n NOT BETWEEN 5 AND 10", "n:11", yes},
	{"n NOT BETWEEN 5 AND 10", "n:abc", no},
	{"n NOT BETWEEN 5 AND 10", "", unknown},
	{"c IN ('z', 'a', 'm')", "c:a", yes},
	{"c NOT IN ('z', 'a')", "c:b", yes},
	{"c NOT IN ('z')", "", unknown},
	{"c IS NULL", "", yes},
	{"c is not null", "c:", yes},
	{"c LIKE '12%3'", "c:12993", yes},
	{"c LIKE 'l_se'", "c:löse", yes},
	{"c LIKE 'l_se'", "c:loose", no},
	{"c LIKE 'ab%ba'", "c:aba", no},
	{`c LIKE '\_%' ESCAPE '\'`, "c:_foo", yes},
	{`c LIKE '\_%' ESCAPE '\'`, "c:bar", no},
	{"c NOT LIKE '%'", "", unknown},

	{"x = 1 OR TRUE", "", yes},
	{"x = 1 OR FALSE", "", unknown},
	{"x = 1 AND FALSE", "", no},
	{"x = 1 AND TRUE", "", unknown},
	{"TRUE OR FALSE AND FALSE", "", yes},
	{"NOT n = 1 AND n = 2", "n:2", yes},
	{"(n = 1) = TRUE", "n:1", yes},

	{"JMSPriority = 4 AND JMSExpiration = 0 AND JMSType IS NULL", "", yes},
	{"JMSPriority = 9", "priority:9", yes},
	{"JMSDeliveryMode = 'PERSISTENT'", "persistent:true", yes},
	{"JMSDeliveryMode = 'NON_PERSISTENT'", "persistent:false", yes},
	{"JMSDeliveryMode = 'NON_PERSISTENT'", "", yes},
	{"JMSType = 't' AND JMSCorrelationID = 'c'", "type:t|correlation-id:c", yes},
	{"JMSMessageID = '7' AND JMSTimestamp > 5", "message-id:7|timestamp:1700000000000", yes},
}

func TestThreeValuedLogic(t *testing.T) {
	for _, e := range examples {
		message := headers(e.headers)
		s, negated := mustParse(t, e.selector), mustParse(t, "NOT ("+e.selector+")")
		if is, isNot := s.Match(message, nil), negated.Match(message, nil); is != (e.want == yes) || isNot != (e.want == no) {
			t.Errorf("%s of %q matches %v and its NOT %v, want truth %d", e.selector, e.headers, is, isNot, e.want)
		}
		checkEquality(t, s, message)
	}
}

func checkEquality(t *testing.T, s *Selector, message Lookup) {
	if field, want, ok := s.Equality(); ok {
		key, ok := field.AppendKey(nil, message)
		if indexed := ok && string(key) == want; indexed != s.Match(message, nil) {
			t.Errorf("%s: its key says %v, and Match does not", s, indexed)
		}
	}
}

func TestMatchDoesNotAllocate(t *testing.T) {
	for _, e := range examples {
		s, message := mustParse(t, e.selector), headers(e.headers)
		allocations := testing.AllocsPerRun(10, func() {
			s.Match(func(name string) ([]byte, bool) { return message(name) }, nil)
		})
		if allocations > 0 {
			t.Errorf("%s of %q allocates", e.selector, e.headers)
		}
	}
}

func TestErrorsGiveCauseAndPosition(t *testing.T) {
	for text, want := range map[string]string{
		" ":                       "the selector is empty, at position 1",
		"é =":                     "expected a header's name or a literal but found the end, at position 4",
		"c != 'red'":              "!= is written <>, at position 3",
		`c = "red"`:               "a string takes single quotes, at position 5",
		"c = 'red":                "the string has no closing quote, at position 5",
		"c > 'red'":               "expected a number but found a string, at position 5",
		"n IN (1, 2)":             `expected a string but found "1", at position 7`,
		"c = NULL":                "NULL can only follow IS or IS NOT, at position 5",
		"content-type = 'a'":      "expected a number but found a string, at position 16",
		"n + 1":                   "expected a condition but found a number, at position 1",
		"a = 1 b":                 `expected an operator but found "b", at position 7`,
		"(a = 1":                  "expected ) but found the end, at position 7",
		"a NOT 1":                 `expected BETWEEN, IN or LIKE but found "1", at position 7`,
		"a = 1x":                  `"1x" is not a number of 64 bits, at position 5`,
		"a LIKE 'x' ESCAPE 'ab'":  "ESCAPE takes one character, at position 19",
		"a = 1; b":                "';' has no meaning here, at position 6",
		strings.Repeat("(", 101):  "the selector is nested more than 100 deep, at position 101",
		strings.Repeat("-", 101):  "the selector is nested more than 100 deep, at position 101",
		strings.Repeat("a", 9000): "the selector is longer than 8192 bytes, at position 8193",

		"a LIKE '%" + strings.Repeat("_", 129) + "%'": "the parts of LIKE patterns that have a _ between two % are longer than 128 bytes, at position 8",
	} {
		if _, err := Parse(text); err == nil || err.Error() != want {
			t.Errorf("%.40s: got %v, want %s", text, err, want)
		}
	}
}

func TestKeyIgnoresOnlySpelling(t *testing.T) {
	key := func(text string) string { return mustParse(t, text).Key() }
	if a, b := key("n=0x10 and c like'x%'"), key(" n = 16\tAND c LIKE 'x%' "); a != b {
		t.Errorf("%q and %q differ", a, b)
	}
	seen := map[string]bool{}
	for _, text := range []string{"n = 1", "N = 1", "n = 1.0", "n = '1'", "n = ' 1'"} {
		seen[key(text)] = true
	}
	if len(seen) != 5 {
		t.Errorf("selectors that differ share keys: %v", seen)
	}
}

func TestEqualitiesShareAField(t *testing.T) {
	field := func(text string) Field {
		f, _, _ := mustParse(t, text).Equality()
		return f
	}
	if f := field("n = 1"); f == (Field{}) || f != field("(-2 = n)") || f == field("n = '1'") || f == field("m = 1") {
		t.Error("a field is not known by its header and its type")
	}
	for _, text := range []string{"n <> 1", "n = m", "1 = 1", "n + 0 = 1", "n = 1 AND m = 1"} {
		if field(text) != (Field{}) {
			t.Errorf("%s is taken for an equality", text)
		}
	}
}

// Each level of BETWEEN uses its operand twice, so it must not be able to nest.
func TestEffortGrowsWithLengthOnly(t *testing.T) {
	if _, err := Parse("(n BETWEEN 1 AND 2) BETWEEN 1 AND 2"); err == nil {
		t.Error("BETWEEN nests")
	}
	var meter work.Meter
	s := mustParse(t, "c LIKE '"+strings.Repeat("%a", 2000)+"%b'")
	if s.Match(headers("c:"+strings.Repeat("a", 16000)), &meter) || meter.Spent() == 0 || meter.Spent() > work.Slice {
		t.Errorf("it matched, or its effort of %d is out of range", meter.Spent())
	}
}

func TestLikeAgreesWithRegexp(t *testing.T) {
	translate := strings.NewReplacer("!%", "%", "!_", "_", "%", ".*", "_", ".")
	rapid.Check(t, func(t *rapid.T) {
		like := rapid.StringMatching(`([aé%_]|![%_]){0,7}`).Draw(t, "pattern")
		s, want := mustParse(t, "c LIKE '"+like+"' ESCAPE '!'"), regexp.MustCompile("^"+translate.Replace(like)+"$")
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[aaé%_]{0,7}`), 20, 20).Draw(t, "texts") {
			if got := s.Match(headers("c:"+text), nil); got != want.MatchString(text) {
				t.Fatalf("%q LIKE %q is %v", text, like, got)
			}
		}
	})
}

func FuzzSelector(f *testing.F) {
	for _, e := range examples {
		f.Add(e.selector, e.headers)
	}
	f.Fuzz(func(t *testing.T, text, list string) {
		s, err := Parse(text)
		if fault, ok := errors.AsType[*Error](err); ok {
			if fault.Position < 1 || fault.Position > utf8.RuneCountInString(text)+1 {
				t.Fatalf("%v is outside the text", err)
			}
			return
		}
		message := headers(list)
		checkEquality(t, s, message)
		if len(s.Key()) > MaxLength {
			return
		}
		if again := mustParse(t, s.Key()); again.Key() != s.Key() || again.Match(message, nil) != s.Match(message, nil) {
			t.Fatalf("the key %q means something else", s.Key())
		}
	})
}

func BenchmarkMatch(b *testing.B) {
	s := mustParse(b, "region IN ('eu', 'us') AND price BETWEEN 10 AND 100 AND sku LIKE 'A%-_'")
	message := headers("region:eu|price:42|sku:A1234-7")
	for b.Loop() {
		if !s.Match(message, nil) {
			b.Fatal("no match")
		}
	}
}
