package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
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
			return stored, l.explain(q, s.cause(err))
		}
	}
	return stored, refusal
}

// storeSome stores at least the first message, or fails. It tries again only
// where it is certain that nothing was stored: when no stream was listening,
// because it is choosing a leader or has been deleted.
func (l *link) storeSome(s *session, st *stream, msgs []uplink.Message) (n int, err error) {
	ctx, cancel := context.WithTimeout(s.alive, patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause *= 2 {
		if err = l.ensure(ctx, s, st); err != nil {
			return 0, err
		}
		if len(msgs) > 1 && st.batches.Load() {
			n, err = l.storeBatch(ctx, s, st, msgs)
		} else {
			n, err = l.storeOne(ctx, s, st.queue, msgs[0])
		}
		if !errors.Is(err, nats.ErrNoResponders) {
			return n, err
		}
		st.ready.Store(false)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return 0, err
		}
	}
}

// An answer is any reply of JetStream to a message.
type answer struct {
	Type  string              `json:"type"` // set if it is not the last for a batch
	Count int                 `json:"count"`
	Error *jetstream.APIError `json:"error"`
}

func (l *link) storeOne(ctx context.Context, s *session, q uplink.Queue, m uplink.Message) (int, error) {
	reply, err := s.conn.RequestMsgWithContext(ctx, l.pack(q, m))
	if err != nil {
		return 0, err
	}
	var a answer
	if err := json.Unmarshal(reply.Data, &a); err != nil {
		return 0, err
	}
	if a.Error != nil {
		return 0, a.Error
	}
	return 1, nil
}

// storeBatch uses JetStream's fast batch publishing, in which a failure ends the
// batch. Plain publishes that are sent ahead could be stored behind a refused one.
// Each reply subject ends with: batch id, acks wanted, gap mode, position, operation.
func (l *link) storeBatch(ctx context.Context, s *session, st *stream, msgs []uplink.Message) (int, error) {
	const start, add, commit = 0, 1, 2
	if err := acquire(ctx, st.storing); err != nil {
		return 0, err
	}
	defer func() { <-st.storing }()
	inbox := s.conn.NewInbox() // its last token serves as the id
	replies, err := s.conn.SubscribeSync(inbox + ".>")
	if err != nil {
		return 0, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // it fails only with the connection

	for i := range msgs {
		m, operation := l.pack(st.queue, msgs[i]), add
		switch i {
		case 0:
			operation = start
		case len(msgs) - 1:
			operation = commit
		}
		m.Reply = fmt.Sprintf("%s.%d.fail.%d.%d.$FI", inbox, batchMessages, i+1, operation)
		if err := s.conn.PublishMsg(m); err != nil {
			return 0, err
		}
	}
	return awaitBatch(ctx, replies, len(msgs))
}

func awaitBatch(ctx context.Context, replies *nats.Subscription, size int) (int, error) {
	var refusal error
	for begun := false; ; begun = true {
		var a answer
		reply, err := replies.NextMsgWithContext(ctx)
		if err == nil {
			err = json.Unmarshal(reply.Data, &a)
		}
		switch {
		case errors.Is(err, nats.ErrNoResponders) && begun:
			return 0, errors.New("the stream went away in the middle of a batch")
		case err != nil:
			return 0, err
		case a.Type == "err" && a.Error != nil:
			refusal = a.Error
		case a.Type != "":
		case a.Count > 0:
			return min(a.Count, size), refusal
		case refusal != nil: // the messages behind the refused one are being turned away
		case a.Error != nil:
			return 0, a.Error
		default:
			return 0, errors.New("JetStream ended a batch with nothing stored")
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

// The codes of JetStream's errors that mean there is no room.
const (
	accountFull  = 10002
	serverFull   = 10023
	streamsLimit = 10027
	storeFailed  = 10077 // also for other causes
)

func (l *link) explain(q uplink.Queue, err error) *limits.Error {
	var refused *jetstream.APIError
	switch {
	case errors.Is(err, context.Canceled):
		return away("the connection was lost")
	case errors.Is(err, context.DeadlineExceeded):
		return away(fmt.Sprintf("JetStream did not answer within %v", patience))
	case errors.Is(err, nats.ErrNoResponders):
		return away("JetStream is not running; start nats-server with --jetstream")
	case !errors.As(err, &refused):
	case refused.ErrorCode == storeFailed && strings.Contains(refused.Description, "maximum messages"):
		return limits.QueueFull.Errorf("%q has no room under the %d of max_messages", q.Name, q.MaxMessages)
	case refused.ErrorCode == storeFailed && strings.Contains(refused.Description, "maximum"),
		refused.ErrorCode == accountFull, refused.ErrorCode == serverFull:
		return limits.QueueFull.Errorf("JetStream has no room for %q: %q", q.Name, refused.Description)
	case refused.ErrorCode == streamsLimit:
		return limits.DestinationFull.Errorf("JetStream allows no stream for %q: %q", q.Name, refused.Description)
	}
	return away(err)
}
