package fanout

import (
	"xtomp/dest"
	"xtomp/internal/selector"
	"xtomp/internal/work"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
)

// An audience is the subscribers on this loop behind one [dest.Audience].
type audience struct {
	handle   *dest.Audience
	selector *selector.Selector // nil if they get every message
	subs     []*Subscription
	served   int // how many of the first have had the cast that is being fanned out

	interval *interval      // under batch_interval
	latest   *output.Latest // under slow_consumer conflate
}

// Start seats a subscription that its topic has accepted, and gives it its backlog.
func (s *Subscription) Start(j *mail.Joined) {
	handle, backlog := j.Audience, &j.Backlog
	if handle.Local == nil {
		handle.Local = &audience{handle: handle, selector: j.Selector}
	}
	a := handle.Local.(*audience)
	s.Joined, s.audience, s.seat = true, a, int32(len(a.subs))
	a.subs = append(a.subs, s)

	s.Gap = s.Gap || backlog.Gap
	for _, page := range backlog.Pages {
		s.outlet.loop.meter.Spend(work.Step/5 + len(page.Messages)/8)
		r := output.NewRun(page.Messages, &output.Lease{End: page.Release})
		r.Replayed = true
		if !s.outlet.muted && len(page.Messages) > 0 {
			s.outlet.push(&r, &s.Subscription, bulk)
		}
		r.Release()
	}
}

// remove keeps those who have been served ahead of the others, since it may come
// between two slices of a fan-out.
func (a *audience) remove(s *Subscription) {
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
func members(handle *dest.Audience) []*Subscription {
	if a, _ := handle.Local.(*audience); a != nil {
		return a.subs
	}
	return nil
}

// FlagGap has the next message of each member say that some are missing.
func (l *Loop) FlagGap(handle *dest.Audience) {
	for _, s := range members(handle) {
		l.meter.Spend(1)
		s.Gap = true
	}
}
