package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// A durable is the JetStream consumer that all nodes share for one filter value
// of a queue. Removing one removes no message.
type durable struct{ stream, name string }

func (c *consumer) durable() durable {
	return durable{c.names.stream(c.queue.Name), durableName(c.filter)}
}

// use counts this node's open consumers of a durable.
func (l *link) use(d durable, change int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inUse[d] += change; l.inUse[d] == 0 {
		delete(l.inUse, d)
	}
}

func (l *link) uses(d durable) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.inUse[d] > 0
}

// ensureDurable returns the configuration of the durable, which it makes if need be.
func (c *consumer) ensureDurable(s *session) (cfg jetstream.ConsumerConfig, err error) {
	d := c.durable()
	ctx, cancel := s.attempt(d.stream, "")
	defer cancel()
	defer context.AfterFunc(c.closing, cancel)()
	if err := acquire(ctx, c.preparing); err != nil {
		return cfg, causeOf(ctx, err)
	}
	defer func() { <-c.preparing }()

	// A consumer may be older than a reload, so it leaves a stream's limits to senders.
	found, err := s.jetStream.Consumer(ctx, d.stream, d.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		st := s.streamOf(c.queue)
		st.ready.Store(false)
		if err = c.ensure(ctx, s, st); err == nil {
			err = jetstream.ErrConsumerNotFound
		}
	}
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		found, err = c.createDurable(ctx, s)
	}
	if err != nil {
		return cfg, causeOf(ctx, err)
	}
	return found.CachedInfo().Config, nil
}

func (c *consumer) createDurable(ctx context.Context, s *session) (jetstream.Consumer, error) {
	d := c.durable()
	cfg := jetstream.ConsumerConfig{
		Durable: d.name, FilterSubject: c.names.queue(c.queue.Name) + escape(c.filter),
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: c.ackWait, MaxAckPending: -1, MaxDeliver: -1,
	}
	if c.filter != "" {
		cfg.InactiveThreshold = c.idleLife // values come and go
	}
	made, err := s.jetStream.CreateOrUpdateConsumer(ctx, d.stream, cfg)
	if codeOf(err) != consumersLimit {
		return made, err
	}
	c.reaping.Lock()
	defer c.reaping.Unlock()
	// Another consumer may have made room while this one waited.
	made, err = s.jetStream.CreateOrUpdateConsumer(ctx, d.stream, cfg)
	if codeOf(err) != consumersLimit {
		return made, err
	}
	if removed := c.reap(ctx, s, d.stream); removed == 0 {
		return nil, err
	}
	return s.jetStream.CreateOrUpdateConsumer(ctx, d.stream, cfg)
}

// reap removes some of a stream's oldest durables that seem unused: no node
// waits for their messages or holds any. If one was in use after all, its node
// makes it again.
func (l *link) reap(ctx context.Context, s *session, name string) (removed int) {
	const most = 64
	stream, err := s.jetStream.Stream(ctx, name)
	if err != nil {
		return 0
	}
	var idle []*jetstream.ConsumerInfo
	for info := range stream.ListConsumers(ctx).Info() {
		if info.Config.InactiveThreshold > 0 && info.NumWaiting+info.NumAckPending == 0 && !l.uses(durable{name, info.Name}) {
			idle = append(idle, info)
		}
	}
	slices.SortFunc(idle, func(a, b *jetstream.ConsumerInfo) int { return a.Created.Compare(b.Created) })
	for _, info := range idle[:min(len(idle), most)] {
		err := stream.DeleteConsumer(ctx, info.Name)
		if err == nil || errors.Is(err, jetstream.ErrConsumerNotFound) {
			removed++
		}
	}
	return removed
}
