package syntax

import (
	"errors"
	"regexp"
	"strconv"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A tomlReader uses the library's parser directly, because its decoder forgets lines.
type tomlReader struct {
	parser unstable.Parser
	lines  lineCounter
	tables map[tomlKey]*Statement // the latest table of each name
}

type tomlKey struct {
	parent *Statement
	name   string
}

func parseTOML(text string) ([]*Statement, error) {
	r := tomlReader{lines: lineCounter{text: text}, tables: map[tomlKey]*Statement{}}
	r.parser.Reset([]byte(text))
	root := &Statement{}
	for table := root; r.parser.NextExpression(); {
		expr := r.parser.Expression()
		if expr.Kind == unstable.KeyValue {
			if err := r.assign(table, expr, 0); err != nil {
				return nil, err
			}
			continue
		}
		parent, name, line := r.resolve(root, expr)
		if expr.Kind == unstable.ArrayTable {
			delete(r.tables, tomlKey{parent, name})
		}
		table = r.table(parent, name, line)
	}
	if err := r.parser.Error(); err != nil {
		return nil, r.explain(err)
	}
	return root.Body, nil
}

// resolve follows a dotted key from table as far as its last part.
func (r *tomlReader) resolve(table *Statement, expr *unstable.Node) (parent *Statement, name string, line int) {
	for parts := expr.Key(); parts.Next(); {
		name, line = string(parts.Node().Data), r.lines.at(int(parts.Node().Raw.Offset))
		if !parts.IsLast() {
			table = r.table(table, name, line)
		}
	}
	return table, name, line
}

// table returns the latest table of this name in parent, or a new one.
func (r *tomlReader) table(parent *Statement, name string, line int) *Statement {
	key := tomlKey{parent, name}
	if r.tables[key] == nil {
		r.tables[key] = &Statement{Name: name, Line: line, Block: true}
		parent.Body = append(parent.Body, r.tables[key])
	}
	return r.tables[key]
}

func (r *tomlReader) assign(table *Statement, pair *unstable.Node, depth int) error {
	parent, name, line := r.resolve(table, pair)
	list, err := r.value(name, line, pair.Value(), depth+1)
	parent.Body = append(parent.Body, list...)
	return err
}

func (r *tomlReader) value(name string, line int, n *unstable.Node, depth int) ([]*Statement, error) {
	if depth > maxDepth {
		return nil, Errorf(line, tooDeep)
	}
	if n.Raw.Length > 0 {
		line = r.lines.at(int(n.Raw.Offset))
	}
	text := string(n.Data)
	switch n.Kind {
	case unstable.InlineTable:
		table := &Statement{Name: name, Line: line, Block: true}
		for pairs := n.Children(); pairs.Next(); {
			if err := r.assign(table, pairs.Node(), depth); err != nil {
				return nil, err
			}
		}
		return []*Statement{table}, nil
	case unstable.Array:
		var list []*Statement
		for items := n.Children(); items.Next(); {
			more, err := r.value(name, line, items.Node(), depth+1)
			if err != nil {
				return nil, err
			}
			list = append(list, more...)
		}
		return orBare(list, name, line), nil
	case unstable.Integer:
		// TOML has 1_000 and 0x10, but no bare leading zero, which Go would read as octal.
		number, err := strconv.ParseInt(text, 0, 64)
		if err != nil || tomlLeadingZero.MatchString(text) {
			return nil, Errorf(line, "invalid TOML: a malformed number; put text in quotes")
		}
		text = strconv.FormatInt(number, 10)
	}
	return []*Statement{Scalar(name, line, text)}, nil
}

var (
	tomlLeadingZero = regexp.MustCompile(`^[+-]?0[\d_]`)
	tomlCharacter   = regexp.MustCompile(`(?s)(:| but got)? U\+[0-9A-F]+.*|: .$`)
)

func (r *tomlReader) explain(err error) error {
	offset := len(r.lines.text)
	if e, ok := errors.AsType[*unstable.ParserError](err); ok && e.Highlight != nil {
		offset = cap(r.parser.Data()) - cap(e.Highlight)
	}
	cause := tomlCharacter.ReplaceAllString(err.Error(), "")
	return Errorf(r.lines.at(offset), `invalid TOML: %s (text, times and sizes need quotes, as in timeout = "60s")`, cause)
}
