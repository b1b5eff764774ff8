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
	f, err := r.newFlow(destinations, how, r.Publishers, r.Subscribers)
	if err != nil {
		return err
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

// request plays requesters who each wait on a topic of their own, and
// responders who share a queue.
func (r *run) request() error {
	requests := r.destination(r.Protocol.Queue)
	f, err := r.newFlow([]string{requests}, unordered, r.Publishers, r.Publishers)
	if err != nil {
		return err
	}
	r.result.Unit = "replies"
	replyTo := func(i int) string { return r.Protocol.Topic(r.name + "-" + padded(i, r.Publishers)) }
	for i, s := range f.subscribers {
		f.publishers[i].heads = f.heads(replyTo(i))
		own := make([]*mark, r.Publishers)
		own[i] = s.marks[i]
		s.marks, s.role = own, "requester"
	}

	loop, err := r.newLoop()
	if err != nil {
		return err
	}
	responders := make([]*responder, r.Subscribers)
	for i := range responders {
		responders[i] = &responder{caller: caller{run: r, role: "responder", number: i}, body: wire.NewBody(r.Size)}
	}
	subscribe := func(destination string, shared bool) []byte {
		return r.Protocol.AppendSubscribe(nil, wire.Subscription{ID: "0", Destination: destination, Shared: shared, Confirm: true})
	}
	return steps(
		func() error {
			return connect(r, r.Subscribe, wire.ReplyTo, responders, func(p *responder) error { return loop.Add(p.conn) })
		},
		func() error { return ask(r, responders, func(*responder) []byte { return subscribe(requests, true) }) },
		func() error {
			return connect(r, r.Publish, wire.NoToken, f.subscribers, func(s *subscriber) error { return s.reader.loop.Add(s.conn) })
		},
		func() error {
			return ask(r, f.subscribers, func(s *subscriber) []byte { return subscribe(replyTo(s.number), false) })
		},
		f.connectPublishers,
		r.drive,
	)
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
	f, err := r.newFlow([]string{r.Protocol.Topic("quiet-" + r.name)}, none, 1, 1)
	if err != nil {
		return err
	}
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
	r.meter.counter.Store(&main.delivered)
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var running sync.WaitGroup
	main.publish(ctx, &running, r.Rate)
	for _, quiet := range r.flows[1:] {
		quiet.publish(ctx, &running, r.QuietRate)
	}

	var sent, reads uint64
	err := r.meter.measureFor(func() { sent, reads = main.sent()-sent, main.reads.Load()-reads })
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
	if main.copies > 1 && reads > 0 {
		result.Pass = time.Duration(float64(result.Measured) * float64(main.copies) / float64(reads))
	}
	if r.Rate > 0 {
		r.judgePace(main)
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
		case <-time.After(r.Publish.Timeout):
			before := moved
			if moved = main.sent() + main.delivered.Load(); moved == before {
				r.fail(fmt.Errorf("the broker has neither taken nor delivered a message for %v", r.Publish.Timeout))
			}
		}
	}
	r.close()
	<-done
}

// judgePace warns if the latencies are not those of the rate that was asked for.
func (r *run) judgePace(f *flow) {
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
	frames := r.Protocol.AppendSubscribe(nil, wire.Subscription{ID: "0", Destination: topic, Confirm: true})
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
