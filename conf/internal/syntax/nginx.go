package syntax

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A scanner reads text in nginx's syntax. As there, "#" and "}" are special
// only where a word could begin.
type scanner struct {
	rest string
	line int
}

func parseNginx(text string) ([]*Statement, error) {
	s := scanner{rest: text, line: 1}
	return s.body(0, 0)
}

// body reads statements up to the brace that closes the block opened on this
// line or, at depth 0, up to the end.
func (s *scanner) body(opened, depth int) ([]*Statement, error) {
	if depth > maxDepth {
		return nil, Errorf(opened, tooDeep)
	}
	var body []*Statement
	for {
		s.skip()
		switch {
		case s.rest == "" && depth == 0:
			return body, nil
		case s.rest == "":
			return nil, Errorf(opened, `this block has no closing "}"`)
		case s.take('}'):
			if depth == 0 {
				return nil, Errorf(s.line, `this "}" closes no block`)
			}
			return body, nil
		case s.take(';'): // harmless after a block, where C programmers put one
		case s.take('{'):
			return nil, Errorf(s.line, `this "{" follows no block's name`)
		default:
			st, err := s.statement(depth)
			if err != nil {
				return nil, err
			}
			body = append(body, st)
		}
	}
}

func (s *scanner) statement(depth int) (st *Statement, err error) {
	st = &Statement{Line: s.line}
	if st.Name, err = s.word(";{"); err != nil {
		return nil, err
	}
	for {
		line := s.line
		s.skip()
		switch {
		case s.take(';'):
			return st, nil
		case s.take('{'):
			st.Block = true
			st.Body, err = s.body(st.Line, depth+1)
			return st, err
		case s.rest == "" || s.rest[0] == '}':
			return nil, Errorf(line, `a ";" is missing, or a "#" began a comment that hid it`)
		}
		bare, wrapped := !isQuote(s.rest[0]), s.line > line
		arg, err := s.word(";{")
		if err != nil {
			return nil, err
		}
		if bare && (wrapped || len(st.Args) > 0) {
			st.Suspects = append(st.Suspects, len(st.Args))
		}
		st.Args = append(st.Args, arg)
	}
}

// take consumes c if it comes next.
func (s *scanner) take(c byte) bool {
	if s.rest == "" || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

// advance consumes all but the suffix rest.
func (s *scanner) advance(rest string) {
	s.line += strings.Count(s.rest[:len(s.rest)-len(rest)], "\n")
	s.rest = rest
}

// skip consumes spaces and comments.
func (s *scanner) skip() {
	for {
		s.advance(strings.TrimLeftFunc(s.rest, unicode.IsSpace))
		if !s.take('#') {
			return
		}
		_, rest, _ := strings.Cut(s.rest, "\n")
		s.advance(rest)
	}
}

var (
	unescaper = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\t`, "\t", `\r`, "\r", `\n`, "\n")
	escaper   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\t", `\t`, "\r", `\r`, "\n", `\n`)
)

const curlyQuotes = "“”„‘’"

func isQuote(c byte) bool { return c == '"' || c == '\'' }

// word consumes a quoted word, or a bare one up to a space or one of stops.
func (s *scanner) word(stops string) (string, error) {
	ends := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(stops, r) }
	word, rest := s.rest, ""
	switch first, _ := utf8.DecodeRuneInString(s.rest); {
	case strings.ContainsRune(curlyQuotes, first):
		return "", Errorf(s.line, `curly quotes do not quote; use " or '`)
	case isQuote(s.rest[0]):
		end := 1
		for ; end < len(s.rest) && s.rest[end] != s.rest[0]; end++ {
			if s.rest[end] == '\\' {
				end++
			}
		}
		if end >= len(s.rest) {
			return "", Errorf(s.line, "this quote is never closed")
		}
		word, rest = s.rest[1:end], s.rest[end+1:]
		if next, _ := utf8.DecodeRuneInString(rest); rest != "" && !ends(next) {
			return "", Errorf(s.line, `a quote is left open, or is not followed by a space or ";"`)
		}
	default:
		if end := strings.IndexFunc(s.rest, ends); end >= 0 {
			word, rest = s.rest[:end], s.rest[end:]
		}
	}
	if !isText(word) {
		return "", Errorf(s.line, notText)
	}
	s.advance(rest)
	return unescaper.Replace(word), nil
}

// Words splits text at spaces, except within quotes.
func Words(text string) ([]string, error) {
	var words []string
	for s := (scanner{rest: text}); ; {
		if s.rest = strings.TrimLeftFunc(s.rest, unicode.IsSpace); s.rest == "" {
			return words, nil
		}
		word, err := s.word("")
		if mistake, ok := errors.AsType[*Error](err); ok {
			return nil, errors.New(mistake.Cause)
		}
		words = append(words, word)
	}
}

// Quote returns word as xtomp.conf must spell it.
func Quote(word string) string {
	if word != "" && !strings.ContainsAny(word, `;{}#"'\`+curlyQuotes) && !strings.ContainsFunc(word, unicode.IsSpace) {
		return word
	}
	return `"` + escaper.Replace(word) + `"`
}
