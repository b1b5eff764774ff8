package pipe

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"xtomp/frame"
)

// A record is a message as one line of JSON. What is not UTF-8 cannot be a
// JSON string, and goes in base64: a body, or a header's name and value.
type record struct {
	Headers       headerObject `json:"headers"`
	HeadersBase64 headerObject `json:"headers_base64,omitempty"`
	Body          *string      `json:"body,omitempty"`
	BodyBase64    []byte       `json:"body_base64,omitempty"`
}

// newRecord leaves out the headers that say nothing about the message, and
// repeats, which do not count in STOMP but would win in most JSON readers.
func newRecord(f *frame.Frame) record {
	var r record
	seen := map[string]bool{"subscription": true, "ack": true, "content-length": true}
	for _, h := range f.Headers {
		switch {
		case seen[string(h.Name)]:
		case utf8.Valid(h.Name) && utf8.Valid(h.Value):
			r.Headers = append(r.Headers, h)
		default:
			encode := base64.StdEncoding.AppendEncode
			r.HeadersBase64 = append(r.HeadersBase64, frame.Header{Name: encode(nil, h.Name), Value: encode(nil, h.Value)})
		}
		seen[string(h.Name)] = true
	}
	if utf8.Valid(f.Body) {
		r.Body = new(string(f.Body))
	} else {
		r.BodyBase64 = f.Body
	}
	return r
}

// parseRecord returns the message on a line.
func parseRecord(line []byte) (headers []frame.Header, body []byte, err error) {
	if !utf8.Valid(line) {
		return nil, nil, errors.New("JSON must be UTF-8") // the decoder would change such bytes silently
	}
	if bytes.HasPrefix(bytes.TrimSpace(line), []byte("[")) {
		return nil, nil, errors.New("this is a JSON array, and each line must be one record; jq -c '.[]' turns the one into the other")
	}
	var r record
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&r); {
	case err != nil:
		return nil, nil, fmt.Errorf(`not a record like {"headers":{"name":"value"},"body":"text"}: %w`, err)
	case len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0:
		return nil, nil, errors.New("more follows the record on its line")
	case (r.Body == nil) == (r.BodyBase64 == nil):
		return nil, nil, errors.New("a record needs either body or body_base64")
	case r.Body != nil:
		body = []byte(*r.Body)
	default:
		body = r.BodyBase64
	}

	headers = r.Headers
	for _, h := range r.HeadersBase64 {
		name, nameErr := base64.StdEncoding.AppendDecode(nil, h.Name)
		value, valueErr := base64.StdEncoding.AppendDecode(nil, h.Value)
		if nameErr != nil || valueErr != nil {
			return nil, nil, fmt.Errorf("the name or value of %.40q in headers_base64 is not base64", h.Name)
		}
		headers = append(headers, frame.Header{Name: name, Value: value})
	}
	if i := slices.IndexFunc(headers, unsendable); i >= 0 {
		return nil, nil, fmt.Errorf("header %.40q has no name or has a NUL, and STOMP cannot carry that", headers[i].Name)
	}
	return headers, body, nil
}

func unsendable(h frame.Header) bool {
	return len(h.Name) == 0 || slices.Contains(h.Name, 0) || slices.Contains(h.Value, 0)
}

// A headerObject is a JSON object that keeps its order, as a map would not.
type headerObject []frame.Header

func (o headerObject) MarshalJSON() ([]byte, error) {
	out := bytes.NewBufferString("{")
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for i, h := range o {
		if i > 0 {
			out.WriteByte(',')
		}
		_ = encoder.Encode(string(h.Name)) // a string into a buffer cannot fail
		out.WriteByte(':')
		_ = encoder.Encode(string(h.Value))
	}
	return append(out.Bytes(), '}'), nil
}

// UnmarshalJSON takes numbers and booleans as they are spelled.
func (o *headerObject) UnmarshalJSON(text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	// The caller has checked the syntax, so reading tokens cannot fail.
	if first, _ := decoder.Token(); first != nil && first != json.Delim('{') {
		return errors.New("headers must be an object")
	}
	for decoder.More() {
		name, _ := decoder.Token()
		switch value, _ := decoder.Token(); value.(type) {
		case string, json.Number, bool:
			*o = append(*o, frame.Header{Name: fmt.Append(nil, name), Value: fmt.Append(nil, value)})
		default:
			return fmt.Errorf("header %.40q must be a string, number or boolean", name)
		}
	}
	return nil
}
