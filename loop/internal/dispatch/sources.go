package dispatch

import (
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

// A subscribing is the plan for one SUBSCRIBE: a part for each source and owner.
// Nothing is mailed until every source has been checked.
type subscribing struct {
	conn    *Conn
	frame   *frame.Frame
	mode    dest.AckMode
	history historyRequest
	window  *mail.Window

	blank  fanout.Subscription  // what all parts have in common
	unused *fanout.Subscription // the first part, until it is planned
	parts  []plannedPart
	costly bool // it may cost far more than its frame
}

type plannedPart struct {
	*fanout.Subscription
	request mail.Request
}

// A place is a source, with what the configuration says about it.
type place struct {
	*dialect.Source
	// route is its block. For a pattern, that is the nearest.
	route           *route.Route
	filter          string
	pattern, shared bool
}

func (p *subscribing) add(source *dialect.Source) *limits.Error {
	at, err := p.locate(source)
	if err != nil {
		return err
	}
	if err := at.checkOptions(); err != nil {
		return err
	}
	if at.Selector != nil {
		p.conn.d.meter.Spend(at.Selector.Size() / 8)
	}
	c, layout := p.conn, p.conn.d.group.layout
	if c.d.dialect.Foreign && p.blank.Acks && (at.shared || at.Browse || !at.route.Rule.Queue && !at.feeds()) {
		c.needExtra().acksFreely = true
	}
	name := []byte(at.Native)
	switch {
	case at.feeds():
		return p.consumeFed(at)
	case at.pattern && at.Queues:
		p.costly = true
		return p.consume(at, at.Native, layout.LocalOwner(name, true))
	case at.pattern:
		p.joinPattern(at)
		return nil
	}
	owner := layout.Owner(name, at.route)
	if c.d.settings.TempRoute(name) != nil {
		at.Native, owner = route.Private(c.id, name), c.d.index
	}
	if at.route.Rule.Queue {
		return p.consume(at, at.Native, owner)
	}
	p.costly = p.costly || p.history.asked || at.route.Rule.Hold > 0 || at.route.LastValue
	j := p.join(at, owner)
	j.Resume, j.From, j.Last, j.Restarted = p.history.asked, p.history.from, p.history.last, p.history.restarted
	return nil
}

// locate finds a source in the configuration, and checks that the client may read it.
func (p *subscribing) locate(source *dialect.Source) (at place, err *limits.Error) {
	c, name := p.conn, []byte(source.Native)
	settings := c.d.settings
	at.Source = source
	switch temp := settings.TempRoute(name); {
	case temp != nil && !route.Padded(name):
		at.route = temp
		return at, settings.CheckTemp(c.client(), name)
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
	if blocked := settings.CheckRead(c.client(), at.route, at.Native, at.filter); blocked != nil && (err == nil || !at.route.FilterUser) {
		return at, blocked
	}
	return at, err
}

// locatePattern checks no right, since a pattern skips what it may not show.
func (p *subscribing) locatePattern(source *dialect.Source) (place, *limits.Error) {
	name := []byte(source.Native)
	reach := p.conn.d.settings.Reach(name, source.Queues)
	at := place{Source: source, route: reach.First, pattern: true, shared: reach.Shared}
	switch {
	case !names.WellFormed(at.Native) || route.Padded(name) || reach.First == nil:
		return at, limits.DestinationUnknown.Errorf("the wildcard %q can match no configured %s", name, route.KindOf(&dest.Rule{Queue: at.Queues}))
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
func (p *subscribing) newPart(at place, name string, owner int) *fanout.Subscription {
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

func (p *subscribing) join(at place, owner int) *mail.Join {
	c, s := p.conn, p.newPart(at, at.Native, owner)
	j := &mail.Join{Subscription: s, Join: dest.Join{Name: s.Name, Filter: s.Filter, Place: c.d.index, Selector: at.Selector, Pattern: at.pattern}}
	if at.NoLocal {
		j.Except = c.id
	}
	if at.pattern {
		s.Gap, j.Viewer = p.history.restarted, c.client().Viewer()
	}
	p.parts = append(p.parts, plannedPart{s, j})
	return j
}

// joinPattern joins at each owner that could have a topic which matches.
func (p *subscribing) joinPattern(at place) {
	layout, name := p.conn.d.group.layout, []byte(at.Native)
	p.costly = true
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
func (p *subscribing) consumeFed(at place) *limits.Error {
	c, q := p.conn, at.Queue
	settings, layout := c.d.settings, c.d.group.layout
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
		if err := settings.CheckRead(c.client(), own, q.Name, ""); err != nil {
			return err
		}
		if !own.Rule.Queue || own.Shared || own.Filter {
			return limits.Syntax.Errorf("a topic cannot feed %q, which is a %s", q.Name, settings.Kind(q.Name))
		}
	}
	q.Like, q.Feed.Filter, q.Feed.Viewer = at.Native, at.filter, c.client().Viewer()
	if at.pattern {
		q.Like, p.costly = at.route.Name, true
	}
	at.filter = ""
	return p.consume(at, q.Name, layout.LocalOwner([]byte(q.Name), false))
}

func (p *subscribing) consume(at place, queue string, owner int) *limits.Error {
	c := p.conn
	prefetch, err := c.d.dialect.Prefetch(p.frame, at.route.Prefetch)
	if err != nil {
		return err
	}
	if err := c.adopt(at.Queue); err != nil {
		return err
	}
	if p.window == nil {
		p.window = &mail.Window{Size: min(consumerWindow, c.d.settings.MaxPending/4+1)}
	}
	s := p.newPart(at, queue, owner)
	s.Progress = &output.Progress{Local: s}
	s.Consumer = &mail.Consumer{
		Consumer: dest.Consumer{
			Connection: c.id, Ack: p.mode, Prefetch: prefetch, Declaration: at.Queue.Declaration,
			Viewer: c.client().Viewer(), User: c.identity.Name(),
			Selector: at.Selector, NoLocal: at.NoLocal, Exclusive: at.Exclusive, Browse: at.Browse, NackOne: at.NackOne, Pattern: s.Pattern,
		},
		Name: s.Name, Filter: s.Filter, Subscription: s, Home: c.d.index, Shares: p.window, Paused: c.d.dialect.ReceiptFirst && !at.shared,
	}
	p.parts = append(p.parts, plannedPart{s, mail.Consume{Consumer: s.Consumer, Existing: at.Existing && !at.shared}})
	return nil
}

// adopt makes a declaration this client's, if it has the right to send what that can cause to be sent.
func (c *Conn) adopt(q dialect.Queue) *limits.Error {
	if q.Declaration == nil {
		return nil
	}
	for _, name := range q.Writes {
		if err := c.d.settings.CheckWriteAll(c.client(), name); err != nil {
			return err
		}
	}
	q.Connection, q.User = c.id, c.identity.Name()
	// Otherwise a client that may only write could have others' messages dead-lettered to itself.
	q.OnlyAgrees = (q.Arguments.DeadLetter != "" || q.Exclusive || q.AutoDelete) && q.Feed == nil && !c.d.settings.MayView(c.client().Viewer(), q.Name)
	if q.Exclusive {
		c.needExtra().ownsQueues = true
	}
	return nil
}
