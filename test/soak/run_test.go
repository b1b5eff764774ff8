//go:build soak

package soak

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var errStoodStill = errors.New("a message was lost, or held up for longer than -patience")

// A run is the clients of one soak.
type run struct {
	t      *testing.T
	broker *broker

	// busy ends when the time is up: abuse stops, and healthy senders wait for
	// what is still on its way. alive ends after that, or at the first failure.
	busy, alive   context.Context
	finish, abort context.CancelFunc

	senders, others sync.WaitGroup
	flows           []*flow
	outcomes        tally
}

// A flow is one kind of healthy traffic.
type flow struct {
	name    string
	checked atomic.Int64 // messages that arrived as they should
	longest atomic.Int64 // the longest round, in nanoseconds
}

func newRun(t *testing.T, b *broker) *run {
	r := &run{t: t, broker: b}
	r.alive, r.abort = context.WithCancel(t.Context())
	r.busy, r.finish = context.WithCancel(r.alive)
	t.Cleanup(r.disconnect)
	return r
}

func (r *run) newFlow(name string) *flow {
	f := &flow{name: name}
	r.flows = append(r.flows, f)
	return f
}

// check ends the run on an error, unless that only comes of its ending.
func (r *run) check(who string, err error) {
	if err != nil && r.alive.Err() == nil {
		r.abort()
		r.t.Errorf("%s: %v", who, err)
	}
}

// receive runs a healthy client that only answers, until the run ends.
func (r *run) receive(f *flow, step func() error) {
	r.others.Go(func() {
		for r.alive.Err() == nil {
			r.check(f.name, step())
		}
	})
}

// send starts a round of healthy traffic at each interval until the time is up.
// A round returns once all that it sent has arrived, and has only so long for that.
func (r *run) send(f *flow, interval time.Duration, round func() error) {
	r.senders.Go(func() {
		for ticks := time.Tick(interval); r.busy.Err() == nil; <-ticks {
			start := time.Now()
			alarm := time.AfterFunc(*patience, func() { r.check(f.name, errStoodStill) })
			r.check(f.name, round())
			alarm.Stop()
			f.longest.Store(max(f.longest.Load(), int64(time.Since(start))))
		}
	})
}

// disconnect closes every connection, and waits for its client.
func (r *run) disconnect() {
	r.abort()
	r.senders.Wait()
	r.others.Wait()
}

// sleep reports whether the context outlasted the wait.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// eventually reports whether a condition came true in time.
func eventually(ctx context.Context, limit time.Duration, condition func() bool) bool {
	for end := time.Now().Add(limit); !condition(); {
		if time.Now().After(end) || !sleep(ctx, 20*time.Millisecond) {
			return false
		}
	}
	return true
}

// await takes n arrivals, unless the run ends first.
func (r *run) await(arrivals <-chan struct{}, n int) error {
	for range n {
		select {
		case <-arrivals:
		case <-r.alive.Done():
			return r.alive.Err()
		}
	}
	return nil
}
