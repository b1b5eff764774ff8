package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"xtomp/frame"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

// A batch is at most so many messages. Its bytes are bounded by its publisher's credit.
const batchMessages = 512

// store returns how many messages JetStream has stored, and why it did not store the next.
func (l *link) store(s *session, q uplink.Queue, msgs []uplink.Message) (stored int, refusal *limits.Error) {
	st := s.streamOf(q)
	spare := len("original-destination:\ndead-reason:max-deliveries\n") + 2*len(q.Name)
	for msgs, refusal = s.fitting(msgs, spare); stored < len(msgs); {
		n, err := l.storeSome(s, st, msgs[stored:min(len(msgs), stored+batchMessages)])
		if stored += n; err != nil {
			return stored, explain(q, s.cause(err))
		}
	}
	return stored, refusal
}

// storeSome stores at least the first message, or fails. It tries again only
// where it is certain that nothing was stored: when no stream was listening,
// because it is choosing a leader or has been deleted.
func (l *link) storeSome(s *session, st *stream, msgs []uplink.Message) (n int, err error) {
	first := l.pack(st.queue, msgs[0])
	ctx, cancel := s.attempt(l.names.stream(st.queue.Name), first.Subject)
	defer cancel()
	defer func() { err = causeOf(ctx, err) }()
	for pause := 5 * time.Millisecond; ; pause *= 2 {
		if err = l.ensure(ctx, s, st); err != nil {
			return 0, err
		}
		batched := len(msgs) > 1 && st.batches.Load()
		if batched {
			n, err = l.storeBatch(ctx, s, st, msgs)
		}
		if code := codeOf(err); !batched || code == tooManyBatches || code == batchesDisabled || code == idInProcess {
			if n > 0 {
				return n, nil
			}
			if err = storeOne(ctx, s, first); err == nil {
				return 1, nil
			}
		}
		if !errors.Is(err, nats.ErrNoResponders) || !sleep(ctx, pause) {
			return n, err
		}
		st.ready.Store(false)
	}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// An answer is any reply of JetStream to a message.
type answer struct {
	Type      string              `json:"type"` // set if it is not the last for a batch
	Count     int                 `json:"count"`
	Sequence  uint64              `json:"seq"`
	Duplicate bool                `json:"duplicate"`
	Error     *jetstream.APIError `json:"error"`
}

// storeOne works around NATS 2.10, where a replicated stream remembers the id of
// a message that it has refused, and calls the next try a duplicate of nothing:
// of sequence 0. If that answer stays, the message gets the next id of a series
// that every node knows. After the last it goes with no id, since a repeat is
// better than a loss.
func storeOne(ctx context.Context, s *session, m *nats.Msg) error {
	const series, settling = 8, 100 * time.Millisecond
	id := m.Header.Get(jetstream.MsgIDHeader)
	for doubts := 0; ; {
		var a answer
		reply, err := s.conn.RequestMsgWithContext(ctx, m)
		if err == nil {
			err = json.Unmarshal(reply.Data, &a)
		}
		switch {
		case err != nil:
			return err
		case a.Error != nil && a.Error.ErrorCode == idInProcess:
			sleep(ctx, settling)
			continue
		case a.Error != nil:
			return a.Error
		case !a.Duplicate || a.Sequence > 0:
			return nil
		}
		switch doubts++; {
		case doubts%2 == 1: // its twin may be on the way to the other replicas
			sleep(ctx, settling)
		case doubts/2 < series:
			m.Header.Set(jetstream.MsgIDHeader, id+"."+strconv.Itoa(doubts/2))
		default:
			m.Header.Del(jetstream.MsgIDHeader)
		}
	}
}

// pack makes the NATS message for a queue's.
func (l *link) pack(q uplink.Queue, m uplink.Message) *nats.Msg {
	e := envelope{messages: []uplink.Message{m}}
	out := &nats.Msg{Data: e.appendTo(make([]byte, 0, envelopeOverhead+messageOverhead+len(m.Text)))}
	var f frame.Frame
	var filter []byte
	if q.FilterHeader != "" || q.DedupWindow > 0 {
		m.Parse(&f)
	}
	if q.FilterHeader != "" {
		filter, _ = f.Get(q.FilterHeader)
	}
	// No subscriber can ask for a longer value, and NATS hangs up on a long subject.
	out.Subject = l.names.queue(q.Name) + escape(string(filter[:min(len(filter), limits.NameCeiling+1)]))
	if id, _ := f.Get("dedup-id"); len(id) > 0 && q.DedupWindow > 0 && !m.Dead {
		out.Header = nats.Header{jetstream.MsgIDHeader: {digest(string(id))}}
	}
	return out
}
