package intent

import (
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/route"
)

// Unsubscribe returns the subscription that is to end and the subscription queue
// that is to be removed. There may be either, both or neither.
func (r *Reader) Unsubscribe(c Client, subs *fanout.Subscriptions, f *frame.Frame) (s *fanout.Subscription, queue string, err *limits.Error) {
	id, byID := f.Get("id")
	name, named := f.Get("destination")
	if !byID && !named {
		return nil, "", limits.IDRequired.Errorf("UNSUBSCRIBE needs an id or destination header")
	}
	if !byID {
		id = name
	}
	if err := route.CheckLength("id", id); err != nil {
		return nil, "", err
	}
	s = subs.Get(string(id))
	if s == nil && named {
		s = subs.Get(string(name)) // one that was made without an id
	}
	if s == nil && !byID {
		s = r.subscriptionTo(c, subs, name)
	}
	var fed string
	if s != nil && s.Feed() != nil {
		fed = s.Name
	}
	removal, err := r.Dialect.Unsubscribe(f, c.subscriber(string(id)), s != nil, fed)
	if removal.Detached && removal.Queue == fed {
		s = nil
	}
	return s, removal.Queue, err
}

// subscriptionTo returns the client's subscription to a destination, or nil.
func (r *Reader) subscriptionTo(c Client, subs *fanout.Subscriptions, name []byte) *fanout.Subscription {
	r.Meter.Spend(subs.Count())
	if r.Settings.TempRoute(name) != nil {
		return subs.To(route.Private(c.Session, name))
	}
	parts, err := r.Dialect.Names(frame.Subscribe, string(name))
	if err != nil {
		return nil
	}
	return subs.To(parts[0].Native)
}
