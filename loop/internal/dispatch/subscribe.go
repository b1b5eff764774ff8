package dispatch

import (
	"bytes"
	"math"
	"slices"
	"unicode/utf8"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/names"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/route"
)

// consumerWindow is how many bytes queues give a connection ahead of its socket.
const consumerWindow = 256 << 10

func (c *Conn) subscribe(f *frame.Frame) *limits.Error {
	if c.work.heldAcks.Len() > 0 {
		return errWait // they belong to the subscriptions that exist now
	}
	c.d.meter.Spend(2 * stepEffort)
	s, mode, err := c.newSubscription(f)
	if err != nil {
		return err
	}
	history, err := c.parseHistoryRequest(f)
	if err != nil {
		return err
	}
	name := []byte(s.name)
	switch {
	case route.IsTemp(name) && !route.Padded(name):
		s.name, s.owner = route.Private(c.id, name), int32(c.d.index)
		err = c.consume(s, f, mode, c.d.settings.Temp)
	case route.IsReply(name):
		err = limits.DestinationUnknown.Errorf("a reply-to name can be sent to, not subscribed to")
	case names.Wildcard(name) >= 0:
		err = c.subscribeToPattern(s, f, history)
	default:
		err = c.subscribeToName(s, f, mode, history)
	}
	if err == nil {
		c.subs.add(s)
	}
	return err
}

// newSubscription checks what every kind of SUBSCRIBE has in common.
func (c *Conn) newSubscription(f *frame.Frame) (*subscription, dest.AckMode, *limits.Error) {
	name, present := f.Get("destination")
	if !present {
		return nil, 0, noDestination(f)
	}
	id, present := f.Get("id")
	if !present {
		id = name
	}
	mode, err := parseAckMode(f)
	_, selects := f.Get("selector")
	switch most := c.d.settings.MaxSubscriptions; {
	case len(name) > limits.NameCeiling:
		err = route.CheckLength("destination", name)
	case len(id) > limits.NameCeiling:
		err = route.CheckLength("id", id)
	case selects:
		err = limits.Syntax.Errorf("selector is not supported; a destination with filter on can route by one header")
	case c.subs.get(string(id)) != nil:
		err = limits.Syntax.Errorf("subscription id %q is in use on this connection", id)
	case c.subs.count() >= most:
		err = limits.SubscriptionsFull.Errorf("this connection has the %d subscriptions of max_subscriptions", most)
	case err == nil:
		err = c.checkRoomToSubscribe()
	}
	if err != nil {
		return nil, 0, err
	}
	s := c.subscriptionWithID(id)
	s.name, s.Acks = string(name), mode != dest.AckAuto
	return s, mode, nil
}

func (c *Conn) subscriptionWithID(id []byte) *subscription {
	d := c.d
	d.scratch = frame.Header{Name: []byte("subscription"), Value: id}.Append(append(d.scratch[:0], "MESSAGE\n"...), c.out.Version)
	// One copy of the prefix serves a crowd with one id, and compares at a glance.
	if string(d.scratch) != d.lastPrefix {
		d.lastPrefix = string(d.scratch)
	}
	return &subscription{conn: c, id: string(id), Subscription: output.Subscription{Prefix: d.lastPrefix, Binary: !utf8.Valid(id)}}
}

func parseAckMode(f *frame.Frame) (dest.AckMode, *limits.Error) {
	switch mode, present := f.Get("ack"); {
	case !present || string(mode) == "auto":
		return dest.AckAuto, nil
	case string(mode) == "client":
		return dest.AckClient, nil
	case string(mode) == "client-individual":
		return dest.AckIndividual, nil
	default:
		return 0, limits.Syntax.Errorf("ack %.40q is none of auto, client and client-individual", mode)
	}
}

func parseFilter(f *frame.Frame, header string) (string, *limits.Error) {
	filter, present := f.Get("filter")
	if header == "" {
		if present {
			return "", limits.Syntax.Errorf("filter needs one destination with filter on")
		}
		return "", nil
	}
	value, ok := bytes.CutPrefix(filter, []byte(header+"="))
	if !ok {
		return "", limits.Syntax.Errorf("this destination has filter on, so SUBSCRIBE needs the header %q", "filter:"+header+"=VALUE")
	}
	return string(value), route.CheckLength("filter", value)
}

func (c *Conn) subscribeToName(s *subscription, f *frame.Frame, mode dest.AckMode, history historyRequest) *limits.Error {
	r, err := c.d.settings.Find([]byte(s.name))
	if err != nil {
		return err
	}
	s.filter, err = parseFilter(f, r.Rule.FilterHeader)
	// A client that may not read a destination learns nothing else about it.
	if blocked := c.d.settings.CheckRead(c.client(), r, s.name, s.filter); blocked != nil && (err == nil || !r.FilterUser) {
		return blocked
	}
	if err != nil {
		return err
	}
	s.owner = int32(c.d.group.layout.Owner([]byte(s.name), r))
	if r.Rule.Queue {
		return c.consume(s, f, mode, r)
	}
	if (history.asked || r.Rule.Hold > 0) && c.awaitsJoin() {
		return errWait
	}
	c.join(s, &mail.Join{
		Join:         dest.Join{Name: s.name, Filter: s.filter, Place: c.d.index, Resume: history.asked, From: history.from, Last: history.last},
		Subscription: s, Restarted: history.restarted,
	})
	return nil
}

func (c *Conn) subscribeToPattern(s *subscription, f *frame.Frame, history historyRequest) *limits.Error {
	name, loops := []byte(s.name), c.d.group.layout.Local
	literal := name[:names.Wildcard(name)]
	if !names.WellFormed(s.name) || route.Padded(name) || !c.d.settings.HasTopicsUnder(literal, false) {
		return limits.DestinationUnknown.Errorf("the wildcard %q can match no configured topic", name)
	}
	if history.explicit {
		return limits.Syntax.Errorf("since and last need one topic, not a wildcard")
	}
	if _, err := parseFilter(f, ""); err != nil {
		return err
	}
	if c.awaitsJoin() {
		return errWait
	}
	s.pattern, s.Gap, s.owner = true, history.restarted, int32(c.d.group.layout.LocalOwner(name, false))
	if len(names.Family(name)) > len(literal) { // it spans families, and so owners
		for other := range int32(loops) {
			if other != s.owner {
				twin := *s
				twin.owner, s.next = other, &twin
			}
		}
	}
	if c.d.settings.Cluster != nil && c.d.settings.HasTopicsUnder(literal, true) {
		twin := *s
		twin.owner, s.next = int32(loops), &twin
	}
	for ; s != nil; s = s.next {
		c.join(s, &mail.Join{Join: dest.Join{Name: s.name, Place: c.d.index, Pattern: true, Viewer: c.client().Viewer()}, Subscription: s})
	}
	return nil
}

// awaitsJoin reports whether a SUBSCRIBE is on its way. A replay or a wildcard can
// cost far more than its frame, so a connection asks for them one at a time, and
// max_memory and other clients get their say in between.
func (c *Conn) awaitsJoin() bool {
	return slices.ContainsFunc(c.work.flights, func(f *flight) bool { return f.joins })
}

// join asks an owner to add a subscriber. Until it answers, the connection's SENDs
// to other owners wait.
func (c *Conn) join(s *subscription, request mail.Request) {
	c.work.joining = true
	c.ask(int(s.owner), request).joins = true
}

func (c *Conn) consume(s *subscription, f *frame.Frame, mode dest.AckMode, r *route.Route) *limits.Error {
	prefetch, err := parsePrefetch(f, r.Prefetch)
	if err != nil {
		return err
	}
	window := c.subs.window()
	if window == nil {
		window = &mail.Window{Size: min(consumerWindow, c.d.settings.MaxPending/4+1)}
	}
	s.consumer = &mail.Consumer{
		Consumer: dest.Consumer{Connection: c.id, Ack: mode, Prefetch: prefetch},
		Name:     s.name, Filter: s.filter, Subscription: s, Home: c.d.index, Shares: window,
	}
	s.Progress = &output.Progress{Local: s}
	c.join(s, mail.Consume{Consumer: s.consumer})
	return nil
}

// parsePrefetch reads 0 as each header's own broker does: no limit for
// RabbitMQ's, and one at a time for ActiveMQ's.
func parsePrefetch(f *frame.Frame, otherwise int) (int, *limits.Error) {
	if n, present, err := numberHeader(f, "prefetch-count"); present {
		if n == 0 {
			n = math.MaxInt
		}
		return int(n), err
	}
	if n, present, err := numberHeader(f, "activemq.prefetchSize"); present {
		return max(1, int(n)), err
	}
	return otherwise, nil
}

// A historyRequest is what a SUBSCRIBE asks of a topic's history.
type historyRequest struct {
	asked     bool
	explicit  bool // by since or last
	restarted bool // its ids are from another run of the broker
	from      uint64
	last      int
}

func (c *Conn) parseHistoryRequest(f *frame.Frame) (historyRequest, *limits.Error) {
	since, hasSince, err := numberHeader(f, "since")
	if err != nil {
		return historyRequest{}, err
	}
	last, hasLast, err := numberHeader(f, "last")
	if err != nil {
		return historyRequest{}, err
	}
	r := historyRequest{explicit: hasSince || hasLast, last: math.MaxInt}
	epoch, hasEpoch := f.Get("epoch")
	switch g := c.d.group; {
	case hasEpoch && string(epoch) != g.epoch, hasSince && uint64(since) >= g.messageIDs.Load():
		r.restarted = true
	case hasSince:
		r.from = uint64(since) + 1
	}
	if hasLast && !r.restarted {
		r.last = int(last)
	}
	r.asked = r.explicit || r.restarted
	return r, nil
}
