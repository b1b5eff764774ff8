package load

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"

	"xtomp/bench/internal/wire"
)

// idle measures subscribers that do nothing. The warm-up lets the broker's
// memory settle, and one message at the end shows that they were all still there.
func (r *run) idle() error {
	f := r.newFlow([]string{r.destination(r.Protocol.Topic)}, none, 1, r.Subscribers)
	r.result.Unit = ""
	if err := steps(f.join, func() error { return r.meter.measureFor(func() {}) }); err != nil {
		return err
	}
	if cost := r.result.Cost; cost != nil {
		cost.apportion(cost.After, r.Subscribers)
	}
	err := r.timed("broadcast", r.Subscribers, func() error {
		var running sync.WaitGroup
		running.Go(func() { f.publishers[0].check(f.publishers[0].send(1)) })
		r.finish(&running)
		f.drain()
		return context.Cause(r.ctx)
	})
	if err == nil {
		f.leave()
	}
	return err
}

// churn has clients connect, subscribe and disconnect, over and over. Its
// latency is that of one such visit.
func (r *run) churn() error {
	r.result.Unit = "connections"
	var visits atomic.Uint64
	r.meter.count(visits.Load)
	expect, topic := r.expect(wire.NoToken), r.destination(r.Protocol.Topic)
	latency := newHistogram()
	var mu sync.Mutex // guards latency

	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var running sync.WaitGroup
	for i := range r.Subscribers {
		subscribe := r.subscribe(wire.Subscription{ID: strconv.Itoa(i), Destination: topic, Confirm: true})
		running.Go(func() {
			c := &caller{run: r, role: "client", number: i}
			for ctx.Err() == nil {
				start := r.now()
				if err := c.visit(expect, subscribe); err != nil {
					r.fail(err)
					return
				}
				visits.Add(1)
				if took := r.now() - start; r.measures(start) {
					mu.Lock()
					record(latency, took, 1)
					mu.Unlock()
				}
			}
		})
	}
	err := r.meter.measureFor(func() {})
	stop()
	running.Wait()
	r.result.latencies, r.result.Latency = latency, summarize(latency)
	return err
}

func (c *caller) visit(expect *wire.Expectation, subscribe []byte) error {
	r := c.run
	if err := r.greet(r.ctx, r.Subscribe, expect, c); err != nil {
		return err
	}
	defer c.conn.Close()
	for _, frames := range [][]byte{subscribe, r.Protocol.Goodbye()} {
		if err := c.ask(r.ctx, frames); err != nil {
			return c.blame(err)
		}
	}
	return nil
}
