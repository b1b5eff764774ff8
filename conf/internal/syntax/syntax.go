// Package syntax reads each format of the config file into one tree of
// statements that remember their lines. It knows nothing of what they mean.
//
// No error from here quotes the file, since any word of it may be a secret.
package syntax

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxDepth bounds the nesting of blocks and lists. Real files need five levels.
const maxDepth = 16

// A Statement is one directive or block.
type Statement struct {
	Name string
	File string
	Line int
	// Args are the words after the name, without their quotes.
	Args []string
	// Unsplit marks a value from a format that has strings rather than words.
	// Args then has one element, which [Words] can take apart.
	Unsplit bool
	// Suspects has the indexes of the arguments that would be the name of the next
	// directive if a semicolon were missing: those without quotes, but for one that
	// follows Name on its line.
	Suspects []int
	// Block is set for a block, even if its Body is empty.
	Block bool
	Body  []*Statement
}

// An Error is a mistake on one line.
type Error struct {
	File  string
	Line  int
	Cause string
}

// Errorf returns an [Error] on this line.
func Errorf(line int, format string, args ...any) error {
	return &Error{Line: line, Cause: fmt.Sprintf(format, args...)}
}

// Errorf returns an [Error] on the statement's line.
func (st *Statement) Errorf(format string, args ...any) error {
	return &Error{File: st.File, Line: st.Line, Cause: fmt.Sprintf(format, args...)}
}

// Where names the statement's file and line.
func (st *Statement) Where() string { return where(st.File, st.Line) }

func where(file string, line int) string {
	if file == "" {
		return fmt.Sprintf("line %d", line)
	}
	return fmt.Sprintf("%s:%d", file, line)
}

// Error returns the line and the cause.
func (e *Error) Error() string { return where(e.File, e.Line) + ": " + e.Cause }

// A Format is a way of writing the file, named by its extension.
type Format string

// The formats.
const (
	Nginx Format = "conf"
	YAML  Format = "yaml"
	TOML  Format = "toml"
	JSON  Format = "json"
)

var newlines = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Parse returns the statements at the top level of a file. Its errors are of type [*Error].
func (f Format) Parse(file string, data []byte) ([]*Statement, error) {
	body, err := f.parse(data)
	if mistake, ok := errors.AsType[*Error](err); ok {
		mistake.File = file
	}
	setFile(body, file)
	return body, err
}

func setFile(body []*Statement, file string) {
	for _, st := range body {
		st.File = file
		setFile(st.Body, file)
	}
}

func (f Format) parse(data []byte) ([]*Statement, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, Errorf(1, notText)
	}
	text := newlines.Replace(string(data))
	if f == Nginx {
		return parseNginx(text) // which lets comments be in any encoding
	}
	for i, line := range strings.Split(text, "\n") {
		if !isText(line) {
			return nil, Errorf(i+1, notText)
		}
	}
	switch f {
	case YAML:
		return parseYAML(text)
	case TOML:
		return parseTOML(text)
	default:
		return parseJSON(text)
	}
}

const (
	notText = "this is not UTF-8 text; save the file as UTF-8"
	tooDeep = "nested too deeply"
)

func isText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return r < ' ' && r != '\t' && r != '\n'
	})
}

// Scalar returns the statement that gives name a value in one string.
func Scalar(name string, line int, text string) *Statement {
	return &Statement{Name: name, Line: line, Args: []string{text}, Unsplit: true}
}

// orBare turns an empty list into a statement with no value. Dropping it would
// make "read: []" lift a restriction where its author meant the opposite.
func orBare(list []*Statement, name string, line int) []*Statement {
	if len(list) == 0 {
		return []*Statement{{Name: name, Line: line}}
	}
	return list
}

// A lineCounter finds the lines of offsets that never decrease, in one pass.
type lineCounter struct {
	text          string
	offset, lines int
}

func (c *lineCounter) at(offset int) int {
	offset = min(max(offset, c.offset), len(c.text))
	c.lines += strings.Count(c.text[c.offset:offset], "\n")
	c.offset = offset
	return c.lines + 1
}
