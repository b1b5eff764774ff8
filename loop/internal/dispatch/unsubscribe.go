package dispatch

import (
	"xtomp/frame"
	"xtomp/limits"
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
	s := c.subs.get(string(id))
	if s == nil && named {
		s = c.subs.get(string(name)) // one that was made without an id
	}
	if s == nil && !byID {
		s = c.subscriptionTo(name)
	}
	var fed string
	if s != nil && s.feed() != nil {
		fed = s.name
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
func (c *Conn) detach(s *subscription) *limits.Error {
	if c.work.heldAcks.Len() > 0 {
		return errWait // they may be for its messages
	}
	for part := s; part != nil; part = part.next {
		if !part.joined {
			return errWait
		}
	}
	if s.Acks && c.d.dialect.LateAcks {
		c.needExtra().acksFreely = true
	}
	c.retire(s, true)
	for ; s != nil; s = s.next {
		c.withdraw(s)
	}
	return nil
}

// subscriptionTo returns the connection's subscription to a destination, or nil.
func (c *Conn) subscriptionTo(name []byte) *subscription {
	c.d.meter.Spend(c.subs.count())
	if c.d.settings.TempRoute(name) != nil {
		return c.subs.to(route.Private(c.id, name))
	}
	parts, err := c.d.dialect.Names(frame.Subscribe, string(name))
	if err != nil {
		return nil
	}
	return c.subs.to(parts[0].Native)
}

// recheck says why the client could not make this subscription now, if it could
// not. Only the owner knows what feeds a queue, and it answers later.
func (s *subscription) recheck() *limits.Error {
	c, name := s.conn, []byte(s.name)
	settings, layout := c.d.settings, c.d.group.layout
	if route.IsReply(name) {
		_, temp := route.SplitPrivate(name)
		return settings.CheckTemp(c.client(), temp)
	}
	if s.consumer != nil && layout.TopicsTogether && int(s.owner) < layout.Local {
		s.tell(mail.Recheck{Consumer: s.consumer, Viewer: c.client().Viewer()})
	}
	if r := settings.Lookup(name); r != nil && !s.pattern && !r.Hidden {
		return settings.CheckRead(c.client(), r, s.name, s.filter)
	}
	return nil
}

// revoke follows a [mail.Revoked].
func (s *subscription) revoke(why *limits.Error) {
	if !s.Withdrawn() && s.conn.state == open {
		s.conn.cut(why)
	}
}

// withdraw has a subscription's messages taken out of the output, even if the
// socket is full. Left there, they would hold up publishers, and keep alive what
// their queue has since stopped counting.
func (c *Conn) withdraw(s *subscription) {
	c.out.Withdraw(&s.Subscription)
	c.poke()
}

// retire ends a subscription here at once, and at its owner by mail. An
// orderly end lets a message that is partly written be finished.
func (c *Conn) retire(s *subscription, orderly bool) {
	c.subs.remove(s)
	c.noteUnsubscribe()
	for ; s != nil; s = s.next {
		c.d.meter.Spend(stepEffort / 2)
		switch {
		case !s.joined:
			continue
		case s.consumer != nil:
			c.cancel(s, orderly)
		default:
			c.cleanUp(int(s.owner), mail.Leave{Name: s.name, Audience: s.audience.handle})
			s.audience.remove(s)
		}
		s.attend(-1)
	}
}

// cancel gives a consumer's messages back to its queue.
func (c *Conn) cancel(s *subscription, orderly bool) {
	c.withdraw(s)
	c.d.sendReports() // the owner must know exactly what was written
	partial := c.out.Unfinished() == &s.Subscription
	c.cleanUp(int(s.owner), mail.Cancel{Consumer: s.consumer, Partial: partial, Finishing: orderly})
	s.Progress.Finishing = partial && orderly && !s.Acks
}

// abandonUnfinished gives back a message that a cancelled consumer was allowed to finish and never will.
func (c *Conn) abandonUnfinished() {
	if out := c.out.Unfinished(); out != nil && out.Progress != nil && out.Progress.Finishing {
		out.Progress.Finishing = false
		s := out.Progress.Local.(*subscription)
		s.tell(mail.Abandon{Consumer: s.consumer})
	}
}

// tell sends the subscription's owner a request that needs no answer.
func (s *subscription) tell(r mail.Request) {
	s.conn.d.port.Send(int(s.owner), mail.Notice{Session: s.conn.id, Request: r})
}

// retireAll ends the subscriptions of a connection that is closing, or as many
// as one step may. Topic messages that are in its output stay there, since
// nobody else will get them.
func (c *Conn) retireAll() {
	c.endConflation()
	c.muted = true
	left := 1024
	for s := range c.subs.all() {
		if left == 0 {
			c.poke()
			return
		}
		left--
		if s.consumer != nil && c.d.draining {
			c.subs.remove(s) // the queue ends too, so what is in the output had better go out
		} else {
			c.retire(s, c.work.end.err == nil)
		}
	}
	if c.extra != nil && c.extra.ownsQueues {
		c.extra.ownsQueues = false
		c.cleanUp(0, mail.Depart{Session: c.id}) // wherever a queue can be exclusive, the first loop owns them all
	}
}
