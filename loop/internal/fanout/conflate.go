package fanout

import (
	"slices"

	"xtomp/internal/work"
	"xtomp/loop/internal/output"
)

// Under slow_consumer conflate, a subscriber whose socket is full falls behind:
// its messages go to its audience's [output.Latest] and not to its output. Once
// its output is empty it gets the newest of each from there, and so catches up.

// conflation is the state of a connection that has had conflatable messages.
type conflation struct {
	behind []straggler
	pushed bool   // its output may have some
	sealed uint64 // runs up to this serial are not taken back
}

// A straggler is a subscription that has fallen behind.
type straggler struct {
	sub    *output.Subscription
	latest *output.Latest
}

// staleLimit is about how many bytes the kernel may keep for such a connection.
const staleLimit = 16 << 10

// mostPushed bounds the bytes that a full socket can send back to the stores in one step.
const mostPushed = 256 << 10

func (o *Outlet) conflation() *conflation {
	if o.extra == nil {
		return nil
	}
	return o.extra.conflation
}

// conflate gives a run to one subscriber, or leaves it in the store for later.
// Under batch_interval it always does that.
func (s *Subscription) conflate(r *output.Run, way priority, batched bool) {
	o, latest := s.outlet, r.Origin.Latest
	state := o.conflation()
	if state == nil {
		state = new(conflation)
		o.needExtra().conflation = state
		o.Socket.LimitUnsent(staleLimit)
		o.loop.meter.Spend(work.Step)
	}
	if !o.Blocked && (o.Long() || o.Lag() >= min(mostPushed, o.loop.settings.MaxPending)) {
		o.Flush()
	}
	switch {
	case o.muted:
	case len(state.behind) > 0 && latest.Behind(&s.Subscription):
		o.markDirty(way)
	case o.Blocked || batched:
		state.fell(&s.Subscription, latest)
		latest.FallBehind(&s.Subscription, r, 0, o.loop.meter)
		o.markDirty(way)
	default:
		state.pushed = true
		o.push(r, &s.Subscription, way)
	}
}

func (state *conflation) fell(s *output.Subscription, latest *output.Latest) {
	state.behind = append(state.behind, straggler{s, latest})
}

// tendConflation follows each flush.
func (o *Outlet) tendConflation() {
	switch state := o.conflation(); {
	case state == nil:
	case o.Blocked:
		o.takeBack(state)
	case o.Empty():
		state.pushed = false
		o.pushLatest(state, false)
	}
}

// takeBack puts the conflatable messages of an output in their stores, if it can.
func (o *Outlet) takeBack(state *conflation) {
	if state.pushed {
		state.pushed = !o.TakeBack(state.sealed, o.loop.meter, state.fell)
	}
}

// pushLatest gives the connection's stragglers what is due to them, or all that
// there is. Its output must have no message that could still be taken back.
func (o *Outlet) pushLatest(state *conflation, all bool) {
	until := o.loop.meter.Spent() + work.Slice/2
	state.behind = slices.DeleteFunc(state.behind, func(s straggler) bool {
		if !all && !o.Empty() && o.loop.meter.Spent() >= until {
			return false // its turn comes once the output is empty again
		}
		o.loop.meter.Spend(5)
		if o.muted || !s.latest.Behind(s.sub) {
			s.latest.Leave(s.sub)
			return true
		}
		if r := s.latest.CatchUp(s.sub, all, o.loop.Now, o.loop.meter); r != nil {
			o.push(r, s.sub, bulk)
			r.Release()
		}
		return !s.latest.Behind(s.sub)
	})
}

// EndConflation pushes the newest messages now, full socket or not. What follows
// may be a close, or messages that a reload has made plain, which must not pass them.
// What is in the output stays there, so a reader that has kept up skips nothing.
func (o *Outlet) EndConflation() {
	if state := o.conflation(); state != nil {
		state.sealed, state.pushed = o.loop.serial, false
		o.pushLatest(state, true)
	}
}

// stopConflating follows the end of a subscription to a topic.
func (s *Subscription) stopConflating() {
	if latest := s.audience.latest; latest != nil && latest.Behind(&s.Subscription) {
		latest.Leave(&s.Subscription)
		state := s.outlet.conflation()
		s.outlet.loop.meter.Spend(len(state.behind) / 4)
		state.behind = slices.DeleteFunc(state.behind, func(other straggler) bool { return other.sub == &s.Subscription })
	}
}

// Conflated returns the memory of the stores that the connection is keeping in use.
func (o *Outlet) Conflated() int {
	// Its shares add up, but many stalled clients must not hide a store by sharing it.
	largest, shares := 0, 0
	if state := o.conflation(); state != nil {
		for _, s := range state.behind {
			if s.latest.Behind(s.sub) {
				largest, shares = max(largest, s.latest.Bytes()), shares+s.latest.Share()
			}
		}
	}
	return max(largest, shares)
}
