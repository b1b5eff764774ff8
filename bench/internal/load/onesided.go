package load

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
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

// A hearing is how a subscriber is doing with the messages of other runs. Unlike
// the rest of a subscriber, it may be read from any thread.
type hearing struct {
	// at and age are those of the latest delivery, on the run's clock.
	at, age atomic.Int64
}

// hearings sums up the subscribers: when one last got a message, when the oldest of
// their latest messages was due, and how long the slowest of those took.
func (f *flow) hearings() (last, due, lag time.Duration) {
	due = math.MaxInt64
	for _, s := range f.subscribers {
		if at, age := time.Duration(s.latest.at.Load()), time.Duration(s.latest.age.Load()); at > 0 {
			last, due, lag = max(last, at), min(due, at-age), max(lag, age)
		}
	}
	return last, due, lag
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
	var lags []time.Duration
	err := r.meter.measureFor(func() {
		_, _, lag := f.hearings()
		lags = append(lags, lag)
	})
	if err != nil {
		return err
	}
	r.awaitStragglers(f)
	f.leave()
	r.close()

	const unlike = "the publishers must have the same size, body file and topics as this run"
	if r.damaged.Load() > 0 {
		if f.delivered.Load() == 0 {
			return fmt.Errorf("none of the %d messages that came was what this run expects: %s", r.damaged.Swap(0), unlike)
		}
		r.warn("%s, or their messages count as damaged", unlike)
	}
	if lag := max(lags[1], time.Duration(f.latencies().Max())); r.fellBehind(lags[0], lags[1]) || lag > farBehind {
		r.result.Behind = lag
		r.warn("the subscribers fell up to %v behind the publishers, unless the two machines' clocks differ", lag.Round(time.Millisecond))
	}
	last, _, _ := f.hearings()
	if silence := time.Duration(r.until.Load()) - last; silence > r.Duration/10 {
		r.warn("nothing came in the last %v of the measured time, which lowers the throughput: let the publishers run for longer", min(silence, r.Duration).Round(time.Millisecond))
	}
	return context.Cause(r.ctx)
}

// awaitStragglers waits for the measured messages that are still on their way. They
// have all come once each subscriber has a later one, or nothing comes any more.
func (r *run) awaitStragglers(f *flow) {
	const quiet, look = time.Second, 20 * time.Millisecond
	r.meter.enter("drain")
	until := time.Duration(r.until.Load())
	for r.sleep(r.now()+look) == nil {
		if last, due, _ := f.hearings(); due >= until || r.now() > min(max(last, until)+quiet, until+r.Timeout) {
			return
		}
	}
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
