package shared

import (
	"strings"

	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// An interest is the subscriptions on this node to one shared topic or wildcard.
type interest struct {
	subscriptions int
	from          uint64         // the next message id when it began
	confirmed     bool           // the cluster knows of it, or is out of reach
	waiting       []*request     // for that
	account       memory.Account // has its memory, here and in the link
}

// join adds a subscriber, and flags a gap if it asks for messages from a time
// when this node was not getting them all.
func (s *Owner) join(j *mail.Join) *limits.Error {
	joined, err := s.Join(j)
	if err != nil {
		return err
	}
	complete, backlog := s.watch(j.Name, joined.Audience), &joined.Backlog
	spansAHole := len(backlog.Pages) > 0 && backlog.Pages[0].Messages[0].ID < complete
	backlog.Gap = backlog.Gap || j.From > 0 && j.From <= complete || spansAHole
	s.Tell(j.Place, joined)
	return nil
}

// watch makes the current request wait until a new subscriber gets what other
// nodes send. It returns an id below which this node may have missed some.
func (s *Owner) watch(name string, a *dest.Audience) (complete uint64) {
	s.audiences[a]++
	in := s.interests[name]
	if in == nil {
		in = &interest{from: s.MessageIDs.Load(), account: memory.Open(s.Memory, limits.Stored)}
		s.interests[name] = in
		in.account.Add(1024 + 8*len(name))
		s.link.Watch(name, s.later(func() { s.confirm(in) }))
	}
	in.subscriptions++
	if !in.confirmed {
		s.current.waits++
		s.current.pipeline.joining++
		in.waiting = append(in.waiting, s.current)
	}
	if r := s.Settings.Lookup([]byte(name)); r != nil && keepsMessages(r) {
		return max(s.lostAt, min(in.from, s.standing[watchedAs(r)]))
	}
	return max(s.lostAt, in.from)
}

func (s *Owner) confirm(in *interest) {
	in.confirmed = true
	for _, r := range in.waiting {
		r.pipeline.joining--
		s.proceed(r)
		s.advance(r.pipeline)
	}
	in.waiting = nil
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
		in.account.Close()
		s.link.Unwatch(name)
	}
}

func keepsMessages(r *route.Route) bool { return r.Rule.History > 0 || r.Rule.Hold > 0 }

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
			s.link.Watch(name, func() {})
		}
	}
}
