package cluster

import (
	"hash/maphash"
	"sync"

	"xtomp/internal/uplink"
	"xtomp/limits"
)

// An outlet numbers the envelopes that this node publishes.
type outlet struct {
	sync.Mutex // held through the write, so that numbers rise on the wire
	origin     uint64
	sequence   uint64
	last       recent[uint64, uint64] // by the hash of a subject
	buf        []byte
}

// envelopeSize is how far an envelope is filled with a topic's small messages.
const envelopeSize = 64 << 10

var seed = maphash.MakeSeed()

func (l *link) Send(shipments []uplink.Shipment, done func(taken int, err *limits.Error)) {
	s, _ := l.current()
	if s == nil {
		done(0, away(l.Status().Error))
		return
	}
	l.users.Go(func() { done(l.send(s, shipments)) })
}

// send waits for NATS once for each stretch of topics, and of one queue.
func (l *link) send(s *session, shipments []uplink.Shipment) (taken int, err *limits.Error) {
	for len(shipments) > 0 && err == nil {
		first, n, more := shipments[0], 1, 0
		if first.Kind == uplink.ToQueue {
			for ; n < len(shipments) && shipments[n].Kind == first.Kind && shipments[n].Name == first.Name; n++ {
				first.Messages = append(first.Messages, shipments[n].Messages...)
			}
			more, err = l.store(s, first.Queue, first.Messages)
		} else {
			for n < len(shipments) && shipments[n].Kind != uplink.ToQueue {
				n++
			}
			more, err = l.broadcast(s, shipments[:n])
		}
		taken, shipments = taken+more, shipments[n:]
	}
	return taken, err
}

// broadcast publishes to topics and temporary queues.
func (l *link) broadcast(s *session, shipments []uplink.Shipment) (taken int, refusal *limits.Error) {
	mark := s.complaints.mark()
	var subjects []string
	for i := 0; i < len(shipments) && refusal == nil; i++ {
		out := &shipments[i]
		subject := l.names.topic(out.Name)
		if out.Kind == uplink.ToReply {
			subject = l.names.replies(out.Epoch) + escape(out.Name)
		}
		out.Messages, refusal = s.fitting(out.Messages, 0)
		if err := l.out.publish(s, subject, out.Messages); err != nil {
			return 0, away(s.cause(err))
		}
		subjects = append(subjects, subject)
	}
	if err := s.flush(); err != nil {
		return 0, away(s.cause(err))
	}
	for i, subject := range subjects {
		if err := s.complaints.ofPublish(subject, mark); err != nil {
			return taken, away(err)
		}
		taken += len(shipments[i].Messages)
	}
	return taken, refusal
}

// fitting returns the messages before the first that is too large for NATS,
// which would close the connection that every client shares. Each must leave
// so many bytes spare for the headers of a dead letter, unless it is one.
func (s *session) fitting(msgs []uplink.Message, spare int) ([]uplink.Message, *limits.Error) {
	const natsHeader = 128 // for a dedup-id
	payload := int(s.conn.MaxPayload())
	for i := range msgs {
		size := len(msgs[i].Text) + envelopeOverhead + messageOverhead + natsHeader
		if !msgs[i].Dead {
			size += spare
		}
		if size > payload {
			return msgs[:i], limits.MessageFull.Errorf("with its headers and envelope the message takes %d bytes, and max_payload in NATS is %d", size, payload)
		}
	}
	return msgs, nil
}

func (o *outlet) publish(s *session, subject string, msgs []uplink.Message) error {
	key, full := maphash.String(seed, subject), min(envelopeSize, int(s.conn.MaxPayload()))
	o.Lock()
	defer o.Unlock()
	for len(msgs) > 0 {
		n := 0
		for size := envelopeOverhead; n < len(msgs); n++ {
			if size += messageOverhead + len(msgs[n].Text); size > full && n > 0 {
				break
			}
		}
		o.sequence++
		e := envelope{origin: o.origin, sequence: o.sequence, previous: o.last.get(key), messages: msgs[:n]}
		o.last.set(key, o.sequence)
		payload := e.appendTo(o.buf[:0])
		if cap(payload) <= 2*envelopeSize {
			o.buf = payload
		}
		if err := s.conn.Publish(subject, payload); err != nil {
			return err
		}
		msgs = msgs[n:]
	}
	return nil
}
