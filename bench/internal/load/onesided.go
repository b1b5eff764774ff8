package load

import (
	"context"
	"fmt"
	"time"

	"xtomp/bench/internal/wire"
)

// publishOnly sends for subscribers elsewhere, and ends when the broker has confirmed it all.
func (r *run) publishOnly(f *flow) error {
	r.result.Unit = "messages"
	return steps(f.connectPublishers, r.drive, func() error {
		return ask(r, f.publishers, func(p *publisher) []byte {
			p.leaving.Store(true)
			return r.Protocol.Goodbye()
		})
	})
}

// subscribeOnly reads what other runs publish. Its warm-up begins with the first message.
func (r *run) subscribeOnly(f *flow) error {
	for _, s := range f.subscribers {
		s.heard = map[[2]uint32]*track{}
	}
	if err := f.join(); err != nil {
		return err
	}
	r.meter.count(f.delivered.Load)
	r.meter.enter("waiting for publishers")
	if err := r.await("deliveries", func() uint64 { return f.delivered.Load() + r.damaged.Load() }, 1); err != nil {
		return fmt.Errorf("no message came within the timeout of %v: start the publishers sooner, or raise it", r.Timeout)
	}
	if err := r.meter.measureFor(func() {}); err != nil {
		return err
	}

	// The slowest of the measured messages are still on their way.
	const quiet = time.Second
	r.meter.enter("drain")
	for end, seen := r.now()+r.Timeout, uint64(0); f.delivered.Load() > seen && r.now() < end; {
		seen = f.delivered.Load()
		_ = r.sleep(r.now() + quiet) // the cause is returned below
	}
	f.leave()
	r.close()
	if r.damaged.Load() > 0 {
		r.warn("the publishers must have the same size, body file and topics as this run, or their messages count as damaged")
	}
	if oldest := time.Duration(f.latencies().Max()); oldest > farBehind {
		r.result.Behind = oldest
		r.warn("the subscribers fell up to %v behind the publishers, unless the two machines' clocks differ", oldest.Round(time.Millisecond))
	}
	return context.Cause(r.ctx)
}

// overhear checks another run's stream from wherever it was joined. A queue's
// is only counted, since consumers elsewhere take from it and give back to it.
func (s *subscriber) overhear(stamp wire.Stamp, n int) {
	const mostHeard = 1 << 20
	if s.flow.sharing != none {
		s.count += int64(n)
		return
	}
	key := [2]uint32{stamp.Run, stamp.Stream}
	t := s.heard[key]
	if t == nil {
		if len(s.heard) == mostHeard {
			s.run.fail(s.blame(fmt.Errorf("more than %d publishers and topics were heard", mostHeard)))
			return
		}
		t = &track{next: stamp.Sequence}
		s.heard[key] = t
	}
	for ; n > 0 && stamp.Sequence != t.next; n, stamp.Sequence = n-1, stamp.Sequence+1 {
		gap := max(int64(stamp.Sequence)-int64(t.next), -1) // one that comes late was counted in a gap
		if verdict := t.stray(stamp.Sequence); s.run.count(verdict) {
			s.count++
			s.run.skipped.Add(gap)
		}
	}
	t.next += uint64(n)
	s.count += int64(n)
}
