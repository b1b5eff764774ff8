package dispatch

import (
	"xtomp/dest"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/route"
)

// An audience is the subscribers on this loop behind one [dest.Audience].
type audience struct {
	handle *dest.Audience
	subs   []*subscription
	served int // how many of the first have had the cast that is being fanned out

	interval *interval      // under batch_interval
	latest   *output.Latest // under slow_consumer conflate
}

// start seats a subscription that its topic has accepted, and gives it its backlog.
func (s *subscription) start(handle *dest.Audience, backlog dest.Backlog) {
	if handle.Local == nil {
		handle.Local = &audience{handle: handle}
	}
	a := handle.Local.(*audience)
	s.joined, s.audience, s.seat = true, a, int32(len(a.subs))
	a.subs = append(a.subs, s)
	s.attend(1)

	s.Gap = s.Gap || backlog.Gap
	for _, page := range backlog.Pages {
		s.conn.d.meter.Spend(stepEffort/5 + len(page.Messages)/8)
		r := output.NewRun(page.Messages, &output.Lease{End: page.Release})
		r.Replayed = true
		if !s.conn.muted {
			s.conn.push(&r, &s.Subscription, bulk)
		}
		r.Release()
	}
}

// remove keeps those who have been served ahead of the others, since it may come
// between two slices of a fan-out.
func (a *audience) remove(s *subscription) {
	s.stopConflating()
	if int(s.seat) < a.served {
		a.served--
		a.swap(int(s.seat), a.served)
	}
	last := len(a.subs) - 1
	a.swap(int(s.seat), last)
	a.subs[last], a.subs = nil, a.subs[:last]
}

func (a *audience) swap(i, j int) {
	a.subs[i], a.subs[j] = a.subs[j], a.subs[i]
	a.subs[i].seat, a.subs[j].seat = int32(i), int32(j)
}

// members returns an audience's subscribers, who must be on this loop.
func members(handle *dest.Audience) []*subscription {
	if a, _ := handle.Local.(*audience); a != nil {
		return a.subs
	}
	return nil
}

// flagGap has the next message of each member say that some are missing.
func (d *Dispatcher) flagGap(handle *dest.Audience) {
	for _, s := range members(handle) {
		d.meter.Spend(1)
		s.Gap = true
	}
}

// attend tells the watchers of a topic with presence on that the subscription has
// begun, or with -1 that it has ended.
func (s *subscription) attend(change int) {
	c, d := s.conn, s.conn.d
	if !d.settings.HasPresence || s.pattern || s.feed() != nil && s.feed().Pattern {
		return
	}
	room := []byte(route.PresencePrefix + s.topic())
	if r := d.settings.Lookup(room); r != nil && r.Watches {
		attend := mail.Attend{Room: string(room), Session: c.id, User: c.identity.Name(), Change: change}
		d.port.Send(d.group.layout.Owner(room, r), mail.Notice{Session: c.id, Request: attend})
	}
}
