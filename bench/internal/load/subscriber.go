package load

import (
	"fmt"
	"sync/atomic"
	"time"

	hdrhistogram "github.com/HdrHistogram/hdrhistogram-go"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/wire"
)

// A caller is the part that every connection has. By itself it expects no messages.
type caller struct {
	run       *run
	conn      *link.Conn
	role      string
	number    int
	confirmed atomic.Int32
	leaving   atomic.Bool // its end is expected
}

func (c *caller) base() *caller                           { return c }
func (c *caller) Reading()                                {}
func (c *caller) Read()                                   {}
func (c *caller) Delivered(_ wire.Stamp, n int, _ []byte) { c.run.damaged.Add(uint64(n)) }
func (c *caller) Damaged()                                { c.run.damaged.Add(1) }

func (c *caller) Confirmed() {
	c.confirmed.Add(1)
	c.run.confirmed.Add(1)
}

func (c *caller) Ended(err error) {
	if c.leaving.Load() {
		c.run.left.Add(1)
	} else {
		c.run.fail(c.blame(err))
	}
}

func (c *caller) blame(err error) error { return fmt.Errorf("%s %d: %w", c.role, c.number+1, err) }

// A party is a caller with the handler built on it.
type party interface {
	link.Handler
	base() *caller
}

// A reader is a loop, and the latencies that its subscribers have seen.
type reader struct {
	loop    *link.Loop
	latency *hdrhistogram.Histogram
}

// A subscriber checks each delivery. Anything shared with another thread is
// updated once for a run of deliveries, never for each.
type subscriber struct {
	caller
	flow   *flow
	reader *reader
	// tracks is indexed by publisher, then topic. Where messages are shared
	// out, it only keeps their order and the publishers' ledgers do the rest.
	tracks []track
	// marks is where each publisher looks to see how far this subscriber is.
	marks []*mark
	acks  bool

	now       time.Duration // when the current read returned
	publisher uint32        // of the current run
	advance   uint64        // how far the run moved that publisher's mark
	due       time.Duration // of the current run
	count     int64         // its length
	fresh     uint64        // deliveries of this read that are not repeats
}

func (s *subscriber) Reading() { s.now = s.run.now() }

func (s *subscriber) Delivered(stamp wire.Stamp, n int, token []byte) {
	f := s.flow
	if s.acks {
		session := s.conn.Session
		session.Replies = s.run.Protocol.AppendAck(session.Replies, token)
	}
	if stamp.Publisher >= uint32(len(s.marks)) || stamp.Topic >= f.topics ||
		f.topics > 1 && stamp.Topic%uint32(len(f.subscribers)) != uint32(s.number) {
		s.caller.Delivered(stamp, n, token)
		return
	}
	if stamp.Due != s.due || stamp.Publisher != s.publisher {
		s.endRun()
		s.due, s.publisher = stamp.Due, stamp.Publisher
	}

	t := &s.tracks[stamp.Publisher*f.topics+stamp.Topic]
	for ; n > 0; n, stamp.Sequence = n-1, stamp.Sequence+1 {
		switch {
		case f.sharing != none:
			if s.takeShare(t, stamp) {
				s.count++
			}
		case stamp.Sequence == t.next:
			t.next += uint64(n)
			s.advance += uint64(n)
			s.count += int64(n)
			return
		case s.takeStray(t, stamp):
			s.count++
		}
	}
}

// takeStray reports whether a delivery that is out of sequence is a new one.
func (s *subscriber) takeStray(t *track, stamp wire.Stamp) bool {
	if stamp.Sequence*uint64(s.flow.topics) >= s.flow.publishers[stamp.Publisher].sent.Load() {
		s.Damaged()
		return false
	}
	before := t.next
	v := t.stray(stamp.Sequence)
	s.advance += t.next - before
	return s.run.count(v)
}

// takeShare reports whether nobody has had this message before.
func (s *subscriber) takeShare(t *track, stamp wire.Stamp) bool {
	p := s.flow.publishers[stamp.Publisher]
	if stamp.Sequence >= p.sent.Load() || s.marks[stamp.Publisher] == nil {
		s.Damaged()
		return false
	}
	if !p.ledger.mark(stamp.Sequence) {
		return s.run.count(repeat)
	}
	s.advance++
	if stamp.Sequence < t.next && s.flow.sharing == ordered {
		return s.run.count(late)
	}
	t.next = stamp.Sequence + 1
	return true
}

// endRun accounts for deliveries in a row that one publisher sent together.
func (s *subscriber) endRun() {
	if s.count == 0 {
		return
	}
	if s.run.measures(s.due) {
		record(s.reader.latency, s.now-s.due, s.count)
	}
	s.fresh += uint64(s.count)
	s.marks[s.publisher].advance(s.advance)
	s.count, s.advance = 0, 0
}

func (s *subscriber) Read() {
	if s.endRun(); s.fresh > 0 {
		s.flow.delivered.Add(s.fresh)
		s.flow.reads.Add(1)
		s.fresh = 0
	}
}

// A responder sends each request back to where it says.
type responder struct {
	caller
	body []byte
}

func (r *responder) Delivered(stamp wire.Stamp, _ int, replyTo []byte) {
	protocol, session := r.run.Protocol, r.conn.Session
	stamp.Put(r.body)
	out := protocol.AppendHead(session.Replies, wire.Envelope{To: replyTo, Size: len(r.body)})
	session.Replies = protocol.AppendTail(append(out, r.body...), false)
}

// A listener takes any message, and remembers the first one's token.
type listener struct {
	caller
	token *string
}

func (l *listener) Delivered(_ wire.Stamp, _ int, token []byte) {
	if l.token == nil {
		l.token = new(string(token))
	}
}
