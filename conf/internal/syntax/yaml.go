package syntax

import (
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxAliased bounds the values that aliases may add to a file.
const maxAliased = 1 << 18

// A yamlReader works on nodes rather than decoded values, so that a scalar
// keeps its spelling: "passcode: 010" is not 8.
type yamlReader struct {
	room int // values that may still be read
}

func parseYAML(text string) ([]*Statement, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, nil
		case errors.Is(err, io.EOF):
			r := yamlReader{room: len(text) + maxAliased}
			return r.mapping(root, 0)
		case err != nil:
			return nil, yamlError(text, err)
		case len(doc.Content) == 0 || doc.Content[0].Tag == "!!null":
		case root != nil:
			return nil, Errorf(doc.Line, "a second YAML document; the file may have only one")
		default:
			root = doc.Content[0]
		}
	}
}

func (r *yamlReader) mapping(n *yaml.Node, depth int) ([]*Statement, error) {
	if n.Kind != yaml.MappingNode {
		return nil, Errorf(n.Line, `expected lines of the form "key: value"`)
	}
	var body, merged []*Statement
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i]
		list, err := r.value(key.Value, key.Line, n.Content[i+1], depth+1)
		if err != nil {
			return nil, err
		}
		if key.Tag == "!!merge" {
			merged = append(merged, list...)
		} else {
			body = append(body, list...)
		}
	}
	return merge(body, merged)
}

// merge adds to body what the blocks given with "<<" set and it does not.
func merge(body, blocks []*Statement) ([]*Statement, error) {
	set, known := map[string]bool{}, 0
	for _, block := range blocks {
		if !block.Block {
			return nil, Errorf(block.Line, `"<<" takes a mapping`)
		}
		for ; known < len(body); known++ {
			set[body[known].Name] = true
		}
		for _, st := range block.Body {
			if !set[st.Name] {
				body = append(body, st)
			}
		}
	}
	return body, nil
}

func (r *yamlReader) value(name string, line int, n *yaml.Node, depth int) ([]*Statement, error) {
	if r.room--; r.room < 0 || depth > maxDepth {
		return nil, Errorf(line, tooDeep+", or aliases repeat too much")
	}
	switch {
	case n.Kind == yaml.AliasNode:
		return r.value(name, line, n.Alias, depth+1)
	case n.Kind == yaml.MappingNode:
		body, err := r.mapping(n, depth)
		return []*Statement{{Name: name, Line: line, Block: true, Body: body}}, err
	case n.Kind == yaml.SequenceNode:
		var list []*Statement
		for _, item := range n.Content {
			more, err := r.value(name, item.Line, item, depth+1)
			if err != nil {
				return nil, err
			}
			list = append(list, more...)
		}
		return orBare(list, name, line), nil
	case n.Tag == "!!null":
		return orBare(nil, name, line), nil
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		return nil, Errorf(line, `YAML tags are not supported; quote a value that begins with "!"`)
	case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return []*Statement{Scalar(name, line, strings.TrimRight(n.Value, "\n"))}, nil
	default:
		return []*Statement{Scalar(name, line, n.Value)}, nil
	}
}

var (
	yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	yamlAnchor  = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// yamlError recovers the line from the library's message, which leaves it out
// on the first line and for an unknown anchor.
func yamlError(text string, err error) error {
	parts := yamlMessage.FindStringSubmatch(err.Error())
	if anchor := yamlAnchor.FindStringSubmatch(parts[2]); anchor != nil {
		lines := lineCounter{text: text}
		return Errorf(lines.at(strings.Index(text, "*"+anchor[1])), `unknown YAML alias; quote a value that begins with "*"`)
	}
	line, _ := strconv.Atoi(parts[1])
	if strings.Contains(parts[2], "cannot start any token") {
		parts[2] += "; indent with spaces, not tabs, and quote a value that begins with punctuation"
	}
	return Errorf(max(line, 1), "invalid YAML: %s", parts[2])
}
