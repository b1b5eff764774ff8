package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/proc"
	"xtomp/bench/internal/wire"
)

// A Target is a running broker.
type Target struct {
	Broker string
	// Publish and Subscribe are where the two sides connect. They share a protocol and a timeout.
	Publish, Subscribe link.Endpoint
	// PIDs are the broker's processes, if they are on this machine.
	PIDs []int
	// Threads is how many loops read the subscribers.
	Threads int
	// Progress, if set, is given each sample as it is taken.
	Progress func(Sample)
}

// A run is one scenario in progress.
type run struct {
	Scenario
	Target
	Protocol wire.Protocol

	ctx    context.Context
	fail   context.CancelCauseFunc
	epoch  time.Time
	name   string // unique, so that nothing left by another run is met
	result *Result
	meter  *meter

	loops []*link.Loop
	flows []*flow
	loose []*caller // connections that no loop will close

	// Messages due in this span of the run's clock count toward latency.
	from, until atomic.Int64

	confirmed, left              atomic.Uint64
	repeated, reordered, damaged atomic.Uint64
}

// Run runs a valid scenario. If it fails, the result says why and holds what was measured until then.
func Run(ctx context.Context, s Scenario, t Target) *Result {
	r := &run{Scenario: s, Target: t, Protocol: t.Publish.Protocol, epoch: time.Now(), name: "bench-"}
	r.result = &Result{Scenario: s, Broker: t.Broker, Unit: "deliveries"}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)
	for range 4 {
		r.name += string(rune('a' + rand.IntN(26)))
	}

	err := r.prepare()
	if err == nil {
		err = r.play()
		r.meter.stop()
	}
	if cause := context.Cause(r.ctx); cause != nil {
		err = cause
	}
	r.close()
	r.conclude(err)
	return r.result
}

func (r *run) prepare() (err error) {
	if _, nats := r.Protocol.(wire.NATS); nats {
		if r.Kind == Depth || r.Kind == Resume {
			return fmt.Errorf("core NATS stores nothing, so it cannot run the %s scenario", r.Kind)
		}
		if r.Prefetch > 0 {
			r.Prefetch = 0
			r.warn("core NATS has no acknowledgements, so this is a queue group without them")
		}
	}
	if err = proc.NeedDescriptors(Connections(r.Scenario)); err == nil {
		r.meter, err = startMeter(r)
	}
	return err
}

func (r *run) play() error {
	switch r.Kind {
	case Idle:
		return r.idle()
	case Churn:
		return r.churn()
	case Depth:
		return r.depth()
	case Resume:
		return r.resume()
	case Request:
		return r.request()
	default:
		return r.stream()
	}
}

func (r *run) close() {
	for _, loop := range r.loops {
		loop.Close()
	}
	for _, c := range r.loose {
		if c.conn != nil {
			c.conn.Close()
		}
	}
}

// conclude settles the accounts, once nothing else is running.
func (r *run) conclude(err error) {
	result := r.result
	result.Faults = Faults{Repeated: r.repeated.Load(), Reordered: r.reordered.Load(), Damaged: r.damaged.Load()}
	for i, f := range r.flows {
		result.Sent += f.sent()
		result.Delivered += f.delivered.Load()
		if err == nil {
			result.Faults.Lost += f.owed() - min(f.owed(), f.delivered.Load())
		}
		if i == 0 {
			result.Latency = f.latency()
		} else {
			result.QuietLatency = f.latency()
		}
	}
	if errors.Is(err, context.Canceled) {
		result.Error = "interrupted"
	} else if err != nil {
		result.Error = err.Error()
	}
}

func (r *run) now() time.Duration { return time.Since(r.epoch) }

func (r *run) measures(due time.Duration) bool {
	return int64(due) >= r.from.Load() && int64(due) < r.until.Load()
}

// count tallies a verdict, and reports whether the delivery was a new one.
func (r *run) count(v verdict) bool {
	switch v {
	case late:
		r.reordered.Add(1)
	case repeat:
		r.repeated.Add(1)
	}
	return v != repeat
}

func (r *run) warn(format string, args ...any) {
	r.result.Warnings = append(r.result.Warnings, fmt.Sprintf(format, args...))
}

// destination returns the scenario's own, or else a made-up one.
func (r *run) destination(kind func(string) string) string {
	if r.Destination != "" {
		return r.Destination
	}
	return kind(r.name)
}

// timed runs a step and records it as a phase.
func (r *run) timed(name string, count int, step func() error) error {
	r.meter.enter(name)
	start := r.now()
	if err := step(); err != nil {
		return err
	}
	r.result.Phases = append(r.result.Phases, Phase{Name: name, Count: count, Took: r.now() - start})
	return nil
}

// sleep waits for the run's clock to reach until.
func (r *run) sleep(until time.Duration) error {
	select {
	case <-r.ctx.Done():
	case <-time.After(until - r.now()):
	}
	return context.Cause(r.ctx)
}

// await waits for a count to reach want, for as long as it keeps rising.
func (r *run) await(what string, count func() uint64, want uint64) error {
	last, rose := count(), r.now()
	for last < want {
		if err := r.sleep(r.now() + time.Millisecond); err != nil {
			return err
		}
		if n := count(); n != last {
			last, rose = n, r.now()
		} else if r.now()-rose > r.Publish.Timeout {
			return fmt.Errorf("the broker owes %d %s, and none came for %v", want-last, what, r.Publish.Timeout)
		}
	}
	return nil
}

// greet connects p and logs it in.
func (r *run) greet(ctx context.Context, e link.Endpoint, expect *wire.Expectation, p party) error {
	c := p.base()
	conn, err := link.Dial(ctx, e, expect, p)
	if err != nil {
		return c.blame(fmt.Errorf("cannot reach %s: %w", e.Address, err))
	}
	c.conn = conn
	if err := c.ask(ctx, e.Protocol.Hello()); err != nil {
		conn.Close()
		return c.blame(fmt.Errorf("cannot log in to %s: %w", e.Address, err))
	}
	return nil
}

// ask sends frames on a connection that no loop reads, and waits for their confirmation.
func (c *caller) ask(ctx context.Context, frames []byte) error {
	before := c.confirmed.Load()
	return c.conn.Ask(ctx, frames, func() bool { return c.confirmed.Load() > before })
}

// connect greets the broker as each of parties, and passes each to then.
func connect[P party](r *run, e link.Endpoint, token wire.Token, parties []P, then func(P) error) error {
	// More at once would overflow the shorter listen queues, at a second a time.
	const atOnce = 32
	expect := wire.Expect(r.Protocol, r.Size, token)
	group, ctx := errgroup.WithContext(r.ctx)
	group.SetLimit(atOnce)
	for _, p := range parties {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error {
			if err := r.greet(ctx, e, expect, p); err != nil {
				return err
			}
			return then(p)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(r.ctx)
}

// ask has all parties, which loops read, send their frames at once. It waits
// for a confirmation each.
func ask[P party](r *run, parties []P, frames func(P) []byte) error {
	want := r.confirmed.Load() + uint64(len(parties))
	for _, p := range parties {
		if err := p.base().conn.Send(frames(p)); err != nil {
			return p.base().blame(err)
		}
	}
	return r.await("receipts", r.confirmed.Load, want)
}
