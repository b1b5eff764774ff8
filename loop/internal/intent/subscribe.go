package intent

import (
	"bytes"
	"math"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// consumerWindow is how many bytes queues give a connection ahead of its socket.
const consumerWindow = 256 << 10

// A Plan is one SUBSCRIBE, as a part for each source and owner. Every source has been checked.
type Plan struct {
	// Parts are linked, and the first stands for them all.
	Parts []Part
	// Costly says that it may cost far more than its frame, as a replay or a wildcard can.
	Costly bool
	// AcksFreely says that the client will owe ACKs that no owner knows of.
	AcksFreely bool
}

// A Part is a subscription at one owner, and the request that begins it there.
type Part struct {
	*fanout.Subscription
	Request mail.Request
}

// Subscribe plans a subscription for the client's outlet.
func (r *Reader) Subscribe(c Client, out *fanout.Outlet, f *frame.Frame) (Plan, *limits.Error) {
	r.Meter.Spend(2 * work.Step)
	s, mode, err := r.newSubscription(out, f)
	if err != nil {
		return Plan{}, err
	}
	history, err := r.parseHistoryRequest(f)
	if err != nil {
		return Plan{}, err
	}
	who := c.subscriber(s.ID)
	who.Acks = s.Acks
	r.Hints.Name(&r.Dialect, []byte(s.Name))
	sources, err := r.Dialect.Subscribe(make([]dialect.Source, 0, 1), f, s.Name, who)
	if err != nil {
		return Plan{}, err
	}
	p := planner{Reader: r, client: c, frame: f, mode: mode, history: history, blank: *s, unused: s, window: out.Subs.Window()}
	for i := range sources {
		if err := p.add(&sources[i]); err != nil {
			return Plan{}, err
		}
	}
	for i, part := range p.Parts[1:] {
		p.Parts[i].Next = part.Subscription
	}
	return p.Plan, nil
}

// newSubscription checks what every kind of SUBSCRIBE has in common.
func (r *Reader) newSubscription(out *fanout.Outlet, f *frame.Frame) (*fanout.Subscription, dest.AckMode, *limits.Error) {
	name, present := f.Get("destination")
	if !present {
		return nil, 0, NoDestination(f)
	}
	id, present := f.Get("id")
	if !present {
		id = name
	}
	mode, err := parseAckMode(f)
	switch most := r.Settings.MaxSubscriptions; {
	case len(name) > limits.NameCeiling:
		err = route.CheckLength("destination", name)
	case len(id) > limits.NameCeiling:
		err = route.CheckLength("id", id)
	case out.Subs.Get(string(id)) != nil:
		err = limits.Syntax.Errorf("subscription id %q is in use on this connection", id)
	case out.Subs.Count() >= most:
		err = limits.SubscriptionsFull.Errorf("this connection has the %d subscriptions of max_subscriptions", most)
	case err == nil:
		err = r.checkRoomToSubscribe(&out.Subs, f)
	}
	if err != nil {
		return nil, 0, err
	}
	s := out.NewSubscription(id)
	s.Name, s.Acks = string(name), mode != dest.AckAuto
	return s, mode, nil
}

// checkRoomToSubscribe bounds the subscriptions that are too light to be cut for.
// A connection's first few always fit if they are small, so that consumers can drain a full broker.
func (r *Reader) checkRoomToSubscribe(subs *fanout.Subscriptions, f *frame.Frame) *limits.Error {
	m := r.Memory
	selector, _ := f.Get("selector") // which takes up to a hundred times its text
	small := subs.Count() < 16 && subs.Cost() < 64<<10 && len(selector) <= 256
	if !small && m.Exceeded() && !m.Crowded() && m.UsedFor(limits.Working) > m.Limit()/4 {
		return limits.QueueFull.Errorf("there is no room for this subscription under the %d bytes of max_memory", m.Limit())
	}
	return nil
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

// A historyRequest is what a SUBSCRIBE asks of a topic's history.
type historyRequest struct {
	asked     bool
	explicit  bool // by since or last
	restarted bool // its ids are from another run of the broker
	from      uint64
	last      int
}

func (r *Reader) parseHistoryRequest(f *frame.Frame) (historyRequest, *limits.Error) {
	since, hasSince, err := numberHeader(f, "since")
	if err != nil {
		return historyRequest{}, err
	}
	last, hasLast, err := numberHeader(f, "last")
	if err != nil {
		return historyRequest{}, err
	}
	h := historyRequest{explicit: hasSince || hasLast, last: math.MaxInt}
	epoch, hasEpoch := f.Get("epoch")
	switch {
	case hasEpoch && string(epoch) != r.Replies.Epoch(), hasSince && uint64(since) >= r.MessageIDs.Load():
		h.restarted = true
	case hasSince:
		h.from = uint64(since) + 1
	}
	if hasLast && !h.restarted {
		h.last = int(last)
	}
	h.asked = h.explicit || h.restarted
	return h, nil
}

// Recheck says why the client could not make one part of a subscription now, if it could
// not. A wildcard needs no right, since it skips what it may not show.
func (r *Reader) Recheck(c Client, s *fanout.Subscription) *limits.Error {
	name := []byte(s.Name)
	if route.IsReply(name) {
		_, temp := route.SplitPrivate(name)
		return r.Settings.CheckTemp(c.Client, temp)
	}
	if r.Layout.Clustered && r.missesShared(s) {
		return limits.Blocked.Errorf("a reload has added a shared destination that %q matches, so subscribe again", s.Topic())
	}
	if block := r.Settings.Lookup(name); block != nil && !s.Pattern && !block.Hidden {
		return r.Settings.CheckRead(c.Client, block, s.Name, s.Filter)
	}
	return nil
}

// missesShared reports whether a wildcard can match a shared destination, and was not joined at the cluster's loop.
func (r *Reader) missesShared(s *fanout.Subscription) bool {
	if f := s.Feed(); f != nil && f.Pattern {
		return r.Settings.Reach([]byte(f.Topic), false).Shared
	}
	for part := s; part != nil && part.Name == s.Name; part = part.Next {
		if !part.Pattern || int(part.Owner) == r.Layout.Local {
			return false
		}
	}
	return r.Settings.Reach([]byte(s.Name), s.Consumer != nil).Shared
}
