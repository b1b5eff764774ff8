package load

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"xtomp/bench/internal/wire"
	"xtomp/frame"
)

// depth fills a queue that has no consumers, then empties it.
func (r *run) depth() error {
	f := r.newFlow([]string{r.destination(r.Protocol.Queue)}, ordered, 1, r.Subscribers)
	r.meter.count(f.delivered.Load)
	err := steps(f.connectPublishers, func() error {
		return r.timed("fill", r.Messages, func() error { return f.store(r.Messages) })
	})
	if err != nil {
		return err
	}
	if cost := r.result.Cost; cost != nil {
		cost.apportion(r.meter.read().broker.Resident, r.Messages)
	}
	if err := f.connectSubscribers(); err != nil {
		return err
	}
	if err := f.collect("drain", r.Messages); err != nil {
		return err
	}
	f.leave() // which lets the last acknowledgements through
	return nil
}

// resume gives a topic some history, then has everyone ask for it at once.
func (r *run) resume() error {
	f := r.newFlow([]string{r.destination(r.Protocol.Topic)}, none, 1, r.Subscribers)
	r.meter.count(f.delivered.Load)
	if err := f.connectPublishers(); err != nil {
		return err
	}
	// One message goes ahead of the history. It is the last that the clients are supposed to have had.
	id, err := f.firstMessageID()
	if err != nil {
		return err
	}
	f.skipped = 1
	for _, s := range f.subscribers {
		s.tracks[0].next = 1
	}
	header := frame.Header{Name: []byte("last"), Value: []byte(strconv.Itoa(r.Messages))}
	if r.Since {
		header = frame.Header{Name: []byte("since"), Value: []byte(id)}
	}
	err = steps(
		func() error { return r.timed("fill", r.Messages, func() error { return f.store(r.Messages) }) },
		func() error { return r.timed("connect", r.Subscribers, f.connectSubscribers) },
		func() error { return f.collect("resume", r.Subscribers, header) },
	)
	if err == nil && f.delivered.Load() < f.owed() {
		r.warn("the topic must keep a history of at least %d messages", r.Messages)
	}
	if cost := r.result.Cost; err == nil && cost != nil {
		cost.apportion(r.meter.peak.Load(), r.Subscribers)
	}
	return err
}

// firstMessageID publishes one message and returns the id that the broker gave it.
func (f *flow) firstMessageID() (string, error) {
	r := f.run
	scout := &listener{caller: caller{run: r, role: "scout"}}
	err := connect(r, r.Subscribe, wire.MessageID, []*listener{scout}, func(l *listener) error {
		defer l.conn.Close()
		return steps(
			func() error { return l.ask(r.ctx, f.subscriptions(f.subscribers[0])) },
			func() error { return f.store(1) },
			func() error { return l.conn.Ask(r.ctx, nil, func() bool { return l.token != nil }) },
		)
	})
	if err != nil {
		return "", err
	}
	return *scout.token, nil
}

// store publishes n messages and waits until the broker has them all.
func (f *flow) store(n int) error {
	r, p := f.run, f.publishers[0]
	want := r.confirmed.Load() + 1
	var running sync.WaitGroup
	running.Go(func() {
		p.check(steps(
			func() error { return p.send(uint64(n - 1)) },
			func() error { return p.sendConfirmed(f.destinations[0]) },
		))
	})
	r.finish(&running)
	if err := context.Cause(r.ctx); err != nil {
		return err
	}
	if err := r.await("receipts", r.confirmed.Load, want); err != nil {
		return fmt.Errorf("storing %d messages: %w", n, err)
	}
	return nil
}

// collect subscribes everyone at once, and measures until they have all that is stored.
func (f *flow) collect(phase string, count int, headers ...frame.Header) error {
	r := f.run
	r.meter.gather()
	return r.timed(phase, count, func() error {
		return r.meter.measure(func() error {
			for _, s := range f.subscribers {
				if err := s.conn.Send(f.subscriptions(s, headers...)); err != nil {
					return s.blame(err)
				}
			}
			f.drain()
			return context.Cause(r.ctx)
		})
	})
}
