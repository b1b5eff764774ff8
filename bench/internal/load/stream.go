package load

import (
	"context"
	"fmt"
	"sync"
	"time"

	"xtomp/bench/internal/wire"
)

// stream plays the scenarios in which messages simply keep coming: fanout,
// fanin, topics, queue and stalled.
func (r *run) stream() error {
	destinations, how := []string{r.destination(r.Protocol.Topic)}, none
	switch r.Kind {
	case Queue:
		destinations[0], how = r.destination(r.Protocol.Queue), ordered
	case Topics:
		family := destinations[0]
		destinations = make([]string, r.Topics)
		for i := range destinations {
			destinations[i] = family + "." + padded(i, r.Topics)
		}
	}
	f := r.newFlow(destinations, how, r.Publishers, r.Subscribers)
	switch {
	case r.PublishOnly:
		return r.publishOnly(f)
	case r.SubscribeOnly:
		return r.subscribeOnly(f)
	}
	if err := f.join(); err != nil {
		return err
	}
	stalled, err := r.stall(destinations[0])
	if err != nil {
		return err
	}
	if r.QuietRate > 0 {
		if err := r.joinQuietTopic(); err != nil {
			return err
		}
	}
	if err := r.drive(); err != nil {
		return err
	}
	f.leave()
	return r.countCut(stalled)
}

// steps runs each in turn, up to the first that fails.
func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// joinQuietTopic adds a second flow. It has a loop of its own, so that its
// latency is the broker's doing and not the wait for the generator's other reads.
func (r *run) joinQuietTopic() error {
	f := r.newFlow([]string{r.Protocol.Topic("quiet-" + r.name)}, none, 1, 1)
	f.publishers[0].role, f.subscribers[0].role = "quiet publisher", "quiet subscriber"
	return steps(
		f.connectSubscribers,
		func() error { return ask(r, f.subscribers, func(s *subscriber) []byte { return f.subscriptions(s) }) },
		f.connectPublishers,
	)
}

// drive publishes through the warm-up and the measured time, then drains.
func (r *run) drive() error {
	main := r.flows[0]
	if r.meter.count(main.delivered.Load); r.PublishOnly {
		r.meter.count(main.sent)
	}
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var running sync.WaitGroup
	main.publish(ctx, &running, r.Rate)
	for _, quiet := range r.flows[1:] {
		quiet.publish(ctx, &running, r.QuietRate)
	}

	var sent, reads uint64
	var lags []time.Duration
	err := r.meter.measureFor(func() {
		sent, reads, lags = main.sent()-sent, main.reads.Load()-reads, append(lags, main.lag())
	})
	stop()
	r.meter.enter("drain")
	r.finish(&running)
	if err != nil {
		return err
	}
	for _, f := range r.flows {
		f.drain()
	}

	result := r.result
	result.SendRate = float64(sent) / result.Measured.Seconds()
	if main.copies > 1 && reads > 0 && r.Think == 0 {
		result.Pass = time.Duration(float64(result.Measured) * float64(main.copies) / float64(reads))
	}
	if r.Rate > 0 {
		r.judgePace(main, lags[0], lags[1])
	} else if !r.FlatOut {
		result.Window = int(main.publishers[0].window.size)
	}
	return context.Cause(r.ctx)
}

// finish waits for publishers, who may be in the middle of a write. That can
// take as long as it likes while anything moves, and no longer.
func (r *run) finish(running *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()
	main := r.flows[0]
	for moved := uint64(0); r.ctx.Err() == nil; {
		select {
		case <-done:
			return
		case <-r.ctx.Done():
		case <-time.After(r.Timeout):
			before := moved
			if moved = main.sent() + main.delivered.Load(); moved == before {
				r.fail(fmt.Errorf("the broker has neither taken nor delivered a message for %v", r.Timeout))
			}
		}
	}
	r.close()
	<-done
}

// farBehind is a lag that deserves a warning even if it has stopped growing.
const farBehind = time.Second

// fellBehind judges the lag at the start and at the end of the measured time.
func (r *run) fellBehind(before, after time.Duration) bool {
	const jitter = 50 * time.Millisecond
	return after > farBehind || after-before > max(jitter, r.Duration/50)
}

// judgePace warns if the latencies are not those of the rate that was asked for.
func (r *run) judgePace(f *flow, before, after time.Duration) {
	if r.fellBehind(before, after) {
		r.result.Behind = after
		r.warn("the run fell %v behind its rate, so its latencies depend on how long it lasts", after.Round(time.Millisecond))
	}
	slack := float64(len(f.publishers)) / r.result.Measured.Seconds()
	if r.result.SendRate+slack < 0.95*r.Rate {
		r.warn("only %.0f of the %.0f messages a second could be sent, and those left unsent have no latency", r.result.SendRate, r.Rate)
	}
	sleeps, overslept := 0, 0
	for _, p := range f.publishers {
		sleeps, overslept = sleeps+p.sleeps, overslept+p.overslept
	}
	if overslept*100 > sleeps {
		r.warn("the generator woke late for %d of %d sends, which adds to the latencies: the machine is short of CPU", overslept, sleeps)
	}
}

// stall subscribes the clients that will not read.
func (r *run) stall(topic string) ([]*listener, error) {
	stalled := make([]*listener, r.Stalled)
	for i := range stalled {
		stalled[i] = &listener{caller: caller{run: r, role: "stalled subscriber", number: i}}
		r.loose = append(r.loose, &stalled[i].caller)
	}
	frames := r.subscribe(wire.Subscription{ID: "0", Destination: topic, Confirm: true})
	return stalled, connect(r, r.Subscribe, wire.NoToken, stalled, func(l *listener) error { return l.ask(r.ctx, frames) })
}

// countCut lets stalled clients read at last. Those that the broker has kept
// get an answer to their goodbye.
func (r *run) countCut(stalled []*listener) error {
	for _, l := range stalled {
		if l.ask(r.ctx, r.Protocol.Goodbye()) != nil {
			r.result.StalledCut++
		}
	}
	return context.Cause(r.ctx)
}
