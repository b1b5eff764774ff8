package dispatch

import (
	"slices"

	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

func (c *Conn) subscribe(f *frame.Frame) *limits.Error {
	if c.work.heldAcks.Len() > 0 {
		return errWait // they belong to the subscriptions that exist now
	}
	plan, err := c.d.intent.Subscribe(c.client(), &c.out, f)
	switch {
	case err != nil:
		return err
	case plan.Costly && c.awaitsJoin():
		return errWait
	case plan.AcksFreely:
		c.needExtra().acksFreely = true
	}
	// Until an owner answers, the connection's SENDs to other owners wait.
	c.work.joining = true
	for _, part := range plan.Parts {
		c.ask(int(part.Owner), part.Request).joins = true
		if part.Consumer != nil {
			c.noteDeclaration(part.Consumer.Declaration)
		}
	}
	c.out.Subs.Add(plan.Parts[0].Subscription)
	return nil
}

// awaitsJoin reports whether a SUBSCRIBE is on its way. A replay or a wildcard can
// cost far more than its frame, so a connection asks for them one at a time, and
// max_memory and other clients get their say in between.
func (c *Conn) awaitsJoin() bool {
	return slices.ContainsFunc(c.work.flights, func(f *flight) bool { return f.joins })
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

func (c *Conn) unsubscribe(f *frame.Frame) *limits.Error {
	s, queue, err := c.d.intent.Unsubscribe(c.client(), &c.out.Subs, f)
	if err == nil && s != nil {
		err = c.detach(s)
	}
	if err == nil && queue != "" {
		c.ask(c.d.group.layout.LocalOwner([]byte(queue), false), mail.Delete{Name: queue, User: c.identity.Name()})
	}
	return err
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
	if s.Acks && c.d.intent.Dialect.LateAcks {
		c.needExtra().acksFreely = true
	}
	c.retire(s, true)
	for ; s != nil; s = s.Next {
		s.Withdraw()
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
