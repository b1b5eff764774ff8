package dispatch

import (
	"math"

	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/route"
)

// A fanOut is a parcel's casts as runs, and how far its loop has come with them.
// It keeps the parcel alive until the last run is written.
type fanOut struct {
	output.Lease
	parcel *mail.Parcel
	runs   []output.Run

	next    int      // the cast under way
	begun   bool     // way has been chosen for it
	way     priority // the line for its subscribers
	slowest priority
	copied  *output.Run // of that cast, if any laggard has needed one
}

func (d *Dispatcher) fanOutOf(p *mail.Parcel) *fanOut {
	job, _ := p.Local.(*fanOut)
	if job == nil {
		job = &fanOut{parcel: p}
		job.End, p.Local = job.recycle, job
	}
	if len(job.runs) == 0 {
		d.writer.Forget() // the parcel is recycled, so its runs may be where others were
		for i := range p.Casts {
			job.runs = append(job.runs, output.NewRun(p.Casts[i].Messages, &job.Lease))
		}
	}
	return job
}

func (job *fanOut) recycle() {
	clear(job.runs)
	job.runs, job.next, job.begun, job.slowest = job.runs[:0], 0, false, express
	job.parcel.Release()
}

// fanOut appends a parcel's messages to the outputs of their subscribers, for as
// long as the meter allows.
func (d *Dispatcher) fanOut(p *mail.Parcel) (more bool) {
	job, f := d.fanOutOf(p), p.Batch.Flight
	defer func() {
		if !more {
			if f != nil {
				d.creditAfterFlush(f, job.slowest)
			}
			job.Release()
		}
	}()
	for ; job.next < len(p.Casts); job.next++ {
		cast := &p.Casts[job.next]
		a := d.audienceOf(cast)
		if a != nil && !job.begun {
			d.beginCast(job, cast, a)
		}
		for a != nil && a.served < len(a.subs) {
			if d.meter.Exhausted() {
				return true
			}
			a.served += d.spread(job, cast, a)
		}
		job.endCast(a)
		if f != nil {
			d.pacers.Withhold(cast.Topic, f)
		}
	}
	return false
}

func (d *Dispatcher) beginCast(job *fanOut, cast *mail.Cast, a *audience) {
	r := &job.runs[job.next]
	job.begun, job.way = true, a.priority()
	job.slowest = max(job.slowest, job.way)
	if cast.Route.BatchInterval > 0 {
		job.way = d.gather(a, cast, r.Size())
	}
	if cast.Route.Slow == route.Conflate {
		if a.latest == nil {
			a.latest = output.NewLatest(&d.group.Memory)
		}
		a.latest.Begin(r, cast.Topic, cast.Route.LastValueHeader, job.way == later, &d.meter)
	}
}

func (job *fanOut) endCast(a *audience) {
	job.begun = false
	if job.copied != nil {
		job.copied.Release()
		job.copied = nil
	}
	if a != nil {
		a.served = 0
		if a.latest != nil {
			a.latest.End()
		}
	}
}

// audienceOf returns who is to get a cast, or nil if they have gone.
func (d *Dispatcher) audienceOf(cast *mail.Cast) *audience {
	if cast.Audience != nil {
		a, _ := cast.Audience.Local.(*audience)
		return a
	}
	// A requester who has not subscribed gets its replies as if it had.
	session, temp := route.SplitPrivate(cast.Topic)
	if c := d.conns.Get(session); c != nil && c.state == open {
		return &audience{subs: []*subscription{c.subscriptionWithID(temp)}}
	}
	return nil
}

// spread is the inner loop of the broker. It gives the current cast to the next
// subscribers of an audience, and returns to how many.
func (d *Dispatcher) spread(job *fanOut, cast *mail.Cast, a *audience) int {
	const step = 4096
	r, way, limit := &job.runs[job.next], job.way, d.settings.MaxPending
	if r.Origin != nil {
		limit = 0 // so that everybody takes the slow path
	}
	subs := a.subs[a.served:min(a.served+step, len(a.subs))]
	for i, s := range subs {
		c := s.conn
		switch {
		case c.muted:
		case !c.out.Blocked && !c.out.Long() && c.out.Lag() < limit:
			c.push(r, &s.Subscription, way)
		default:
			d.spreadSlowly(job, cast, s)
			if d.meter.Exhausted() {
				d.meter.Spend(i)
				return i + 1
			}
		}
	}
	d.meter.Spend(len(subs))
	return len(subs)
}

// spreadSlowly is the path of spread for conflation, and for an output that is long or blocked.
func (d *Dispatcher) spreadSlowly(job *fanOut, cast *mail.Cast, s *subscription) {
	c, r, way := s.conn, &job.runs[job.next], job.way
	d.meter.Spend(3)
	if r.Origin != nil {
		s.conflate(r, way, cast.Route.BatchInterval > 0)
		return
	}
	if !c.out.Blocked {
		c.flush() // a client is not slow merely because we have yet to write to it
	}
	if c.out.Blocked && c.out.Lag() >= d.settings.MaxPending {
		kept := s.overflow(cast)
		if !kept {
			return
		}
	}
	if c.out.Blocked && r.Size() < job.parcel.Batch.Cost()/8 && d.memoryIsTight() {
		// It may wait long, and would keep a far larger batch alive.
		if job.copied == nil {
			job.copied = output.Copy(cast.Messages, &d.group.Memory)
			d.meter.Spend(10*len(cast.Messages) + r.Size()/32)
		}
		r = job.copied
	}
	if !c.muted {
		c.push(r, &s.Subscription, way)
	}
}

// overflow applies slow_consumer to a subscriber at max_pending, and reports
// whether it gets the cast all the same.
func (s *subscription) overflow(cast *mail.Cast) bool {
	c, policy := s.conn, cast.Route.Slow
	if policy == route.ByClient && !c.web && !s.pattern && cast.Audience != nil {
		policy = route.Pace
	}
	switch policy {
	case route.Pace:
		return c.holdUp(cast.Topic)
	case route.Drop:
		s.Dropped = uint32(min(math.MaxUint32, uint64(s.Dropped)+uint64(len(cast.Messages))))
		c.d.counts.Dropped += uint64(len(cast.Messages))
	default:
		c.cut(limits.SlowConsumer.Errorf("unread output reached the %d bytes of max_pending, and slow_consumer is disconnect", c.d.settings.MaxPending))
	}
	return false
}

// push adds a run to the output of a connection that is not muted.
func (c *Conn) push(r *output.Run, s *output.Subscription, p priority) {
	if c.screened {
		c.showScreen(r, s)
	}
	grew := c.out.Push(r, s)
	c.markDirty(p)
	if grew {
		c.outputGrew()
	}
}

// deliver adds messages from a queue. If they can no longer be written, the
// queue learns so from the end of the subscription, and takes them back.
func (s *subscription) deliver(msgs []dest.Message) {
	if !s.Withdrawn() && !s.conn.muted {
		r := output.NewRun(msgs, nil)
		s.conn.push(&r, &s.Subscription, express)
	}
}
