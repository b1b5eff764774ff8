package intent

import (
	"strings"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/names"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/route"
)

// A planner makes the plan for one SUBSCRIBE.
type planner struct {
	*Reader
	Plan
	client  Client
	frame   *frame.Frame
	mode    dest.AckMode
	history historyRequest
	window  *mail.Window

	blank  fanout.Subscription  // what all parts have in common
	unused *fanout.Subscription // the first part, until it is planned
}

// A place is a source, with what the configuration says about it.
type place struct {
	*dialect.Source
	// route is its block. For a pattern, that is the nearest.
	route           *route.Route
	filter          string
	pattern, shared bool
}

func (p *planner) add(source *dialect.Source) *limits.Error {
	at, err := p.locate(source)
	if err != nil {
		return err
	}
	if err := at.checkOptions(); err != nil {
		return err
	}
	if at.Selector != nil {
		p.Meter.Spend(at.Selector.Size() / 8)
	}
	layout := p.Layout
	if p.Dialect.Foreign && p.blank.Acks && (at.shared || at.Browse || !at.route.Rule.Queue && !at.feeds()) {
		p.AcksFreely = true
	}
	name := []byte(at.Native)
	switch {
	case at.feeds():
		return p.consumeFed(at)
	case at.pattern && at.Queues:
		p.Costly = true
		return p.consume(at, at.Native, layout.LocalOwner(name, true))
	case at.pattern:
		p.joinPattern(at)
		return nil
	}
	owner := layout.Owner(name, at.route)
	if p.Settings.TempRoute(name) != nil {
		at.Native, owner = route.Private(p.client.Session, name), p.Loop
	}
	if at.route.Rule.Queue {
		return p.consume(at, at.Native, owner)
	}
	p.Costly = p.Costly || p.history.asked || at.route.Rule.Hold > 0 || at.route.LastValue
	j := p.join(at, owner)
	j.Resume, j.From, j.Last, j.Restarted = p.history.asked, p.history.from, p.history.last, p.history.restarted
	return nil
}

// locate finds a source in the configuration, and checks that the client may read it.
func (p *planner) locate(source *dialect.Source) (at place, err *limits.Error) {
	settings, name := p.Settings, []byte(source.Native)
	at.Source = source
	switch temp := settings.TempRoute(name); {
	case temp != nil && !route.Padded(name):
		at.route = temp
		return at, settings.CheckTemp(p.client.Client, name)
	case route.IsReply(name):
		return at, limits.DestinationUnknown.Errorf("a reply-to name can be sent to, not subscribed to")
	case route.IsHidden(name):
		return at, limits.Blocked.Errorf("%q is a subscription queue's own name, which only operators can use", name)
	case names.Wildcard(name) >= 0:
		return p.locatePattern(source)
	}
	if at.route, err = settings.Find(name); err != nil {
		return at, err
	}
	at.shared = at.route.Shared
	at.filter, err = parseFilter(p.frame, at.route.Rule.FilterHeader)
	// A client that may not read a destination learns nothing else about it.
	if blocked := settings.CheckRead(p.client.Client, at.route, at.Native, at.filter); blocked != nil && (err == nil || !at.route.FilterUser) {
		return at, blocked
	}
	return at, err
}

// mostAfterHash bounds the segments of a pattern that must be tried at every place in a name.
const mostAfterHash = 8

// locatePattern checks no right, since a pattern skips what it may not show.
func (p *planner) locatePattern(source *dialect.Source) (place, *limits.Error) {
	name := []byte(source.Native)
	_, afterHash, _ := strings.Cut(strings.ReplaceAll(source.Native, "/#.", ".#."), ".#.")
	reach := p.Settings.Reach(name, source.Queues)
	at := place{Source: source, route: reach.First, pattern: true, shared: reach.Shared}
	switch {
	case !names.WellFormed(at.Native) || route.Padded(name) || reach.First == nil:
		return at, limits.DestinationUnknown.Errorf("the wildcard %q can match no configured %s", name, route.KindOf(&dest.Rule{Queue: at.Queues}))
	case strings.Count(afterHash, ".") >= mostAfterHash:
		return at, limits.Syntax.Errorf("the wildcard %q has more than %d segments after a #", name, mostAfterHash)
	case p.history.explicit:
		return at, limits.Syntax.Errorf("since and last need one topic, not a wildcard")
	}
	_, err := parseFilter(p.frame, "")
	return at, err
}

func (at place) feeds() bool { return at.Queue.Declaration != nil && at.Queue.Feed != nil }

// checkOptions refuses what cannot work at this kind of place.
func (at place) checkOptions() *limits.Error {
	rule, wanted := &at.route.Rule, ""
	// These give each subscriber their messages by rules of their own.
	special := rule.Hold > 0 && !at.pattern || at.route.Watches
	oneQueue := at.feeds() || rule.Queue && !at.pattern
	switch {
	case at.feeds() && (at.shared || special || rule.Queue):
		wanted = "a subscription queue"
	case at.Queues && at.shared:
		wanted = "a wildcard on queues"
	case at.Selector != nil && (special || at.shared && rule.Queue):
		wanted = "a selector"
	case at.NoLocal && (special || at.shared):
		wanted = "leaving out the connection's own messages"
	case at.Exclusive && (at.shared || !oneQueue):
		wanted = "an exclusive consumer"
	case at.Browse && (at.shared || !oneQueue):
		wanted = "browsing"
	default:
		return nil
	}
	kind := route.KindOf(rule)
	if at.route.Watches {
		kind = "presence name"
	} else if at.shared {
		kind = "shared " + kind
	}
	if at.pattern {
		kind = "wildcard that can match a " + kind
	}
	return limits.Syntax.Errorf("%s cannot work on %q, which is a %s", wanted, at.Native, kind)
}

// newPart returns a subscription to one name at one owner.
func (p *planner) newPart(at place, name string, owner int) *fanout.Subscription {
	s := p.unused
	if p.unused = nil; s == nil {
		s = new(fanout.Subscription)
		*s = p.blank
	}
	s.Name, s.Filter, s.Owner, s.Pattern = name, at.filter, int32(owner), at.pattern && !at.feeds()
	if at.Selector != nil {
		s.SetSelectorSize(at.Selector.Size())
	}
	return s
}

func (p *planner) join(at place, owner int) *mail.Join {
	s := p.newPart(at, at.Native, owner)
	j := &mail.Join{Join: dest.Join{Name: s.Name, Filter: s.Filter, Place: p.Loop, Selector: at.Selector, Pattern: at.pattern}}
	j.Joined.Subscription = s
	if at.NoLocal {
		j.Except = p.client.Session
	}
	if at.pattern {
		s.Gap, j.Viewer = p.history.restarted, p.client.Viewer()
	}
	p.Parts = append(p.Parts, Part{s, j})
	return j
}

// joinPattern joins at each owner that could have a topic which matches.
func (p *planner) joinPattern(at place) {
	layout, name := p.Layout, []byte(at.Native)
	p.Costly = true
	first := layout.LocalOwner(name, false)
	p.join(at, first)
	if spansFamilies := len(names.Family(name)) > names.Wildcard(name); spansFamilies && !layout.TopicsTogether {
		for owner := range layout.Local {
			if owner != first {
				p.join(at, owner)
			}
		}
	}
	if at.shared {
		p.join(at, layout.Local)
	}
}

// consumeFed consumes the subscription queue that a topic or pattern feeds.
func (p *planner) consumeFed(at place) *limits.Error {
	settings, layout, q := p.Settings, p.Layout, at.Queue
	switch {
	case !layout.TopicsTogether:
		return limits.Syntax.Errorf("subscription queues need a restart, since compat was turned on by a reload")
	case p.history.explicit:
		return limits.Syntax.Errorf("since and last cannot work on a subscription queue")
	}
	own, err := settings.Find([]byte(q.Name))
	if err != nil {
		return err
	}
	if !own.Hidden {
		if err := settings.CheckRead(p.client.Client, own, q.Name, ""); err != nil {
			return err
		}
		if !own.Rule.Queue || own.Shared || own.Filter {
			return limits.Syntax.Errorf("a topic cannot feed %q, which is a %s", q.Name, settings.Kind(q.Name))
		}
	}
	q.Like, q.Feed.Filter, q.Feed.Viewer = at.Native, at.filter, p.client.Viewer()
	if at.pattern {
		q.Like, p.Costly = at.route.Name, true
	}
	at.filter = ""
	return p.consume(at, q.Name, layout.LocalOwner([]byte(q.Name), false))
}

func (p *planner) consume(at place, queue string, owner int) *limits.Error {
	prefetch, err := p.Dialect.Prefetch(p.frame, at.route.Prefetch)
	if err != nil {
		return err
	}
	if err := p.adopt(p.client, at.Queue); err != nil {
		return err
	}
	if p.window == nil {
		p.window = &mail.Window{Size: min(consumerWindow, p.Settings.MaxPending/4+1)}
	}
	s := p.newPart(at, queue, owner)
	s.Progress = &output.Progress{Local: s}
	s.Consumer = &mail.Consumer{
		Consumer: dest.Consumer{
			Connection: p.client.Session, Ack: p.mode, Prefetch: prefetch, Declaration: at.Queue.Declaration,
			Viewer: p.client.Viewer(), User: p.client.Identity.Name(),
			Selector: at.Selector, NoLocal: at.NoLocal, Exclusive: at.Exclusive, Browse: at.Browse, NackOne: at.NackOne, Pattern: s.Pattern,
		},
		Name: s.Name, Filter: s.Filter, Subscription: s, Home: p.Loop, Shares: p.window, Paused: p.Dialect.ReceiptFirst && !at.shared,
	}
	p.Parts = append(p.Parts, Part{s, mail.Consume{Consumer: s.Consumer, Existing: at.Existing && !at.shared}})
	return nil
}
