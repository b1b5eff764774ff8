package admin

import (
	"net/http"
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

// messageOf copies what it keeps of f.
func messageOf(f *frame.Frame) message {
	m := message{Headers: map[string]string{}}
	for _, h := range slices.Backward(f.Headers) { // of repeats, the first counts
		m.Headers[string(h.Name)] = string(h.Value)
	}
	delete(m.Headers, "subscription")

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

func (s *Server) peek(r *http.Request) (any, error) {
	q := parseQuery(r, "destination", "limit")
	name, limit := q.required("destination"), int(q.number("limit", 10, 1, maxMessages))
	if err := s.checkStores(q, name); err != nil {
		return nil, err
	}
	frames, err := s.broker.Peek(name, limit, maxShown+1)
	return pageOf(frames, len(frames), messageOf), err
}

func (s *Server) purge(r *http.Request) (any, error) {
	q := parseQuery(r, "destination")
	name := q.required("destination")
	if err := s.checkStores(q, name); err != nil {
		return nil, err
	}
	purged, err := s.broker.Purge(name)
	if err != nil {
		return nil, err
	}
	s.log.Warn().Str("destination", name).Int("messages", purged).Str("by", r.RemoteAddr).Msg("an operator purged a destination")
	return map[string]int{"purged": purged}, nil
}

func (s *Server) checkStores(q *query, name string) error {
	if q.err != nil {
		return q.err
	}
	d, err := s.broker.Destination(name)
	if err == nil && d.Kind == "topic" {
		return refusef(http.StatusConflict, "%q is a topic, where no message waits", name)
	}
	return err
}
