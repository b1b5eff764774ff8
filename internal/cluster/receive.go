package cluster

import (
	"hash/maphash"
	"math"
	"strings"

	"github.com/nats-io/nats.go"
)

// An inlet is what this node remembers of other nodes' envelopes. NATS keeps
// the order of one connection, so their numbers show both repeats and losses.
type inlet struct {
	newest recent[uint64, uint64] // by origin
	last   recent[chain, uint64]
	// flagged has the topics with a gap flagged since the node last had room.
	flagged map[string]bool
}

// A chain is the envelopes that one watch sees from one node on one subject.
// Each names the one before it.
type chain struct {
	watch           *watch
	origin, subject uint64
}

// broken is the end of a chain that no envelope can continue.
const broken = math.MaxUint64

// receive never waits for the node, which leaves nothing to pile up in the
// client library. What the node has no room for is dropped, and flagged.
func (l *link) receive(s *session) {
	replies := l.names.replies(l.epoch)
	for {
		select {
		case <-s.alive.Done():
			return
		case m := <-s.arrivals:
			e, err := open(m.Data)
			if err != nil {
				l.sampled.Warn().Err(err).Str("subject", m.Subject).Msg("dropped a message from NATS")
			}
			if token, isReply := strings.CutPrefix(m.Subject, replies); !isReply {
				l.receiveTopic(m, e)
			} else if name, ok := unescape(token); ok && err == nil && !l.node.Reply(name, e.messages) {
				l.sampled.Warn().Msg("replies come from NATS faster than they can be delivered; some were dropped")
			}
		}
	}
}

// receiveTopic is given an empty envelope for one that could not be opened.
func (l *link) receiveTopic(m *nats.Msg, e envelope) {
	in := &l.in
	topic, ok := l.names.topicName(m.Subject)
	w := l.watchOf(m.Sub.Subject)
	if !ok || w == nil {
		return
	}
	if w.lapsed.Swap(false) {
		literal, _ := l.names.topicName(m.Sub.Subject) // "" for a wildcard
		l.node.Gap(literal)
	}
	if len(e.messages) == 0 {
		l.flag(topic)
		return
	}
	key := chain{w, e.origin, maphash.String(seed, m.Subject)}
	last := in.last.get(key)
	in.last.set(key, e.sequence)
	if e.sequence <= in.newest.get(e.origin) {
		return // it came for an overlapping subscription too
	}
	in.newest.set(e.origin, e.sequence)

	missed := last == broken || last != 0 && e.previous != 0 && e.previous != last
	if l.node.Publish(topic, e.messages, missed) {
		clear(in.flagged)
		return
	}
	in.last.set(key, broken)
	l.flag(topic)
	l.sampled.Warn().Str("topic", topic).Msg("messages come from NATS faster than they can be fanned out; some were dropped")
}

// flag reports a gap, unless it has just done so: the node's mail must stay bounded.
func (l *link) flag(topic string) {
	const most = 256
	in := &l.in
	if len(in.flagged) >= most {
		topic = ""
	}
	if !in.flagged[topic] {
		if in.flagged == nil {
			in.flagged = map[string]bool{}
		}
		in.flagged[topic] = true
		l.node.Gap(topic)
	}
}
