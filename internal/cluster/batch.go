package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"xtomp/internal/uplink"
)

// This file uses JetStream's fast batch publishing, in which nothing is stored
// behind a refused message. Plain publishes that are sent ahead could be.

// The operations of a batch.
const (
	startBatch  = 0
	addToBatch  = 1
	commitBatch = 2
	pingBatch   = 4
)

// answers takes JetStream's answers to the batches that wait for them. They share
// one subscription, so that storing works at the server's max_subscriptions too.
type answers struct {
	inbox   atomic.Pointer[string]
	byBatch sync.Map // from an id to its batch
}

func (a *answers) route(m *nats.Msg) {
	id, _, _ := strings.Cut(strings.TrimPrefix(m.Subject, *a.inbox.Load()), ".")
	if b, ok := a.byBatch.Load(id); ok {
		select {
		case b.(*batch).replies <- m:
		default:
		}
	}
}

// A batch is messages on their way to one stream.
type batch struct {
	conn    *nats.Conn
	prefix  string // of its reply subjects
	subject string // any of the stream's
	size    int
	replies chan *nats.Msg
}

// publish sends the message at a position, which counts from 1.
func (b *batch) publish(m *nats.Msg, position, operation int) error {
	m.Reply, b.subject = fmt.Sprintf("%s%d.%d.$FI", b.prefix, position, operation), m.Subject
	return b.conn.PublishMsg(m)
}

func (b *batch) position(reply *nats.Msg) int {
	token, _, _ := strings.Cut(strings.TrimPrefix(reply.Subject, b.prefix), ".")
	n, _ := strconv.Atoi(token)
	return n
}

func (l *link) storeBatch(ctx context.Context, s *session, st *stream, msgs []uplink.Message) (int, error) {
	if err := acquire(ctx, st.storing); err != nil {
		return 0, err
	}
	defer func() { <-st.storing }()
	id := rand.Text()
	b := &batch{conn: s.conn, size: len(msgs), replies: make(chan *nats.Msg, 2*len(msgs)+4)}
	// After the id come how often to acknowledge, and what to do at a gap.
	b.prefix = fmt.Sprintf("%s%s.%d.fail.", *s.answers.inbox.Load(), id, batchMessages)
	s.answers.byBatch.Store(id, b)
	defer s.answers.byBatch.Delete(id)

	for i := range msgs {
		operation := addToBatch
		switch i {
		case 0:
			operation = startBatch
		case len(msgs) - 1:
			operation = commitBatch
		}
		if err := b.publish(l.pack(st.queue, msgs[i]), i+1, operation); err != nil {
			return 0, err
		}
	}
	return b.await(ctx, st.replicated.Load())
}

// await returns how many messages were stored, and why the next was not.
//
// A message over the stream's limits ends the batch, and the last answer has the
// count. One over the account's or the server's limits is turned away before the
// batch sees it, so the batch stays open. A ping from beyond its end is a gap,
// which ends it too.
func (b *batch) await(ctx context.Context, replicated bool) (int, error) {
	var refusal error
	refusedAt, ping := b.size+1, b.size+1
	for begun := false; ; begun = true {
		reply, a, err := b.next(ctx)
		switch {
		case errors.Is(err, nats.ErrNoResponders) && begun:
			return 0, errors.New("the stream went away in the middle of a batch")
		case err != nil:
			return 0, err
		case a.Type == "" && a.Count > 0:
			return min(a.Count, b.size), refusal
		case a.Type == "" && a.Error == nil:
			return 0, errors.New("JetStream ended a batch with nothing stored")
		case a.Error == nil:
			continue
		}
		switch at := b.position(reply); {
		case at == 1:
			return 0, a.Error
		case at == ping && a.Error.ErrorCode == accountFull && !replicated:
			return refusedAt - 1, refusal // a lone stream has stored each message before it looks at the next
		case at == ping && (a.Error.ErrorCode == accountFull || a.Error.ErrorCode == serverFull):
			return 0, fmt.Errorf("JetStream ran out of room in the middle of a batch, and does not say how much it stored: %s", describe(refusal))
		case at < refusedAt:
			if refusal == nil && a.Type == "" {
				_ = b.publish(&nats.Msg{Subject: b.subject}, ping, pingBatch) // it fails only with the connection
			}
			refusedAt, refusal = at, a.Error
		}
	}
}

func (b *batch) next(ctx context.Context) (reply *nats.Msg, a answer, err error) {
	select {
	case reply = <-b.replies:
	case <-ctx.Done():
		return nil, a, ctx.Err()
	}
	if reply.Header.Get("Status") == "503" {
		return nil, a, nats.ErrNoResponders
	}
	err = json.Unmarshal(reply.Data, &a)
	return reply, a, err
}
