package cluster

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"xtomp/internal/uplink"
)

func (l *link) Measure() { l.measuring.Store(true) }

// measure tells the node the depths of the queues for as long as a session
// lasts. However many they are, it keeps JetStream busy for a tenth of the time
// at most. After a failure the node keeps the figures that it has.
func (l *link) measure(s *session) {
	const least = 2 * time.Second
	hadAny := true
	for pause := time.Duration(0); sleep(s.alive, pause); {
		if pause = least; !l.measuring.Load() {
			continue
		}
		began := time.Now()
		if depths, err := l.depths(s); err == nil {
			if hadAny || len(depths) > 0 {
				l.node.Measured(depths)
			}
			hadAny, pause = len(depths) > 0, max(least, 9*time.Since(began))
		}
	}
}

func (l *link) depths(s *session) (map[string]uplink.Depth, error) {
	ctx, cancel := context.WithTimeout(s.alive, time.Minute)
	defer cancel()
	// A request that is lost with its server must not hold up the figures for long.
	stalled := time.AfterFunc(patience, cancel)
	defer stalled.Stop()

	depths := map[string]uplink.Depth{}
	streams := s.jetStream.ListStreams(ctx, jetstream.WithStreamListSubject(l.names.prefix("q")+">"))
	for info := range streams.Info() {
		stalled.Reset(patience)
		if info.State.Msgs == 0 || len(info.Config.Subjects) == 0 {
			continue
		}
		if name, ok := l.names.queueName(info.Config.Subjects[0]); ok && l.names.stream(name) == info.Config.Name {
			held := int(info.State.Msgs)
			depths[name] = uplink.Depth{Messages: held, Unacknowledged: min(held, unacknowledged(ctx, s, info)), Oldest: info.State.FirstTime}
		}
	}
	return depths, streams.Err()
}

// unacknowledged returns 0 if the stream has just gone.
func unacknowledged(ctx context.Context, s *session, info *jetstream.StreamInfo) (n int) {
	if info.State.Consumers == 0 {
		return 0
	}
	if stream, err := s.jetStream.Stream(ctx, info.Config.Name); err == nil {
		for durable := range stream.ListConsumers(ctx).Info() {
			n += durable.NumAckPending
		}
	}
	return n
}
