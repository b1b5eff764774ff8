package admin

import (
	"slices"
	"unicode/utf8"

	"xtomp/frame"
)

const (
	maxShown    = 64 << 10 // of a body
	maxMessages = 100      // in one peek or watch
)

type message struct {
	Headers    map[string]string `json:"headers"`
	Body       *string           `json:"body,omitempty"`
	BodyBase64 []byte            `json:"body_base64,omitempty"`
	Truncated  bool              `json:"truncated,omitempty"`
}

// messageOf leaves out the subscription, which is the admin listener's own.
func messageOf(f *frame.Frame) message {
	m := contentOf(f)
	delete(m.Headers, "subscription")
	return m
}

// contentOf copies what it keeps of f.
func contentOf(f *frame.Frame) message {
	m := message{Headers: map[string]string{}}
	for _, h := range slices.Backward(f.Headers) { // of repeats, the first counts
		m.Headers[string(h.Name)] = string(h.Value)
	}
	body := f.Body
	if m.Truncated = len(body) > maxShown; m.Truncated {
		// Text stays text if it is cut between characters.
		end := maxShown
		for end > maxShown-utf8.UTFMax+1 && !utf8.RuneStart(body[end]) {
			end--
		}
		body = body[:end]
	}
	if utf8.Valid(body) {
		m.Body = new(string(body))
	} else {
		m.BodyBase64 = slices.Clone(body)
	}
	return m
}
