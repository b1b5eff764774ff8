package cluster

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"xtomp/internal/uplink"
)

// A stream is what a session knows of one queue's stream.
type stream struct {
	queue   uplink.Queue // the settings that it was checked against
	ready   atomic.Bool
	batches atomic.Bool
	// Semaphores: one goroutine asks JetStream about it at a time, and few send
	// it batches, since a stream drops what overflows its own buffer.
	checking, storing chan struct{}
}

func (s *session) streamOf(q uplink.Queue) *stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.streams.get(q.Name)
	if st == nil || st.queue != q {
		st = &stream{queue: q, checking: make(chan struct{}, 1), storing: make(chan struct{}, 8)}
		s.streams.set(q.Name, st)
	}
	return st
}

// acquire takes a semaphore, unless the context ends first.
func acquire(ctx context.Context, semaphore chan<- struct{}) error {
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ensure creates a stream, or brings its limits up to date, unless it is known to be ready.
func (l *link) ensure(ctx context.Context, s *session, st *stream) error {
	if st.ready.Load() {
		return nil
	}
	if err := acquire(ctx, st.checking); err != nil {
		return err
	}
	defer func() { <-st.checking }()
	if st.ready.Load() {
		return nil
	}
	want := l.streamConfig(st.queue, s.batches)
	found, err := s.jetStream.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if found, err = s.jetStream.CreateStream(ctx, want); errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			found, err = s.jetStream.Stream(ctx, want.Name)
		}
	}
	if err != nil {
		return err
	}
	have := found.CachedInfo().Config
	if want = l.revise(found.CachedInfo(), want); have.MaxMsgs != want.MaxMsgs || have.Duplicates != want.Duplicates ||
		have.AllowBatchPublish != want.AllowBatchPublish {
		if _, err := s.jetStream.UpdateStream(ctx, want); err != nil {
			return err
		}
	}
	st.batches.Store(s.batches && want.AllowBatchPublish)
	st.ready.Store(true)
	return nil
}

func (l *link) streamConfig(q uplink.Queue, batches bool) jetstream.StreamConfig {
	cfg := jetstream.StreamConfig{
		Name: l.names.stream(q.Name), Subjects: []string{l.names.queue(q.Name) + "*"},
		Retention: jetstream.WorkQueuePolicy, Replicas: l.cfg.Replicas,
		MaxMsgs: -1, Discard: jetstream.DiscardNew,
		Duplicates:        max(q.DedupWindow, 100*time.Millisecond), // the least that JetStream allows
		AllowBatchPublish: batches,
	}
	if q.MaxMessages > 0 {
		cfg.MaxMsgs = int64(q.MaxMessages)
	}
	if l.cfg.Storage == "memory" {
		cfg.Storage = jetstream.MemoryStorage
	}
	return cfg
}

// revise returns a stream's configuration with the queue's limits. All else is
// left as its operator has it.
func (l *link) revise(info *jetstream.StreamInfo, want jetstream.StreamConfig) jetstream.StreamConfig {
	cfg := info.Config
	cfg.Duplicates, cfg.AllowBatchPublish = want.Duplicates, cfg.AllowBatchPublish || want.AllowBatchPublish
	// JetStream meets a lower limit by deleting the oldest messages.
	if lower := want.MaxMsgs > 0 && (cfg.MaxMsgs < 0 || want.MaxMsgs < cfg.MaxMsgs); lower && info.State.Msgs > uint64(want.MaxMsgs/2) {
		l.trouble.Warn().Str("stream", cfg.Name).Int64("max_messages", cfg.MaxMsgs).
			Msg("the queue keeps its higher max_messages, since it holds too much for the new one")
	} else {
		cfg.MaxMsgs = want.MaxMsgs
	}
	return cfg
}

// ensureConsumer creates the consumer that all nodes share for one filter value.
func (l *link) ensureConsumer(ctx context.Context, s *session, q uplink.Queue, filter string) error {
	// A lane may be older than a reload, so it leaves a stream's limits to senders.
	name := l.names.stream(q.Name)
	_, err := s.jetStream.Consumer(ctx, name, consumer(filter))
	switch {
	case errors.Is(err, jetstream.ErrConsumerNotFound):
	case errors.Is(err, jetstream.ErrStreamNotFound):
		st := s.streamOf(q)
		st.ready.Store(false)
		if err := l.ensure(ctx, s, st); err != nil {
			return err
		}
	default:
		return err
	}
	cfg := jetstream.ConsumerConfig{
		Durable: consumer(filter), FilterSubject: l.names.queue(q.Name) + escape(filter),
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: l.ackWait, MaxAckPending: -1, MaxDeliver: -1,
	}
	if filter != "" {
		cfg.InactiveThreshold = time.Hour // values come and go; their messages stay
	}
	_, err = s.jetStream.CreateOrUpdateConsumer(ctx, name, cfg)
	return err
}
