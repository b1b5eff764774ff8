package dispatch

import (
	"slices"

	"xtomp/loop/internal/output"
)

// Under slow_consumer conflate, a subscriber whose socket is full falls behind:
// its messages go to its audience's [output.Latest] and not to its output. Once
// its output is empty it gets the newest of each from there, and so catches up.

// conflation is the state of a connection that has had conflatable messages.
type conflation struct {
	behind []straggler
	pushed bool // its output may have some
}

// A straggler is a subscription that has fallen behind.
type straggler struct {
	sub    *output.Subscription
	latest *output.Latest
}

// staleLimit is about how many bytes the kernel may keep for such a connection.
const staleLimit = 16 << 10

func (c *Conn) conflation() *conflation {
	if c.extra == nil {
		return nil
	}
	return c.extra.conflation
}

// conflate gives a run to one subscriber, or leaves it in the store for later.
// Under batch_interval it always does that.
func (s *subscription) conflate(r *output.Run, way priority, batched bool) {
	c, l := s.conn, r.Origin.Latest
	state := c.conflation()
	if state == nil {
		state = new(conflation)
		c.needExtra().conflation = state
		c.socket.LimitUnsent(staleLimit)
		c.d.meter.Spend(stepEffort)
	}
	if !c.out.Blocked && (c.out.Long() || c.out.Lag() >= c.d.settings.MaxPending) {
		c.flush()
	}
	switch {
	case c.muted:
	case len(state.behind) > 0 && l.Behind(&s.Subscription):
		c.markDirty(way)
	case c.out.Blocked || batched:
		state.fell(&s.Subscription, l)
		l.FallBehind(&s.Subscription, r, 0, &c.d.meter)
		c.markDirty(way)
	default:
		state.pushed = true
		c.push(r, &s.Subscription, way)
	}
}

func (state *conflation) fell(s *output.Subscription, l *output.Latest) {
	state.behind = append(state.behind, straggler{s, l})
}

// tendConflation follows each flush.
func (c *Conn) tendConflation() {
	switch state := c.conflation(); {
	case state == nil:
	case c.out.Blocked:
		c.takeBack(state)
	case c.out.Empty():
		state.pushed = false
		c.pushLatest(state, false)
	}
}

// takeBack puts the conflatable messages of an output in their stores, if it can.
func (c *Conn) takeBack(state *conflation) {
	if state.pushed {
		state.pushed = !c.out.TakeBack(&c.d.meter, state.fell)
	}
}

// pushLatest gives the connection's stragglers what is due to them, or all that
// there is. Its output must have no conflatable message that is not begun.
func (c *Conn) pushLatest(state *conflation, all bool) {
	state.behind = slices.DeleteFunc(state.behind, func(s straggler) bool {
		c.d.meter.Spend(5)
		if c.muted || !s.latest.Behind(s.sub) {
			s.latest.Leave(s.sub)
			return true
		}
		if r := s.latest.CatchUp(s.sub, all, c.d.now, &c.d.meter); r != nil {
			c.push(r, s.sub, bulk)
			r.Release()
		}
		return !s.latest.Behind(s.sub)
	})
}

// endConflation pushes the newest messages now, full socket or not. What follows
// may be a close, or messages that a reload has made plain, which must not pass them.
func (c *Conn) endConflation() {
	if state := c.conflation(); state != nil {
		c.takeBack(state)
		if !state.pushed {
			c.pushLatest(state, true)
		}
	}
}

// stopConflating follows the end of a subscription to a topic.
func (s *subscription) stopConflating() {
	if l := s.audience.latest; l != nil && l.Behind(&s.Subscription) {
		l.Leave(&s.Subscription)
		state := s.conn.conflation()
		s.conn.d.meter.Spend(len(state.behind) / 4)
		state.behind = slices.DeleteFunc(state.behind, func(other straggler) bool { return other.sub == &s.Subscription })
	}
}

// conflated returns the memory of the stores that the connection is keeping in use.
func (c *Conn) conflated() (bytes int) {
	if state := c.conflation(); state != nil {
		for _, s := range state.behind {
			bytes = max(bytes, s.latest.Bytes()) // several may be the same
		}
	}
	return bytes
}
