package dispatch

import (
	"xtomp/frame"
	"xtomp/limits"
)

func (c *Conn) unsubscribe(f *frame.Frame) *limits.Error {
	id, byID := f.Get("id")
	if !byID {
		var present bool
		if id, present = f.Get("destination"); !present {
			return limits.IDRequired.Errorf("UNSUBSCRIBE needs an id or destination header")
		}
	}
	if err := checkLength("id", id); err != nil {
		return err
	}
	s := c.subs.get(string(id))
	if s == nil && !byID && isTempName(id) {
		s = c.subs.to(c.privateName(id))
	} else if s == nil && !byID {
		s = c.subs.to(string(id))
	}
	if s == nil {
		return nil
	}
	if c.session.heldAcks.Len() > 0 {
		return errWait // they may be for its messages
	}
	for part := s; part != nil; part = part.next {
		if !part.joined {
			return errWait
		}
	}
	c.retire(s, true)
	c.leaveFormerTopics()
	for ; s != nil; s = s.next {
		s.withdraw()
	}
	return nil
}

// withdraw has the subscription's messages taken out of the output in this
// turn, even if the socket is full. Left there, they would hold up publishers,
// and keep alive what their queue has since stopped counting.
func (s *subscription) withdraw() {
	c := s.conn
	s.retired, c.stale = true, true
	if c.blocked {
		c.Writable()
	}
}

// retire ends a subscription here at once, and at its owner by mail. An
// orderly end lets a message that is partly written be finished.
func (c *Conn) retire(s *subscription, orderly bool) {
	c.subs.remove(s)
	for ; s != nil; s = s.next {
		switch {
		case !s.joined:
		case s.consumer != nil:
			c.cancel(s, orderly)
		default:
			a, name := s.audience.handle, s.name
			s.audience.remove(s)
			c.insist(int(s.owner), func(owner *Dispatcher, _ *batch) {
				if owner.table.Leave(a); owner.shared != nil {
					owner.shared.unwatch(name, a)
				}
			})
		}
	}
}

// cancel gives a consumer's messages back to its queue.
func (c *Conn) cancel(s *subscription, orderly bool) {
	s.withdraw()
	c.d.sendReports() // the owner must know exactly what was written
	partial := c.offset > 0 && c.out.At(0).sub == s
	c.insist(int(s.owner), func(owner *Dispatcher, _ *batch) {
		owner.table.Cancel(&s.consumer.Consumer, partial, orderly)
		if owner.shared != nil {
			owner.shared.exit(s)
		}
	})
	s.consumer.finishing = partial && orderly && !s.acks
}

// returnUnfinished returns a message that a cancelled consumer was allowed to finish and never will.
func (d *Dispatcher) returnUnfinished(s *subscription) {
	if s == nil || s.consumer == nil || !s.consumer.finishing {
		return
	}
	s.consumer.finishing = false
	d.post(int(s.owner), func(owner *Dispatcher) {
		owner.table.Cancel(&s.consumer.Consumer, true, false)
		owner.carryOut()
	})
}

// retireAll ends the subscriptions of a connection that is closing. Topic
// messages that are in its output stay there, since nobody else will get them.
func (c *Conn) retireAll() {
	c.muted = true
	for s := range c.subs.all() {
		if s.consumer != nil && c.d.draining {
			c.subs.remove(s) // the queue ends too, so what is in the output had better go out
			continue
		}
		c.retire(s, c.session.end.err == nil)
	}
}
