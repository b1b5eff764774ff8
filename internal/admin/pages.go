package admin

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"xtomp/loop"
)

const defaultPage = 100

type destination struct {
	Name        string `json:"name"`
	Kind        string `json:"kind"`
	Shared      bool   `json:"shared,omitempty"`
	Subscribers int    `json:"subscribers"`
	Depth       int    `json:"depth"`
	History     int    `json:"history"`
	Accepted    uint64 `json:"accepted"`
}

type page[T any] struct {
	Items []T `json:"items"`
	// Matched counts this page and all after it.
	Matched int    `json:"matched"`
	Next    string `json:"next,omitempty"`
}

// pageOf converts what the broker found. Its Items are never null.
func pageOf[From, To any](found []From, matched int, convert func(From) To) page[To] {
	p := page[To]{Items: make([]To, len(found)), Matched: matched}
	for i, item := range found {
		p.Items[i] = convert(item)
	}
	return p
}

func (s *Server) destinations(r *http.Request) (any, error) {
	q := parseQuery(r, "match", "order", "after", "limit")
	ask := loop.DestinationQuery{
		Match: q.Get("match"), After: q.Get("after"), Deepest: q.ranked("name", "depth"),
		Limit: int(q.number("limit", defaultPage, 1, loop.MaxPage)),
	}
	if q.err != nil {
		return nil, q.err
	}
	found, matched, err := s.broker.Destinations(ask)
	p := pageOf(found, matched, func(d loop.Destination) destination {
		return destination{d.Name, d.Kind, d.Shared, d.Subscribers, d.Depth, d.History, d.Accepted}
	})
	if matched > len(found) && !ask.Deepest {
		p.Next = q.next(r, found[len(found)-1].Name)
	}
	return p, err
}

type connection struct {
	Session       uint64    `json:"session"`
	Remote        string    `json:"remote"`
	User          string    `json:"user"`
	WebSocket     bool      `json:"websocket"`
	Opened        time.Time `json:"opened"`
	Subscriptions int       `json:"subscriptions"`
	Destinations  []string  `json:"destinations"`
	Pending       int       `json:"pending_bytes"`
	Paused        bool      `json:"paused"`
}

func (s *Server) connectionPage(r *http.Request) (any, error) {
	q := parseQuery(r, "order", "after", "limit")
	ask := loop.ConnectionQuery{
		After: q.number("after", 0, 0, math.MaxUint64), Behind: q.ranked("session", "behind"),
		Limit: int(q.number("limit", defaultPage, 1, loop.MaxPage)),
	}
	if q.err != nil {
		return nil, q.err
	}
	found, matched, err := s.broker.Connections(ask)
	p := pageOf(found, matched, func(c loop.Connection) connection {
		return connection{c.Session, c.Remote, c.User, c.WebSocket, c.Opened, c.Subscriptions, append([]string{}, c.Destinations...), c.Pending, c.Paused}
	})
	if matched > len(found) && !ask.Behind {
		p.Next = q.next(r, strconv.FormatUint(found[len(found)-1].Session, 10))
	}
	return p, err
}

type closing struct {
	Time    time.Time `json:"time"`
	Session uint64    `json:"session"`
	Remote  string    `json:"remote"`
	User    string    `json:"user"`
	Reason  string    `json:"reason"`
	Cause   string    `json:"cause"`
}

func (s *Server) closes(r *http.Request) (any, error) {
	found := s.broker.RecentCloses()
	return pageOf(found, len(found), func(c loop.Close) closing {
		return closing{c.Time, c.Session, c.Remote, c.User, c.Reason, c.Cause}
	}), parseQuery(r).err
}

func (s *Server) closeConnection(r *http.Request) (any, error) {
	session, err := strconv.ParseUint(r.PathValue("session"), 10, 64)
	if err != nil {
		return nil, refusef(http.StatusBadRequest, "a session is a number, not %.40q", r.PathValue("session"))
	}
	if err := s.broker.CloseConnection(session); err != nil {
		return nil, err
	}
	s.log.Warn().Uint64("session", session).Str("by", r.RemoteAddr).Msg("an operator closed a connection")
	return map[string]uint64{"closed": session}, nil
}
