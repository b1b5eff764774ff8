package cluster

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"xtomp/internal/uplink"
)

// A stream is what a session knows of one queue's stream.
type stream struct {
	queue      uplink.Queue // the settings that it was checked against
	ready      atomic.Bool
	batches    atomic.Bool
	replicated atomic.Bool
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
		found, err = l.create(ctx, s, want)
	}
	if err != nil {
		return err
	}
	have := found.CachedInfo().Config
	want = l.revise(found.CachedInfo(), want)
	if have.MaxMsgs != want.MaxMsgs || have.Duplicates != want.Duplicates ||
		have.AllowBatchPublish != want.AllowBatchPublish {
		if _, err := s.jetStream.UpdateStream(ctx, want); err != nil {
			return err
		}
	}
	st.batches.Store(s.batches && want.AllowBatchPublish)
	st.replicated.Store(want.Replicas > 1)
	st.ready.Store(true)
	return nil
}

// create makes a stream, unless another node has just done so.
func (l *link) create(ctx context.Context, s *session, cfg jetstream.StreamConfig) (jetstream.Stream, error) {
	made, err := s.jetStream.CreateStream(ctx, cfg)
	if codeOf(err) == sizeRequired {
		if cfg.MaxBytes, err = l.defaultSize(ctx, s); err != nil {
			return nil, err
		}
		if made, err = s.jetStream.CreateStream(ctx, cfg); err == nil {
			l.sampled.Info().Str("stream", cfg.Name).Int64("max_bytes", cfg.MaxBytes).
				Msg("the NATS account requires a size for each stream; edit the stream to choose another")
		}
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return s.jetStream.Stream(ctx, cfg.Name)
	}
	return made, err
}

// defaultSize chooses a stream's size where the account requires one. JetStream
// reserves all of it, so it leaves room for other queues.
func (l *link) defaultSize(ctx context.Context, s *session) (int64, error) {
	const most, queues = 64 << 20, 16
	account, err := s.jetStream.AccountInfo(ctx)
	if err != nil {
		return 0, err
	}
	allowed := account.Limits
	if tier, ok := account.Tiers["R"+strconv.Itoa(l.cfg.Replicas)]; ok {
		allowed = tier.Limits
	}
	total, each := allowed.MaxStore, allowed.StoreMaxStreamBytes
	if l.cfg.Storage == "memory" {
		total, each = allowed.MaxMemory, allowed.MemoryMaxStreamBytes
	}
	size := int64(most)
	for _, limit := range []int64{total / queues, each} {
		if limit > 0 {
			size = min(size, limit)
		}
	}
	return size, nil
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
		l.sampled.Warn().Str("stream", cfg.Name).Int64("max_messages", cfg.MaxMsgs).
			Msg("the queue keeps its higher max_messages, since it holds too much for the new one")
	} else {
		cfg.MaxMsgs = want.MaxMsgs
	}
	return cfg
}
