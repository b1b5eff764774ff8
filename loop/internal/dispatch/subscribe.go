package dispatch

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/names"
	"xtomp/limits"
)

// consumerWindow is how many bytes a queue gives a consumer ahead of its socket.
const consumerWindow = 256 << 10

func (c *Conn) subscribe(f *frame.Frame) *limits.Error {
	if c.session.heldAcks.Len() > 0 {
		return errWait // they belong to the subscriptions that exist now
	}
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
	case isTempName(name) && !padded(name):
		s.name, s.owner = c.privateName(name), int32(c.d.index)
		err = c.consume(s, f, mode, c.d.settings.temp)
	case isReplyName(name):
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
		err = checkLength("destination", name)
	case len(id) > limits.NameCeiling:
		err = checkLength("id", id)
	case selects:
		err = limits.Syntax.Errorf("selector is not supported; a destination with filter on can route by one header")
	case c.subs.get(string(id)) != nil:
		err = limits.Syntax.Errorf("subscription id %q is in use on this connection", id)
	case c.subs.count() >= most:
		err = limits.SubscriptionsFull.Errorf("this connection has the %d subscriptions of max_subscriptions", most)
	}
	if err != nil {
		return nil, 0, err
	}
	s := c.subscriptionWithID(id)
	s.name, s.acks = string(name), mode != dest.AckAuto
	return s, mode, nil
}

func (c *Conn) subscriptionWithID(id []byte) *subscription {
	d := c.d
	d.scratch = frame.Header{Name: []byte("subscription"), Value: id}.Append(append(d.scratch[:0], "MESSAGE\n"...), c.version)
	// One copy of the prefix serves a crowd with one id, and compares at a glance.
	if string(d.scratch) != d.lastPrefix {
		d.lastPrefix = string(d.scratch)
	}
	return &subscription{conn: c, id: string(id), prefix: d.lastPrefix, binary: !utf8.Valid(id)}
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
	return string(value), checkLength("filter", value)
}

func (c *Conn) subscribeToName(s *subscription, f *frame.Frame, mode dest.AckMode, history historyRequest) *limits.Error {
	r, err := c.d.settings.find([]byte(s.name))
	if err != nil {
		return err
	}
	s.filter, err = parseFilter(f, r.rule.FilterHeader)
	// A client that may not read a destination learns nothing else about it.
	if blocked := c.checkRead(r, s.name, s.filter); blocked != nil && (err == nil || !r.FilterUser) {
		return blocked
	}
	if err != nil {
		return err
	}
	s.owner = int32(c.d.group.ownerOf([]byte(s.name), r))
	if r.rule.Queue {
		return c.consume(s, f, mode, r)
	}
	if (history.asked || r.rule.Hold > 0) && c.awaitsJoin() {
		return errWait
	}
	j := dest.Join{Name: s.name, Filter: s.filter, Place: c.d.index, Resume: history.asked, From: history.from, Last: history.last}
	c.join(s, history.from, func(t *dest.Table) (*dest.Audience, dest.Backlog, *limits.Error) {
		a, backlog, err := t.Join(j)
		backlog.Gap = backlog.Gap && history.from > 0 || history.restarted
		return a, backlog, err
	})
	return nil
}

func (c *Conn) subscribeToPattern(s *subscription, f *frame.Frame, history historyRequest) *limits.Error {
	name, loops := []byte(s.name), c.d.group.local
	literal := name[:names.Wildcard(name)]
	if !names.WellFormed(s.name) || padded(name) || !c.d.settings.hasTopicsUnder(literal, false) {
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
	s.pattern, s.gap, s.owner = true, history.restarted, int32(c.d.group.localOwner(name, false))
	if len(names.Family(name)) > len(literal) { // it spans families, and so owners
		for other := range int32(loops) {
			if other != s.owner {
				twin := *s
				twin.owner, s.next = other, &twin
			}
		}
	}
	if c.d.settings.Cluster != nil && c.d.settings.hasTopicsUnder(literal, true) {
		twin := *s
		twin.owner, s.next = int32(loops), &twin
	}
	pattern, place, who := s.name, c.d.index, c.viewer()
	for ; s != nil; s = s.next {
		c.join(s, 0, func(t *dest.Table) (*dest.Audience, dest.Backlog, *limits.Error) {
			return t.JoinPattern(pattern, place, who), dest.Backlog{}, nil
		})
	}
	return nil
}

// hasTopicsUnder reports whether a name that starts so could be a topic, or a shared one.
func (s *Settings) hasTopicsUnder(literal []byte, shared bool) bool {
	if r := s.routes.FindTemplate(literal); r != nil && !r.rule.Queue && (r.Shared || !shared) {
		return true
	}
	for _, d := range s.Destinations {
		// "a.#" matches "a" itself, and no wildcard stands for a slash.
		rest, under := strings.CutPrefix(d.Name+".", string(literal))
		if under && !strings.Contains(rest, "/") && d.MinDelivery != 1 && (d.Shared || !shared) {
			return true
		}
	}
	return false
}

// awaitsJoin reports whether a SUBSCRIBE is on its way. A replay or a wildcard can
// cost far more than its frame, so a connection asks for them one at a time, and
// max_memory and other clients get their say in between.
func (c *Conn) awaitsJoin() bool {
	return slices.ContainsFunc(c.session.flights, func(f *flight) bool { return f.joins })
}

// join asks an owner to add a topic's subscriber. The answer travels in order
// with the topic's messages, which is what makes the join seamless. If it is
// not 0, from is the first message id that the subscriber wants.
func (c *Conn) join(s *subscription, from uint64, add func(*dest.Table) (*dest.Audience, dest.Backlog, *limits.Error)) {
	home := c.d.index
	c.session.joining = true
	c.ask(int(s.owner), func(owner *Dispatcher, _ *batch) *limits.Error {
		a, backlog, err := add(&owner.table)
		if err == nil {
			for _, page := range backlog.Pages {
				owner.effort += 2 * len(page.Messages)
			}
			if owner.shared != nil {
				complete := owner.shared.watch(s.name, a)
				spansAHole := len(backlog.Pages) > 0 && backlog.Pages[0].Messages[0].ID < complete
				backlog.Gap = backlog.Gap || from > 0 && from <= complete || spansAHole
			}
			owner.sendParcels()
			owner.post(home, func(d *Dispatcher) { d.startSubscription(s, a, backlog) })
		}
		return err
	}).joins = true
}

func (c *Conn) consume(s *subscription, f *frame.Frame, mode dest.AckMode, r *route) *limits.Error {
	prefetch, err := parsePrefetch(f, r.Prefetch)
	if err != nil {
		return err
	}
	s.consumer = &consumer{Consumer: dest.Consumer{
		Connection: c.id, Ack: mode, Prefetch: prefetch, Local: s,
		Window: min(consumerWindow, c.d.settings.MaxPending/4+1),
	}}
	home := c.d.index
	c.session.joining = true
	c.ask(int(s.owner), func(owner *Dispatcher, _ *batch) *limits.Error {
		err := owner.table.Consume(s.name, s.filter, &s.consumer.Consumer)
		if err == nil {
			if owner.shared != nil {
				owner.shared.enter(s, r)
			}
			owner.post(home, func(*Dispatcher) { s.joined = true })
		}
		return err
	}).joins = true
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
