package route

import (
	"strings"

	"xtomp/internal/auth"
	"xtomp/internal/names"
	"xtomp/limits"
)

// StatTopic is where the broker reports on itself. No client may write to it.
const StatTopic = "/xtomp/stat"

// A Client is all that decides what a connection may do.
type Client struct {
	// Identity is nil for the anonymous client.
	Identity *auth.Identity
	// Web says that web_read_block and web_write_block apply.
	Web bool
}

// CheckWrite says why a client may not send to a destination, if it may not.
func (s *Settings) CheckWrite(c Client, r *Route, name []byte) *limits.Error {
	switch {
	case string(name) == StatTopic || r.Watches || r.Hidden:
		return limits.Blocked.Errorf("only the broker writes to %q", name)
	case c.Web && r.WebWriteBlock:
		return limits.Blocked.Errorf("web_write_block keeps web clients from writing to %q", name)
	case s.guarded && !s.Policy.MayWrite(c.Identity, string(name)):
		return limits.Blocked.Errorf("no write rule lets this client write to %q", name)
	}
	return nil
}

// AnyoneMayWrite reports whether no client at all is kept from sending to a destination.
func (s *Settings) AnyoneMayWrite(r *Route, name []byte) bool {
	return !s.guarded && s.CheckWrite(Client{Web: true}, r, name) == nil
}

// CheckWriteAll is [Settings.CheckWrite] for a name, or for all that a pattern matches.
func (s *Settings) CheckWriteAll(c Client, name string) *limits.Error {
	if names.Wildcard([]byte(name)) < 0 {
		r, err := s.Find([]byte(name))
		if err != nil {
			return err
		}
		return s.CheckWrite(c, r, []byte(name))
	}
	for r := range s.Under([]byte(name)) {
		if err := s.CheckWrite(c, r, []byte(starred.Replace(name))); err != nil {
			return err
		}
	}
	return nil
}

// starred respells a pattern so that a rule matches it only if the rule matches
// every name that the pattern does. That holds because only a rule's own star
// can match a star, and it would match any other text too.
var starred = strings.NewReplacer(".#", "*", "#.", "*", "#", "*", ">", "*")

// CheckTemp says why a client may not use a temporary destination of its own, if it may not.
func (s *Settings) CheckTemp(c Client, temp []byte) *limits.Error {
	if s.LimitsOf(c.Identity).NoTempQueues {
		return limits.Blocked.Errorf("temp_queues is off, so this client cannot use %.80q", temp)
	}
	return nil
}

// CheckRead says why a client may not subscribe to a destination, if it may not.
func (s *Settings) CheckRead(c Client, r *Route, name, filter string) *limits.Error {
	switch {
	case c.Web && r.WebReadBlock:
		return limits.Blocked.Errorf("web_read_block keeps web clients from reading %q", name)
	case !s.Policy.MayRead(c.Identity, name):
		return limits.Blocked.Errorf("no read rule lets this client read %q", name)
	case !r.allowsFilter(c.Identity, filter):
		return limits.Blocked.Errorf("filter_user allows only the client's own name as a filter on %q", name)
	}
	return nil
}

func (r *Route) allowsFilter(who *auth.Identity, filter string) bool {
	return !r.Filter || !r.FilterUser || who.Is(filter)
}

// A Viewer is a [Client] as a comparable value. It decides which topics a
// wildcard may show, so clients that are equal as viewers share an audience.
type Viewer struct {
	identity   auth.Identity
	known, web bool
}

// Viewer returns the client as a viewer.
func (c Client) Viewer() Viewer {
	if c.Identity == nil {
		return Viewer{web: c.Web}
	}
	return Viewer{identity: *c.Identity, known: true, web: c.Web}
}

// MayView reports whether a viewer may read a destination, or one filter value of it.
// Given a pattern, it reports whether the viewer is shown all that the pattern can match.
func (s *Settings) MayView(v Viewer, name, filter string) bool {
	if names.Wildcard([]byte(name)) >= 0 {
		for r := range s.Under([]byte(name)) {
			if v.web && r.WebReadBlock {
				return false
			}
		}
		return s.Policy.MayRead(v.who(), starred.Replace(name))
	}
	if rest, ok := strings.CutPrefix(name, ExchangePrefix); ok && s.AllExchanges != nil && !strings.Contains(rest, "/") {
		name += "/" // a MESSAGE leaves it out if the key is empty
	}
	r := s.Lookup([]byte(name))
	return r != nil && (!v.web || !r.WebReadBlock) && s.Policy.MayRead(v.who(), name) && r.allowsFilter(v.who(), filter)
}

// Clues returns pieces of text, one of which is in every name that a viewer may view.
func (s *Settings) Clues(v Viewer) []string { return s.Policy.Clues(v.who()) }

func (v *Viewer) who() *auth.Identity {
	if !v.known {
		return nil
	}
	return &v.identity
}
