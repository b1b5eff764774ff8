package dispatch

import (
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

func (c *Conn) unsubscribe(f *frame.Frame) *limits.Error {
	id, byID := f.Get("id")
	name, named := f.Get("destination")
	if !byID && !named {
		return limits.IDRequired.Errorf("UNSUBSCRIBE needs an id or destination header")
	}
	if !byID {
		id = name
	}
	if err := route.CheckLength("id", id); err != nil {
		return err
	}
	s := c.out.Subs.Get(string(id))
	if s == nil && named {
		s = c.out.Subs.Get(string(name)) // one that was made without an id
	}
	if s == nil && !byID {
		s = c.subscriptionTo(name)
	}
	var fed string
	if s != nil && s.Feed() != nil {
		fed = s.Name
	}
	removal, err := c.d.dialect.Unsubscribe(f, c.subscriber(string(id)), s != nil, fed)
	if err != nil {
		return err
	}
	if s != nil && (!removal.Detached || removal.Queue != fed) {
		if err := c.detach(s); err != nil {
			return err
		}
	}
	if removal.Queue != "" {
		c.ask(c.d.group.layout.LocalOwner([]byte(removal.Queue), false), mail.Delete{Name: removal.Queue, User: c.identity.Name()})
	}
	return nil
}

// detach ends a subscription at its client's wish.
func (c *Conn) detach(s *fanout.Subscription) *limits.Error {
	if c.work.heldAcks.Len() > 0 {
		return errWait // they may be for its messages
	}
	for part := s; part != nil; part = part.Next {
		if !part.Joined {
			return errWait
		}
	}
	if s.Acks && c.d.dialect.LateAcks {
		c.needExtra().acksFreely = true
	}
	c.retire(s, true)
	for ; s != nil; s = s.Next {
		s.Withdraw()
	}
	return nil
}

// subscriptionTo returns the connection's subscription to a destination, or nil.
func (c *Conn) subscriptionTo(name []byte) *fanout.Subscription {
	c.d.meter.Spend(c.out.Subs.Count())
	if c.d.settings.TempRoute(name) != nil {
		return c.out.Subs.To(route.Private(c.id, name))
	}
	parts, err := c.d.dialect.Names(frame.Subscribe, string(name))
	if err != nil {
		return nil
	}
	return c.out.Subs.To(parts[0].Native)
}

// recheckSubscription says why the client could not make this subscription now, if it could
// not. Only the owner knows what feeds a queue, and it answers later.
func (c *Conn) recheckSubscription(s *fanout.Subscription) *limits.Error {
	name := []byte(s.Name)
	settings, layout := c.d.settings, c.d.group.layout
	if route.IsReply(name) {
		_, temp := route.SplitPrivate(name)
		return settings.CheckTemp(c.client(), temp)
	}
	if s.Consumer != nil && layout.TopicsTogether && int(s.Owner) < layout.Local {
		s.Tell(mail.Recheck{Consumer: s.Consumer, Viewer: c.client().Viewer()})
	}
	if r := settings.Lookup(name); r != nil && !s.Pattern && !r.Hidden {
		return settings.CheckRead(c.client(), r, s.Name, s.Filter)
	}
	return nil
}

// retire ends a subscription here at once, and at its owners by mail.
func (c *Conn) retire(s *fanout.Subscription, orderly bool) {
	s.End(orderly, func(part *fanout.Subscription, r mail.Request) {
		c.cleanUp(int(part.Owner), r)
		c.attend(part, -1)
	})
}

// retireAll ends the subscriptions of a connection that is closing, or as many
// as one step may. Topic messages that are in its output stay there, since
// nobody else will get them.
func (c *Conn) retireAll() {
	c.out.Mute()
	left := 1024
	for s := range c.out.Subs.All() {
		if left == 0 {
			c.poke()
			return
		}
		left--
		if s.Consumer != nil && c.d.draining {
			c.out.Subs.Remove(s) // the queue ends too, so what is in the output had better go out
		} else {
			c.retire(s, c.work.end.err == nil)
		}
	}
	if c.extra != nil && c.extra.ownsQueues {
		c.extra.ownsQueues = false
		c.cleanUp(0, mail.Depart{Session: c.id}) // wherever a queue can be exclusive, the first loop owns them all
	}
}
