package load

import (
	"time"

	hdrhistogram "github.com/HdrHistogram/hdrhistogram-go"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/wire"
)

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
	marks        []*mark
	acks, thinks bool
	// heard takes the place of tracks if the publishers belong to other runs.
	heard  map[[2]uint32]*track
	latest hearing // is kept only then

	now       time.Duration // when the current read returned
	publisher uint32        // of the current run
	advance   uint64        // how far the run moved that publisher's mark
	due       time.Duration // of the current run
	count     int64         // its length
	fresh     uint64        // deliveries of this read that are not repeats
}

func (s *subscriber) Reading() { s.now = s.run.now() }

func (s *subscriber) Delivered(stamp wire.Stamp, n int, token []byte) {
	if s.heard != nil && s.leaving.Load() {
		return // it is left for the consumers of other runs
	}
	if !s.thinks {
		s.take(stamp, n)
	} else {
		for ; n > 0; n, stamp.Sequence = n-1, stamp.Sequence+1 {
			s.take(stamp, 1)
			s.Read()
			s.think()
			s.Reading()
		}
	}
	s.acknowledge(token)
}

// Foreign messages are acknowledged too, or they would use up the prefetch.
func (s *subscriber) Foreign(n int, token []byte) {
	s.caller.Foreign(n, token)
	s.acknowledge(token)
}

func (s *subscriber) acknowledge(token []byte) {
	if s.acks {
		session := s.conn.Session
		session.Replies = s.run.Protocol.AppendAck(session.Replies, token)
	}
}

func (s *subscriber) take(stamp wire.Stamp, n int) {
	f := s.flow
	publisher, subscribed := stamp.Stream, true
	if f.topics > 1 {
		publisher, subscribed = stamp.Stream/f.topics, stamp.Stream%f.topics%uint32(len(f.subscribers)) == uint32(s.number)
	}
	if !subscribed || s.heard == nil && publisher >= uint32(len(s.marks)) {
		s.caller.Delivered(stamp, n, nil)
		return
	}
	if stamp.Due != s.due || publisher != s.publisher {
		s.endRun()
		s.due, s.publisher = stamp.Due, publisher
	}
	if s.heard != nil {
		s.overhear(stamp, n)
		return
	}

	t := &s.tracks[stamp.Stream]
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
	if stamp.Sequence*uint64(s.flow.topics) >= s.flow.publishers[s.publisher].sent.Load() {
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
	p := s.flow.publishers[s.publisher]
	if stamp.Sequence >= p.sent.Load() || s.marks[s.publisher] == nil {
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
	age := (wire.Stamp{Due: s.due}).Age(s.run.origin + s.now)
	if s.run.measures(s.now - age) {
		record(s.reader.latency, age, s.count)
	}
	if s.heard != nil {
		s.latest.age.Store(int64(age))
		s.latest.at.Store(int64(s.now))
	}
	s.fresh += uint64(s.count)
	if s.advance > 0 {
		s.marks[s.publisher].advance(s.advance)
	}
	s.count, s.advance = 0, 0
}

func (s *subscriber) Read() {
	if s.endRun(); s.fresh > 0 {
		s.flow.delivered.Add(s.fresh)
		s.flow.reads.Add(1)
		s.fresh = 0
	}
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
