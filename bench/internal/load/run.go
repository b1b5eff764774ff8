package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/proc"
	"xtomp/bench/internal/wire"
	"xtomp/frame"
)

// A Target is a running broker.
type Target struct {
	Broker   string
	Protocol wire.Protocol
	// Publish and Subscribe are where the two sides connect. Clients take them in turn, as they do the Greetings.
	Publish, Subscribe []link.Endpoint
	Greetings          []wire.Greeting
	// Timeout is how long the broker may owe something and send nothing.
	Timeout time.Duration
	// PIDs are the broker's processes, if they are on this machine.
	PIDs []int
	// Threads is how many loops read the subscribers.
	Threads int
	// Progress, if set, is given each sample as it is taken.
	Progress func(Sample)
	// Gather is set if other scenarios run at the same time. It returns when all are ready to be measured.
	Gather func()
}

// A run is one scenario in progress.
type run struct {
	Scenario
	Target

	ctx    context.Context
	fail   context.CancelCauseFunc
	epoch  time.Time
	origin time.Duration // the epoch as a Unix time, which runs on other machines can read
	mark   uint32        // tells this run's messages from those of others; 0 if it sends none
	name   string        // unique, so that nothing left by another run is met
	result *Result
	meter  *meter

	body                          []byte // of every message, apart from its stamp
	sendHeaders, subscribeHeaders []frame.Header

	loops []*link.Loop
	flows []*flow
	loose []*caller // connections that no loop will close

	// Messages due in this span of the run's clock count toward latency.
	from, until atomic.Int64
	measured    atomic.Bool // the meter has taken its last reading

	greeted, confirmed, left              atomic.Uint64
	repeated, reordered, damaged, foreign atomic.Uint64
	skipped                               atomic.Int64 // gaps in what other runs published
}

// Run runs a valid scenario. If it fails, the result says why and holds what was measured until then.
func Run(ctx context.Context, s Scenario, t Target) *Result {
	r := &run{Scenario: settle(s), Target: t, epoch: time.Now(), name: "bench-"}
	r.result = &Result{Scenario: r.Scenario, Broker: t.Broker, Unit: "deliveries"}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)

	err := steps(r.adapt, r.prepare)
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

// adapt refuses a scenario that the protocol cannot run, or says how it was changed to fit.
func (r *run) adapt() error {
	switch has := r.Protocol.Features(); {
	case r.Compress && slices.ContainsFunc(slices.Concat(r.Publish, r.Subscribe), isNotWebSocket):
		return errors.New("compress needs a ws or wss address or transport")
	case has.STOMP:
	case r.Kind == Depth || r.Kind == Resume:
		return fmt.Errorf("%s stores nothing, so it cannot run the %s scenario", has.Name, r.Kind)
	case r.Headers != "" || r.SubscribeHeaders != "" || r.HeartBeat > 0 || r.Compress:
		return fmt.Errorf("headers, heart-beats and compression are for STOMP, not for %s", has.Name)
	case r.Kind == Queue && !has.Queues:
		return fmt.Errorf("%s has no queues", has.Name)
	case r.Kind == Request && !has.Queues && r.Subscribers > 1:
		r.Subscribers = 1
		r.warn("%s has no queues, so one responder answers all requests", has.Name)
	case r.Prefetch > 0:
		r.Prefetch = 0
		r.warn("%s has no acknowledgements, so this is a queue group without them", has.Name)
	}
	return nil
}

func isNotWebSocket(e link.Endpoint) bool { return !e.Address.WebSocket() }

func (r *run) prepare() (err error) {
	for range 4 {
		r.name += string(rune('a' + rand.IntN(26)))
	}
	if !r.SubscribeOnly {
		r.mark = 1 + rand.Uint32N(wire.MostRuns)
	}
	r.origin = time.Duration(r.epoch.UnixNano())
	r.body = wire.NewBody(r.Size)
	copy(r.body[wire.StampSize:], r.Body)
	r.sendHeaders, r.subscribeHeaders, _ = parseHeaders(r.Scenario) // it is valid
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
	result.Faults = Faults{Lost: uint64(r.skipped.Load()), Repeated: r.repeated.Load(), Reordered: r.reordered.Load(), Damaged: r.damaged.Load()}
	for i, f := range r.flows {
		result.Sent += f.sent()
		result.Delivered += f.delivered.Load()
		if err == nil {
			result.Faults.Lost += f.owed() - min(f.owed(), f.delivered.Load())
		}
		if i == 0 {
			result.latencies = f.latencies()
			result.Latency = summarize(result.latencies)
			if result.Unit == "deliveries" && result.Delivered > 0 {
				result.BytesEach = float64(f.received()) / float64(result.Delivered+r.foreign.Load())
			}
		} else {
			result.QuietLatency = summarize(f.latencies())
		}
	}
	if result.Foreign = r.foreign.Load(); result.Foreign > 0 {
		r.warn("%d deliveries came from another run, and were left out", result.Foreign)
		if result.Faults.Lost > 0 && r.flows[0].sharing != none {
			err = fmt.Errorf("another run shares this queue, and may have taken the %d messages that are missing: use publish-only and subscribe-only runs to share one", result.Faults.Lost)
			result.Faults.Lost = 0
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
		} else if r.now()-rose > r.Timeout {
			return fmt.Errorf("the broker owes %d %s, and none came for %v", want-last, what, r.Timeout)
		}
	}
	return nil
}
