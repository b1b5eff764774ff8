package fanout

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
	sieve   sieve
}

func (l *Loop) fanOutOf(p *mail.Parcel) *fanOut {
	job, _ := p.Local.(*fanOut)
	if job == nil {
		job = &fanOut{parcel: p}
		job.End, p.Local = job.recycle, job
	}
	if len(job.runs) == 0 {
		l.writer.Forget() // the parcel is recycled, so its runs may be where others were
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

// FanOut appends a parcel's messages to the outputs of their subscribers, for as
// long as the meter allows.
func (l *Loop) FanOut(p *mail.Parcel) (more bool) {
	job, f := l.fanOutOf(p), p.Batch.Flight
	defer func() {
		if !more {
			if f != nil {
				l.creditAfterFlush(f, job.slowest)
			}
			job.Release()
		}
	}()
	for ; job.next < len(p.Casts); job.next++ {
		cast := &p.Casts[job.next]
		a := l.audienceOf(cast)
		if cast.Untested && a != nil && a.selector != nil {
			if job.sieve.sift(&cast.Messages, a.selector, l.meter) {
				return true
			}
			cast.Untested, job.runs[job.next] = false, output.NewRun(cast.Messages, &job.Lease)
		}
		if len(cast.Messages) == 0 {
			a = nil
		}
		if a != nil && !job.begun {
			l.beginCast(job, cast, a)
		}
		for a != nil && a.served < len(a.subs) {
			if l.meter.Exhausted() {
				return true
			}
			a.served += l.spread(job, cast, a)
		}
		job.endCast(a)
		if f != nil {
			l.Pacers.Withhold(cast.Topic, f)
		}
	}
	return false
}

func (l *Loop) beginCast(job *fanOut, cast *mail.Cast, a *audience) {
	r := &job.runs[job.next]
	job.begun, job.way = true, a.priority()
	job.slowest = max(job.slowest, job.way)
	if cast.Route.BatchInterval > 0 {
		job.way = l.gather(a, cast, r.Size())
	}
	if cast.Route.Slow == route.Conflate {
		if a.latest == nil {
			a.latest = output.NewLatest(l.memory)
		}
		a.latest.Begin(r, cast.Topic, cast.Route.LastValueHeader, job.way == later, l.meter)
		l.serial++
		r.Origin.Serial = l.serial
	}
}

func (job *fanOut) endCast(a *audience) {
	job.begun, job.sieve = false, sieve{}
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
func (l *Loop) audienceOf(cast *mail.Cast) *audience {
	if cast.Audience != nil {
		a, _ := cast.Audience.Local.(*audience)
		return a
	}
	// A requester who has not subscribed gets its replies as if it had.
	session, temp := route.SplitPrivate(cast.Topic)
	if o := l.outletOf(session); o != nil {
		return &audience{subs: []*Subscription{o.NewSubscription(temp)}}
	}
	return nil
}

// spread is the inner loop of the broker. It gives the current cast to the next
// subscribers of an audience, and returns to how many.
func (l *Loop) spread(job *fanOut, cast *mail.Cast, a *audience) int {
	const step = 4096
	r, way, limit := &job.runs[job.next], job.way, l.settings.MaxPending
	if r.Origin != nil {
		limit = 0 // so that everybody takes the slow path
	}
	subs := a.subs[a.served:min(a.served+step, len(a.subs))]
	for i, s := range subs {
		o := s.outlet
		switch {
		case o.muted:
		case !o.Blocked && !o.Long() && o.Lag() < limit:
			o.push(r, &s.Subscription, way)
		default:
			l.spreadSlowly(job, cast, s)
			if l.meter.Exhausted() {
				l.meter.Spend(i)
				return i + 1
			}
		}
	}
	l.meter.Spend(len(subs))
	return len(subs)
}

// spreadSlowly is the path of spread for conflation, and for an output that is long or blocked.
func (l *Loop) spreadSlowly(job *fanOut, cast *mail.Cast, s *Subscription) {
	o, r, way := s.outlet, &job.runs[job.next], job.way
	l.meter.Spend(3)
	if r.Origin != nil {
		s.conflate(r, way, cast.Route.BatchInterval > 0)
		return
	}
	if !o.Blocked {
		o.Flush() // a client is not slow merely because we have yet to write to it
	}
	if o.Blocked && o.Lag() >= l.settings.MaxPending {
		kept := s.overflow(cast)
		if !kept {
			return
		}
	}
	if o.Blocked && r.Size() < job.parcel.Batch.Cost()/8 && l.memoryIsTight() {
		// It may wait long, and would keep a far larger batch alive.
		if job.copied == nil {
			job.copied = output.Copy(cast.Messages, l.memory)
			l.meter.Spend(10*len(cast.Messages) + r.Size()/32)
		}
		r = job.copied
	}
	if !o.muted {
		o.push(r, &s.Subscription, way)
	}
}

// overflow applies slow_consumer to a subscriber at max_pending, and reports
// whether it gets the cast all the same.
func (s *Subscription) overflow(cast *mail.Cast) bool {
	o, policy := s.outlet, cast.Route.Slow
	if policy == route.ByClient && !o.Web && !s.Pattern && cast.Audience != nil {
		policy = route.Pace
	}
	switch policy {
	case route.Pace:
		return o.holdUp(cast.Topic)
	case route.Drop:
		s.Dropped = uint32(min(math.MaxUint32, uint64(s.Dropped)+uint64(len(cast.Messages))))
		o.loop.dropped += uint64(len(cast.Messages))
	default:
		o.session.Cut(limits.SlowConsumer.Errorf("unread output reached the %d bytes of max_pending, and slow_consumer is disconnect", o.loop.settings.MaxPending))
	}
	return false
}

// push adds a run to the output of a connection that is not muted.
func (o *Outlet) push(r *output.Run, s *output.Subscription, p priority) {
	if o.screened {
		o.showScreen(r, s)
	}
	grew := o.Push(r, s)
	o.markDirty(p)
	if grew {
		o.session.Grew()
	}
}

// Deliver adds messages from a queue. If they can no longer be written, the
// queue learns so from the end of the subscription, and takes them back.
func (s *Subscription) Deliver(msgs []dest.Message) {
	if !s.Withdrawn() && !s.outlet.muted {
		r := output.NewRun(msgs, nil)
		s.outlet.push(&r, &s.Subscription, express)
	}
}

// showScreen comes before a run is added to the output of a connection with a screen.
func (o *Outlet) showScreen(r *output.Run, s *output.Subscription) {
	r.Queued = o.loop.Now
	if s.Acks {
		for msgs := range r.ByDestination(s, r.Messages()) {
			o.extra.screen.Expect(msgs)
		}
	}
}
