package shared

import (
	"strings"

	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// An interest is the subscriptions on this node to one shared topic or wildcard.
type interest struct {
	subscriptions int
	from          uint64 // the next message id when it began
	charge        *charge
	confirmation
}

// join adds a subscriber, and flags a gap if it asks for messages from a time
// when this node was not getting them all.
func (s *Owner) join(j *mail.Join) (err *limits.Error) {
	joined, err := s.Join(j) // first, since it ends the gathering of the backlog
	if err != nil {
		return err
	}
	in := s.interests[j.Name]
	if in == nil {
		in = &interest{from: s.MessageIDs.Load()}
		if in.charge, err = s.admit(1024 + 8*len(j.Name)); err != nil {
			for _, page := range joined.Backlog.Pages {
				page.Release()
			}
			s.Table.Leave(joined.Audience)
			return err
		}
	}
	s.watch(j.Name, in, joined.Audience)
	complete, backlog := s.completeFrom(j.Name, in), &joined.Backlog
	spansAHole := len(backlog.Pages) > 0 && backlog.Pages[0].Messages[0].ID < complete
	backlog.Gap = backlog.Gap || j.From > 0 && j.From <= complete || spansAHole
	s.Tell(j.Place, joined)
	return nil
}

// watch makes the current request wait until a new subscriber gets what other nodes send.
func (s *Owner) watch(name string, in *interest, a *dest.Audience) {
	s.audiences[a]++
	s.interests[name] = in
	in.subscriptions++
	ask := s.await(&in.confirmation)
	if !ask {
		return
	}
	if in.subscriptions > 1 {
		s.link.Unwatch(name) // the others were refused, and are on their way out
	}
	s.link.Watch(name, func(refusal *limits.Error) {
		s.post(func() { s.confirm(&in.confirmation, refusal) })
	})
}

// completeFrom returns an id below which this node may have missed a topic's messages.
func (s *Owner) completeFrom(name string, in *interest) uint64 {
	if r := s.Settings.Lookup([]byte(name)); r != nil && keepsMessages(r) {
		return max(s.lostAt, min(in.from, s.standing[watchedAs(r)]))
	}
	return max(s.lostAt, in.from)
}

func (s *Owner) unwatch(name string, a *dest.Audience) {
	s.audiences[a]--
	if s.audiences[a] == 0 {
		delete(s.audiences, a)
	}
	in := s.interests[name]
	in.subscriptions--
	if in.subscriptions == 0 {
		delete(s.interests, name)
		s.refund(in.charge)
		s.link.Unwatch(name)
	}
}

func keepsMessages(r *route.Route) bool { return r.Rule.History > 0 || r.Rule.Hold > 0 || r.LastValue }

// watchedAs returns a name or wildcard that covers all of a route's topics.
func watchedAs(r *route.Route) string {
	if r.Rule.Template {
		return r.Name[:strings.LastIndexByte(r.Name, '/')+1] + ">"
	}
	return r.Name
}

// watchKept watches the topics that keep messages for subscribers yet to come.
func (s *Owner) watchKept() {
	for i := range s.Settings.Destinations {
		d := &s.Settings.Destinations[i]
		if !d.Shared {
			continue
		}
		r := route.New(*d)
		name := watchedAs(r)
		if _, watched := s.standing[name]; keepsMessages(r) && !watched {
			s.standing[name] = s.MessageIDs.Load()
			s.link.Watch(name, func(*limits.Error) {}) // the link reports a refusal that lasts
		}
	}
}
