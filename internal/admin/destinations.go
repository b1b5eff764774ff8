package admin

import (
	"net/http"
	"strings"

	"xtomp/loop"
)

type destination struct {
	Name           string   `json:"name"`
	Kind           string   `json:"kind"`
	Shared         bool     `json:"shared,omitempty"`
	Subscribers    int      `json:"subscribers"`
	Depth          int      `json:"depth"`
	History        int      `json:"history"`
	Accepted       uint64   `json:"accepted"`
	Waiting        int      `json:"waiting"`
	Unacknowledged int      `json:"unacknowledged"`
	Oldest         float64  `json:"oldest_seconds,omitempty"`
	Scheduled      int      `json:"scheduled,omitempty"`
	Retained       int      `json:"retained,omitempty"`
	Presence       bool     `json:"presence,omitempty"`
	Members        int      `json:"members,omitempty"`
	Feeds          []string `json:"feeds,omitempty"`
	Durable        bool     `json:"durable,omitempty"`
	User           string   `json:"user,omitempty"`
}

func destinationOf(d loop.Destination) destination {
	return destination{
		Name: d.Name, Kind: d.Kind, Shared: d.Shared, Subscribers: d.Subscribers, Depth: d.Depth, History: d.History, Accepted: d.Accepted,
		Waiting: d.Waiting, Unacknowledged: d.Unacknowledged, Oldest: d.Oldest.Seconds(), Scheduled: d.Scheduled, Retained: d.Retained,
		Presence: d.Presence, Members: d.Members, Feeds: strings.FieldsFunc(d.Feeds, func(r rune) bool { return r == ',' }), Durable: d.Durable, User: d.User,
	}
}

func (s *Server) destinations(r *http.Request) (any, error) {
	q := parseQuery(r, "match", "feed", "order", "after", "limit")
	ask := loop.DestinationQuery{Match: q.match(), Feed: q.Get("feed"), After: q.Get("after"), Deepest: q.ranked("name", "depth"), Limit: q.limit()}
	if q.err != nil {
		return nil, q.err
	}
	found, matched, err := s.broker.Destinations(ask)
	p := pageOf(found, matched, destinationOf)
	if matched > len(found) && !ask.Deepest {
		p.Next = q.next(r, found[len(found)-1].Name)
	}
	return p, err
}

// findDestination returns the one that a query names, once its other parameters have been read.
func (s *Server) findDestination(q *query) (loop.Destination, error) {
	name := q.required("destination")
	if q.err != nil {
		return loop.Destination{}, q.err
	}
	return s.broker.Destination(name)
}

// findStore is findDestination for one where messages wait.
func (s *Server) findStore(q *query) (loop.Destination, error) {
	d, err := s.findDestination(q)
	if err == nil && d.Kind == "topic" && d.Scheduled+d.Retained == 0 {
		err = refusef(http.StatusConflict, "%q is a topic, where no message waits", d.Name)
	}
	return d, err
}

func (s *Server) destination(r *http.Request) (any, error) {
	d, err := s.findDestination(parseQuery(r, "destination"))
	return destinationOf(d), err
}

func (s *Server) peek(r *http.Request) (any, error) {
	q := parseQuery(r, "destination", "limit")
	limit := int(q.number("limit", 10, 1, maxMessages))
	d, err := s.findStore(q)
	if err != nil {
		return nil, err
	}
	frames, err := s.broker.Peek(d.Name, limit, maxShown+1)
	return pageOf(frames, matchedOf(len(frames), limit, d.Waiting), messageOf), err
}

type scheduledMessage struct {
	Due     float64 `json:"due_seconds"`
	Period  float64 `json:"period_seconds,omitempty"`
	Repeats int     `json:"repeats,omitempty"`
	message
}

func (s *Server) scheduled(r *http.Request) (any, error) {
	q := parseQuery(r, "destination", "limit")
	limit := int(q.number("limit", 10, 1, maxMessages))
	d, err := s.findDestination(q)
	if err != nil {
		return nil, err
	}
	frames, left, err := s.broker.PeekScheduled(d.Name, limit, maxShown+1)
	p := page[scheduledMessage]{Items: make([]scheduledMessage, len(frames)), Matched: matchedOf(len(frames), limit, d.Scheduled)}
	for i, f := range frames {
		p.Items[i] = scheduledMessage{left[i].Delay.Seconds(), left[i].Period.Seconds(), left[i].Repeat, messageOf(f)}
	}
	return p, err
}

// matchedOf trusts a count that was taken a moment before a peek only if the peek was cut short.
func matchedOf(peeked, limit, counted int) int {
	if peeked < limit {
		return peeked
	}
	return max(peeked, counted)
}

func (s *Server) purge(r *http.Request) (any, error) {
	d, err := s.findStore(parseQuery(r, "destination"))
	if err != nil {
		return nil, err
	}
	purged, err := s.broker.Purge(d.Name)
	if err != nil {
		return nil, err
	}
	s.logAction(r).Str("destination", d.Name).Int("messages", purged).Msg("an operator purged a destination")
	return map[string]int{"purged": purged}, nil
}

func (s *Server) deleteQueue(r *http.Request) (any, error) {
	d, err := s.findDestination(parseQuery(r, "destination"))
	if err == nil {
		err = s.broker.DeleteQueue(d.Name)
	}
	if err != nil {
		return nil, err
	}
	s.logAction(r).Str("destination", d.Name).Int("messages", d.Depth).Msg("an operator deleted a queue")
	return map[string]string{"deleted": d.Name}, nil
}

// A partialMove is why a move stopped, and how far it had come.
type partialMove struct {
	error
	moved int
}

func (p partialMove) Unwrap() error { return p.error }

func (s *Server) move(r *http.Request) (any, error) {
	q := parseQuery(r, "destination", "to")
	if q.Has("to") {
		q.required("to") // a script's unset variable must not scatter the messages
	}
	d, err := s.findStore(q)
	if err != nil {
		return nil, err
	}
	moved, err := s.broker.Move(r.Context(), d.Name, q.Get("to"))
	s.logAction(r).Str("destination", d.Name).Str("to", q.Get("to")).Int("messages", moved).Err(err).Msg("an operator moved messages")
	if err != nil {
		return nil, partialMove{err, moved}
	}
	return map[string]int{"moved": moved}, nil
}
