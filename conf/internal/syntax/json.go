package syntax

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A jsonReader walks tokens, which keeps lines, repeated keys and the spelling of numbers.
type jsonReader struct {
	*json.Decoder
	lines lineCounter
}

var jsonCharacter = regexp.MustCompile(`^invalid character '.+?' `)

func parseJSON(text string) ([]*Statement, error) {
	r := jsonReader{json.NewDecoder(strings.NewReader(text)), lineCounter{text: text}}
	r.UseNumber()
	// Only a whole-text check reports offsets from the start of the file.
	if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		return nil, Errorf(r.lines.at(int(e.Offset)-1),
			"invalid JSON: %s (it allows no comments, trailing commas or single quotes)",
			jsonCharacter.ReplaceAllString(e.Error(), "unexpected character "))
	}
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, Errorf(1, "expected one JSON object")
	}
	root, err := r.value("", 0)
	if err != nil {
		return nil, err
	}
	return root[0].Body, nil
}

// next returns a token and its line. The text is known to be valid, so it cannot fail.
func (r *jsonReader) next() (json.Token, int) {
	token, _ := r.Token()
	return token, r.lines.at(int(r.InputOffset()))
}

func (r *jsonReader) value(name string, depth int) ([]*Statement, error) {
	token, line := r.next()
	if depth > maxDepth {
		return nil, Errorf(line, tooDeep)
	}
	if token == nil {
		return orBare(nil, name, line), nil
	}
	if _, nested := token.(json.Delim); !nested {
		return []*Statement{Scalar(name, line, fmt.Sprint(token))}, nil
	}

	object := token == json.Delim('{')
	var list []*Statement
	for r.More() {
		key := json.Token(name)
		if object {
			key, _ = r.next()
		}
		more, err := r.value(fmt.Sprint(key), depth+1)
		if err != nil {
			return nil, err
		}
		list = append(list, more...)
	}
	r.next() // the closing bracket
	if object {
		return []*Statement{{Name: name, Line: line, Block: true, Body: list}}, nil
	}
	return orBare(list, name, line), nil
}
