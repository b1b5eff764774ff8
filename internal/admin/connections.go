package admin

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"xtomp/loop"
)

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
	Closing       bool      `json:"closing"`
}

func connectionOf(c loop.Connection) connection {
	return connection{c.Session, c.Remote, c.User, c.WebSocket, c.Opened, c.Subscriptions, append([]string{}, c.Destinations...), c.Pending, c.Paused, c.Closing}
}

func (s *Server) connections(r *http.Request) (any, error) {
	q := parseQuery(r, "match", "destination", "order", "after", "limit")
	ask := loop.ConnectionQuery{
		Match: q.match(), Destination: q.Get("destination"),
		After: q.number("after", 0, 0, math.MaxUint64), Behind: q.ranked("session", "behind"), Limit: q.limit(),
	}
	if q.err != nil {
		return nil, q.err
	}
	found, matched, err := s.broker.Connections(ask)
	p := pageOf(found, matched, connectionOf)
	if matched > len(found) && !ask.Behind {
		p.Next = q.next(r, strconv.FormatUint(found[len(found)-1].Session, 10))
	}
	return p, err
}

// findConnection returns the one that a request's path names. A broker that
// restarts uses the same sessions again, so a request may also say when its
// connection was opened, and then gets no other.
func (s *Server) findConnection(r *http.Request, q *query) (loop.Connection, error) {
	session, err := strconv.ParseUint(r.PathValue("session"), 10, 64)
	if err != nil {
		q.fail("a session is a number, not %.40q", r.PathValue("session"))
	}
	opened, err := time.Parse(time.RFC3339Nano, q.Get("opened"))
	if err != nil && q.Has("opened") {
		q.fail("opened must be a time as this API gives it, not %.40q", q.Get("opened"))
	}
	if q.err != nil {
		return loop.Connection{}, q.err
	}
	c, err := s.broker.Connection(session)
	if err == nil && q.Has("opened") && !c.Opened.Equal(opened) {
		err = fmt.Errorf("session %d is another client's since the broker restarted: %w", session, loop.ErrNotFound)
	}
	return c, err
}

func (s *Server) connection(r *http.Request) (any, error) {
	c, err := s.findConnection(r, parseQuery(r, "opened"))
	return connectionOf(c), err
}

type subscription struct {
	ID           string `json:"id"`
	Destination  string `json:"destination"`
	Queue        string `json:"queue,omitempty"`
	Filter       string `json:"filter,omitempty"`
	Acknowledges bool   `json:"acknowledges"`
}

func (s *Server) subscriptions(r *http.Request) (any, error) {
	q := parseQuery(r, "opened", "match", "after", "limit")
	ask := loop.SubscriptionQuery{Match: q.match(), After: q.Get("after"), Limit: q.limit()}
	c, err := s.findConnection(r, q)
	if err != nil {
		return nil, err
	}
	found, matched, err := s.broker.Subscriptions(c.Session, ask)
	p := pageOf(found, matched, func(s loop.Subscription) subscription { return subscription(s) })
	if matched > len(found) {
		p.Next = q.next(r, found[len(found)-1].ID)
	}
	return p, err
}

func (s *Server) closeConnection(r *http.Request) (any, error) {
	c, err := s.findConnection(r, parseQuery(r, "opened"))
	if err == nil {
		err = s.broker.CloseConnection(c.Session)
	}
	if err != nil {
		return nil, err
	}
	s.logAction(r).Uint64("session", c.Session).Msg("an operator closed a connection")
	return map[string]uint64{"closed": c.Session}, nil
}

func (s *Server) kick(r *http.Request) (any, error) {
	q := parseQuery(r, "user", "for")
	user, period := q.required("user"), q.duration("for")
	if q.err != nil {
		return nil, q.err
	}
	closed, err := s.broker.Kick(user, period)
	if err != nil {
		return nil, err
	}
	s.logAction(r).Str("user", user).Stringer("for", period).Int("connections", closed).Msg("an operator kicked a user")
	return map[string]int{"closed": closed}, nil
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
