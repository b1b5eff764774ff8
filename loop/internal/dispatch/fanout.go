package dispatch

import (
	"math"

	"xtomp/dest"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/route"
)

// A fanOut is how far the loop has come with a parcel.
type fanOut struct {
	runs    *parcelRuns // nil between parcels
	cast    int
	slowest priority
	copied  *output.Run // of this cast, if any laggard has needed one
}

// parcelRuns are a parcel's casts as runs. The parcel lives until the last is written.
type parcelRuns struct {
	output.Lease
	runs []output.Run
}

func runsOf(p *mail.Parcel) *parcelRuns {
	local, _ := p.Local.(*parcelRuns)
	if local == nil {
		local = new(parcelRuns)
		local.End = func() {
			clear(local.runs)
			local.runs = local.runs[:0]
			p.Release()
		}
		p.Local = local
	}
	for i := range p.Casts {
		local.runs = append(local.runs, output.NewRun(p.Casts[i].Messages, &local.Lease))
	}
	return local
}

// fanOut appends a parcel's messages to the outputs of their subscribers, for as
// long as the turn allows.
func (d *Dispatcher) fanOut(p *mail.Parcel) (more bool) {
	job, f := &d.fanning, p.Batch.Flight
	if job.runs == nil {
		job.runs = runsOf(p)
		d.writer.Forget() // the parcel is recycled, so its runs may be where others were
	}
	defer func() {
		if !more {
			d.endFanOut(f)
		}
	}()
	for ; job.cast < len(p.Casts); job.cast++ {
		cast := &p.Casts[job.cast]
		if a := d.audienceOf(cast); a != nil {
			for a.served < len(a.subs) {
				if d.meter.Exhausted() {
					return true
				}
				a.served += d.spread(p, cast, a)
			}
			a.served = 0
		}
		job.releaseCopy()
		if f != nil && len(d.pacers) > 0 {
			d.pacers[string(cast.Topic)].withhold(f)
		}
	}
	return false
}

func (d *Dispatcher) endFanOut(f *mail.Flight) {
	job := &d.fanning
	if f != nil {
		d.creditAfterFlush(f, job.slowest)
	}
	job.releaseCopy()
	job.runs.Release()
	*job = fanOut{}
}

func (job *fanOut) releaseCopy() {
	if job.copied != nil {
		job.copied.Release()
		job.copied = nil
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
	if c := d.conns.get(session); c != nil && c.state == open {
		return &audience{subs: []*subscription{c.subscriptionWithID(temp)}}
	}
	return nil
}

// spread is the inner loop of the broker. It gives the current cast to the next
// subscribers of an audience, and returns to how many.
func (d *Dispatcher) spread(p *mail.Parcel, cast *mail.Cast, a *audience) int {
	const step = 4096
	job, way := &d.fanning, express
	if len(a.subs) >= crowd {
		way, job.slowest = bulk, bulk
	}
	r, limit := &job.runs.runs[job.cast], d.settings.MaxPending
	subs := a.subs[a.served:min(a.served+step, len(a.subs))]
	for i, s := range subs {
		c := s.conn
		switch {
		case c.muted:
		case !c.out.Blocked && !c.out.Long() && c.out.Lag() < limit:
			s.push(r, way)
		default:
			d.spreadToLaggard(p, cast, s, way)
			if d.meter.Exhausted() {
				d.meter.Spend(i)
				return i + 1
			}
		}
	}
	d.meter.Spend(len(subs))
	return len(subs)
}

// spreadToLaggard is the slow path of spread, for an output that is long or blocked.
func (d *Dispatcher) spreadToLaggard(p *mail.Parcel, cast *mail.Cast, s *subscription, way priority) {
	c, job := s.conn, &d.fanning
	r := &job.runs.runs[job.cast]
	d.meter.Spend(3)
	if !c.out.Blocked {
		c.flush() // a client is not slow merely because we have yet to write to it
	}
	if c.out.Blocked && c.out.Lag() >= d.settings.MaxPending {
		kept := s.overflow(cast)
		if !kept {
			return
		}
	}
	if c.out.Blocked && r.Size() < p.Batch.Cost()/8 && d.memoryIsTight() {
		// It may wait long, and would keep a far larger batch alive.
		if job.copied == nil {
			job.copied = output.Copy(cast.Messages, &d.group.Memory)
			d.meter.Spend(10*len(cast.Messages) + r.Size()/32)
		}
		r = job.copied
	}
	if !c.muted {
		s.push(r, way)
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

// push adds a run to the output of a subscriber who is not muted.
func (s *subscription) push(r *output.Run, p priority) {
	c := s.conn
	if c.screened {
		s.showScreen(r)
	}
	grew := c.out.Push(r, &s.Subscription)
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
		s.push(&r, express)
	}
}
