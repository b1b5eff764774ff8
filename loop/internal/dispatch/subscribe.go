package dispatch

import (
	"bytes"
	"math"
	"slices"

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

func (c *Conn) subscribe(f *frame.Frame) *limits.Error {
	if c.work.heldAcks.Len() > 0 {
		return errWait // they belong to the subscriptions that exist now
	}
	c.d.meter.Spend(2 * work.Step)
	s, mode, err := c.newSubscription(f)
	if err != nil {
		return err
	}
	history, err := c.parseHistoryRequest(f)
	if err != nil {
		return err
	}
	d, who := c.d, c.subscriber(s.ID)
	who.Acks = s.Acks
	d.group.hints.Name(&d.dialect, []byte(s.Name))
	sources, err := d.dialect.Subscribe(make([]dialect.Source, 0, 1), f, s.Name, who)
	if err != nil {
		return err
	}
	plan := subscribing{conn: c, frame: f, mode: mode, history: history, blank: *s, unused: s, window: c.out.Subs.Window()}
	for i := range sources {
		if err := plan.add(&sources[i]); err != nil {
			return err
		}
	}
	if plan.costly && c.awaitsJoin() {
		return errWait
	}
	for i, part := range plan.parts {
		if i > 0 {
			plan.parts[i-1].Next = part.Subscription
		}
		c.join(part.Subscription, part.request)
	}
	c.out.Subs.Add(s)
	return nil
}

func (c *Conn) subscriber(id string) dialect.Subscriber {
	return dialect.Subscriber{Session: c.id, Seq: c.seq, ClientID: c.clientID(), ID: id}
}

// newSubscription checks what every kind of SUBSCRIBE has in common.
func (c *Conn) newSubscription(f *frame.Frame) (*fanout.Subscription, dest.AckMode, *limits.Error) {
	name, present := f.Get("destination")
	if !present {
		return nil, 0, noDestination(f)
	}
	id, present := f.Get("id")
	if !present {
		id = name
	}
	mode, err := parseAckMode(f)
	switch most := c.d.settings.MaxSubscriptions; {
	case len(name) > limits.NameCeiling:
		err = route.CheckLength("destination", name)
	case len(id) > limits.NameCeiling:
		err = route.CheckLength("id", id)
	case c.out.Subs.Get(string(id)) != nil:
		err = limits.Syntax.Errorf("subscription id %q is in use on this connection", id)
	case c.out.Subs.Count() >= most:
		err = limits.SubscriptionsFull.Errorf("this connection has the %d subscriptions of max_subscriptions", most)
	case err == nil:
		err = c.checkRoomToSubscribe()
	}
	if err != nil {
		return nil, 0, err
	}
	s := c.out.NewSubscription(id)
	s.Name, s.Acks = string(name), mode != dest.AckAuto
	return s, mode, nil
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

// awaitsJoin reports whether a SUBSCRIBE is on its way. A replay or a wildcard can
// cost far more than its frame, so a connection asks for them one at a time, and
// max_memory and other clients get their say in between.
func (c *Conn) awaitsJoin() bool {
	return slices.ContainsFunc(c.work.flights, func(f *flight) bool { return f.joins })
}

// join asks an owner to add a subscriber. Until it answers, the connection's SENDs
// to other owners wait.
func (c *Conn) join(s *fanout.Subscription, request mail.Request) {
	c.work.joining = true
	c.ask(int(s.Owner), request).joins = true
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

// attend tells the watchers of a topic with presence on that the subscription has
// begun, or with -1 that it has ended.
func (c *Conn) attend(s *fanout.Subscription, change int) {
	d := c.d
	if !d.settings.HasPresence || s.Pattern || s.Feed() != nil && s.Feed().Pattern {
		return
	}
	room := []byte(route.PresencePrefix + s.Topic())
	if r := d.settings.Lookup(room); r != nil && r.Watches {
		attend := mail.Attend{Room: string(room), Session: c.id, User: c.identity.Name(), Change: change}
		d.port.Send(d.group.layout.Owner(room, r), mail.Notice{Session: c.id, Request: attend})
	}
}
