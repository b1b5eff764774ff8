package dispatch

import (
	"math"

	"xtomp/dest"
	"xtomp/limits"
)

// An audience is the subscribers on this loop behind one [dest.Audience].
type audience struct {
	handle *dest.Audience
	subs   []*subscription
}

// startSubscription starts a subscription that its topic has accepted.
func (d *Dispatcher) startSubscription(s *subscription, handle *dest.Audience, backlog dest.Backlog) {
	if handle.Local == nil {
		handle.Local = &audience{handle: handle}
	}
	a := handle.Local.(*audience)
	s.joined, s.audience, s.seat = true, a, int32(len(a.subs))
	a.subs = append(a.subs, s)

	s.gap = s.gap || backlog.Gap
	d.effort += len(backlog.Pages) * letterEffort
	for _, page := range backlog.Pages {
		r := &run{msgs: page.Messages, size: sizeOf(page.Messages), replayed: true, lease: &lease{users: 1, end: page.Release}}
		if !s.conn.muted {
			s.push(r, bulk)
		}
		r.lease.release()
	}
}

func (a *audience) remove(s *subscription) {
	last := len(a.subs) - 1
	moved := a.subs[last]
	a.subs[s.seat], moved.seat = moved, s.seat
	a.subs[last], a.subs = nil, a.subs[:last]
}

// A slowPolicy is a value of slow_consumer.
type slowPolicy uint8

const (
	byClient slowPolicy = iota
	pace
	disconnect
	drop
)

var slowPolicies = map[string]slowPolicy{"pace": pace, "disconnect": disconnect, "drop": drop}

// longOutput is the number of entries at which a connection is written to in
// the middle of a fan-out, before the references outweigh the messages.
const longOutput = 512

// fanOut appends a parcel's messages to the outputs of their subscribers.
func (d *Dispatcher) fanOut(p *parcel) {
	f, slowest := p.batch.flight, express
	defer func() {
		if f != nil {
			d.creditAfterFlush(f, slowest)
		}
		p.release()
	}()
	// The parcel is recycled, so its runs may be where others were.
	d.rendering.forget()
	for i := range p.runs {
		r := &p.runs[i]
		if a, _ := r.audience.Local.(*audience); a != nil {
			way := express
			if len(a.subs) >= crowd {
				way, slowest = bulk, bulk
			}
			d.spread(p, r, a.subs, way)
		}
		if f != nil && len(d.pacers) > 0 {
			d.pacers[string(r.topic)].withhold(f)
		}
	}
}

// spread is the inner loop of the broker.
func (d *Dispatcher) spread(p *parcel, r *run, subs []*subscription, way priority) {
	var own *run
	limit := d.settings.MaxPending
	d.effort += len(subs)
	for _, s := range subs {
		c := s.conn
		if c.muted {
			continue
		}
		if !c.blocked && (c.pending >= limit || c.out.Len() >= longOutput) {
			c.flush() // a client is not slow merely because we have yet to write to it
		}
		switch {
		case !c.blocked:
			s.push(r, way)
		case c.pending >= limit && !s.overflow(r):
		case r.size >= p.batch.cost/8 || !d.memoryIsTight():
			s.push(r, way)
		default:
			// It may wait long, and would keep a far larger batch alive.
			if own == nil {
				own = r.copyOut(&d.group.Memory)
			}
			s.push(own, way)
		}
	}
	if own != nil {
		own.lease.release()
	}
}

// overflow applies slow_consumer to a subscriber at max_pending, and reports
// whether it gets the run all the same.
func (s *subscription) overflow(r *run) bool {
	c, policy := s.conn, r.policy
	if policy == byClient {
		if policy = pace; c.web || s.pattern {
			policy = disconnect
		}
	}
	switch policy {
	case pace:
		return c.holdUp(r.topic)
	case drop:
		s.dropped = uint32(min(math.MaxUint32, uint64(s.dropped)+uint64(len(r.msgs))))
		c.d.counts.Dropped += uint64(len(r.msgs))
	default:
		c.cut(limits.SlowConsumer.Errorf("unread output reached the %d bytes of max_pending, and slow_consumer is disconnect", c.d.settings.MaxPending))
	}
	return false
}

// lend adds messages from a queue. If they can no longer be written, the
// queue learns so from the end of the subscription, and takes them back.
func (s *subscription) lend(msgs []dest.Message) {
	if !s.retired && !s.conn.muted {
		s.push(&run{msgs: msgs, size: sizeOf(msgs)}, express)
	}
}
