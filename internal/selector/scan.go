package selector

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A token is a keyword or an operator, a header's name, or a literal.
type token struct {
	start, end int
	symbol     string // a keyword in upper case, an operator, or one of the three below
	value      value  // of a literal
}

const (
	aName    = "a header's name"
	aLiteral = "a literal"
	theEnd   = "the end"
)

// A scanner yields tokens. After the first fault it yields only the end, so
// the parser unwinds without checking at every step.
type scanner struct {
	text    string
	token   token  // the next one to be parsed
	key     []byte // the tokens so far, each in its one spelling
	fault   string
	faultAt int
}

func (s *scanner) failf(at int, format string, args ...any) {
	if s.fault == "" {
		s.fault, s.faultAt = fmt.Sprintf(format, args...), at
	}
	s.token = token{start: at, end: at, symbol: theEnd}
}

// advance moves to the next token.
func (s *scanner) advance() {
	if s.fault != "" {
		return
	}
	rest := strings.TrimLeft(s.text[s.token.end:], " \t\r\n\f")
	start := len(s.text) - len(rest)
	s.token = token{start: start, end: start, symbol: theEnd}
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		return
	case first == '\'':
		s.scanString(rest)
	case isDigit(rest[0]) || first == '.' && len(rest) > 1 && isDigit(rest[1]):
		s.scanNumber(rest)
	case inName(first):
		s.scanWord(rest)
	default:
		s.scanOperator(rest)
	}
}

func (s *scanner) found(length int, symbol string, v value, spelling string) {
	s.token.end, s.token.symbol, s.token.value = s.token.start+length, symbol, v
	if len(s.key) > 0 {
		s.key = append(s.key, ' ')
	}
	s.key = append(s.key, spelling...)
}

func (s *scanner) scanString(rest string) {
	for i := 1; i < len(rest); i++ {
		switch {
		case rest[i] == 0:
			s.failf(s.token.start+i, "a string cannot hold a NUL")
			return
		case strings.HasPrefix(rest[i:], "''"):
			i++
		case rest[i] == '\'':
			content := strings.ReplaceAll(rest[1:i], "''", "'")
			s.found(i+1, aLiteral, value{kind: text, text: []byte(content)}, rest[:i+1])
			return
		}
	}
	s.failf(s.token.start, "the string has no closing quote")
}

// scanNumber reads a number as Java writes it, in decimal, octal or hexadecimal.
func (s *scanner) scanNumber(rest string) {
	n := decimalLength(rest)
	n += nameLength(rest[n:])
	word := rest[:n]
	if strings.ContainsAny(word, ".eE") && decimalLength(word) == n {
		if f, err := strconv.ParseFloat(word, 64); err == nil {
			s.found(n, aLiteral, value{kind: float, float: f}, strconv.FormatFloat(f, 'e', -1, 64))
			return
		}
	}
	digits := strings.TrimSuffix(strings.ToLower(word), "l")
	i, err := strconv.ParseInt(digits, 0, 64)
	if err != nil {
		s.failf(s.token.start, "%.40q is not a number of 64 bits", word)
		return
	}
	s.found(n, aLiteral, value{kind: integer, integer: i}, strconv.FormatInt(i, 10))
}

func (s *scanner) scanWord(rest string) {
	word := rest[:nameLength(rest)]
	upper := strings.ToUpper(word)
	if len(upper) != len(word) { // ı and ſ become I and S, but spell no keyword
		upper = ""
	}
	switch upper {
	case "TRUE", "FALSE":
		s.found(len(word), aLiteral, truthOf(upper == "TRUE").value(), upper)
	case "AND", "OR", "NOT", "BETWEEN", "IN", "LIKE", "ESCAPE", "IS", "NULL":
		s.found(len(word), upper, value{}, upper)
	default:
		s.found(len(word), aName, value{}, word)
	}
}

func (s *scanner) scanOperator(rest string) {
	for _, op := range [...]string{"<>", "<=", ">=", "=", "<", ">", "+", "-", "*", "/", "%", "(", ")", ","} {
		if strings.HasPrefix(rest, op) {
			s.found(len(op), op, value{}, op)
			return
		}
	}
	switch first, _ := utf8.DecodeRuneInString(rest); {
	case strings.HasPrefix(rest, "!="):
		s.failf(s.token.start, "!= is written <>")
	case first == '"':
		s.failf(s.token.start, "a string takes single quotes")
	default:
		s.failf(s.token.start, "%q has no meaning here", first)
	}
}

func inName(r rune) bool { return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r) }

func nameLength(s string) int { return len(s) - len(strings.TrimLeftFunc(s, inName)) }
