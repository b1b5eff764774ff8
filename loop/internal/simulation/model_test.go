package simulation

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"xtomp/dest"
	"xtomp/frame"
)

// The model learns from the audit hook which messages were accepted and when.
// It holds that against what publishers were told and what subscribers got.
type model struct {
	clock    int        // orders what the model has seen
	messages []*message // by key
	byID     map[int]*message
	families map[string][]*message // in the order of acceptance
	subs     []*subscription
	copies   []*message // that the broker made: dead letters, repeats and those for feeds
	feeds    []*feed

	overtakings []overtaking
	handovers   []handover
	discarded   uint64 // by brokers that have stopped
}

func newModel() model { return model{byID: map[int]*message{}, families: map[string][]*message{}} }

func (m *model) tick() int {
	m.clock++
	return m.clock
}

// log returns what one destination has accepted.
func (m *model) log(name string) []*message {
	return slices.DeleteFunc(slices.Clone(m.families[family(name)]), func(other *message) bool { return other.to != name })
}

type message struct {
	key       int
	from      *client
	request   *request // its SEND or COMMIT; nil until there is one
	place     int      // in its client's sent
	to        string
	requester *client // if it is a reply
	body      []byte

	colour, note, dedupID, replyTo string
	group                          string
	priority                       int
	schedule                       *schedule
	tooLate                        bool // it came due in a stop, with no state file to keep it

	// If it is a subscription queue's copy.
	feed     *feed
	optional bool // the queue may not have been there yet

	id, at     int // at is 0 until it is accepted
	time       time.Duration
	index      int // in its family
	deliveries []*delivery
	letter     *message // the dead letter that it became

	// In a cluster.
	shipped       bool // the link has taken it from this node
	sentElsewhere int  // when another node's client sent it
	doneElsewhere bool // another node's consumer has had it
	lapsed        bool // a lease of it ran out, so it may come again
}

func (m *message) accepted() bool { return m.at != 0 }

func (m *message) queued() bool { return isQueue(m.to) || m.feed != nil }

// missing reports whether a message was left out though nothing allowed that.
// A reply may be late, and a message with a dedup-id a repeat. What the cluster
// has taken is no refusal, even where this node had no room for it, and a
// scheduled message is accepted only when it is due.
func (m *message) missing() bool {
	return !m.accepted() && !m.shipped && m.requester == nil && m.dedupID == "" && m.schedule == nil
}

func (m *message) String() string { return fmt.Sprintf("key %d (id %d, to %s)", m.key, m.id, m.to) }

// A subscription is one SUBSCRIBE, and how far its messages have come.
type subscription struct {
	c                      *client
	request                *request
	id, name, colour, mode string
	prefetch, since, last  int
	headers                []string // that its SUBSCRIBE has beyond the usual
	noLocal                bool
	feed                   *feed
	browse                 *browse

	asked   int  // when the SUBSCRIBE was sent
	inForce int  // when it was first known to be in place, or 0
	leaving bool // the UNSUBSCRIBE has been sent
	over    bool // and confirmed

	toldOfGap int            // when it last got gap:true
	next      map[string]int // for each family of topics, the index after the last delivery

	unanswered []*delivery
	lockedBy   *transaction // which has some of its ACKs, and so takes all
	got        []*delivery  // from a queue

	newest  map[string]*delivery // see gotValue
	members map[string]bool      // by session, if it watches presence
}

func (s *subscription) enforce() {
	if s.inForce == 0 {
		s.inForce = s.c.w.tick()
	}
}

func (s *subscription) alive() bool { return !s.leaving && s.c.alive() }

// A delivery is a MESSAGE that was wholly written.
type delivery struct {
	m        *message
	sub      *subscription
	id, at   int
	end      int // it lies within so much of its client's output
	count    int
	dropped  int
	retained bool
	answer   *request
}

// accept checks a message as its destination takes it.
func (w *world) accept(stored *dest.Message) {
	f := stored.Frame()
	m := w.messages[numberIn(f, "key")]
	switch {
	case header(f, "destination") == deadLetters:
		m = w.bury(m, f)
	case isShared(m.to) && isQueue(m.to):
		return // the link has recorded it
	case m.schedule != nil:
		m = w.comeDue(m)
	case m.sentElsewhere == 0:
		w.checkTurn(m)
	}
	m.id = int(stored.ID)
	// A queue's scheduled message may come due between two slices of a batch, whose ids are older.
	if past := w.log(m.to); w.byID[m.id] != nil || len(past) > 0 && past[len(past)-1].id > m.id && !in(m.to, "/due/") {
		w.failf("%v has an id that is used, or lower than the last", m)
	}
	w.byID[m.id] = m
	w.record(m)
}

// record gives an accepted message its place in its family.
func (w *world) record(m *message) {
	past := w.families[family(m.to)]
	m.at, m.time, m.index = w.tick(), w.now, len(past)
	w.families[family(m.to)] = append(past, m)
	w.tell("accepted %v", m)
	w.copyToFeeds(m)
}

// checkTurn checks that it is the turn of a message to be accepted.
func (w *world) checkTurn(m *message) {
	if m.accepted() || m.request == nil {
		w.failf("%v was accepted twice, or with no COMMIT", m)
		return
	}
	c := m.from
	for _, other := range c.sent {
		if other.place < m.place && other.to == m.to && other.missing() ||
			other.place > m.place && other.accepted() && family(other.to) == family(m.to) {
			c.failf("had %v accepted out of order with %v", m, other)
		}
	}
	if first := c.firstBlunder(); first < m.request.seq {
		c.failf("had %v accepted after its faulty frame %d", m, first)
	}
	if twin := w.twin(m); twin != nil && w.now-twin.time < dedupWindow {
		w.failf("%v repeats %v within the window", m, twin)
	}
	for _, s := range c.subs {
		if s.request.seq < m.request.seq {
			s.enforce() // a SEND takes effect only after earlier SUBSCRIBEs
		}
	}
}

func (c *client) firstBlunder() int {
	if i := slices.IndexFunc(c.requests, func(r *request) bool { return r.faulty }); i >= 0 {
		return i
	}
	return len(c.requests)
}

// twin returns the last accepted message with the same dedup-id.
func (w *world) twin(m *message) *message {
	if m.dedupID == "" {
		return nil
	}
	for _, other := range slices.Backward(w.families[family(m.to)]) {
		if other.to == m.to && other.dedupID == m.dedupID {
			return other
		}
	}
	return nil
}

// checkTaken checks a message whose publisher has been told that it took effect.
func (w *world) checkTaken(m *message) {
	switch {
	case m.schedule != nil:
		m.schedule.promised = true
	case isShared(m.to) && !m.shipped:
		m.from.failf("takes %v for shared, and the cluster does not have it", m)
	case isShared(m.to) && w.plan.maxDestinations < 100: // what this node has no room for is a gap
	case !m.accepted() && m.requester == nil && w.twin(m) == nil:
		m.from.failf("takes %v for accepted, and it is not", m)
	}
}

// checkCommits checks that each COMMIT happened whole or not at all.
func (c *client) checkCommits() {
	for _, r := range c.requests {
		if slices.ContainsFunc(r.messages, (*message).accepted) {
			r.confirmed = r.confirmed || r.command == frame.Commit
			for _, m := range r.messages {
				c.w.checkTaken(m)
			}
		}
	}
}

// gotMessage checks what every kind of MESSAGE has in common.
func (c *client) gotMessage(f *frame.Frame) {
	w, id, to := c.w, header(f, "subscription"), header(f, "destination")
	var s *subscription
	if i := slices.IndexFunc(c.subs, func(s *subscription) bool { return s.id == id }); i >= 0 {
		s = c.subs[i]
	}
	if s != nil && !s.over && s.name == to && strings.HasPrefix(to, presencePrefix) {
		s.gotPresence(f.Body)
		return
	}
	if s != nil && !s.over && s.browse != nil {
		s.gotCopy(f)
		return
	}
	m := w.identify(f, s)
	if m == nil || m.key != numberIn(f, "key") || m.to != to || !bytes.Equal(m.body, f.Body) ||
		m.colour != header(f, "colour") || m.note != header(f, "note") {
		c.failf("got a message that nobody sent: %.200q", f.Append(nil, frame.V12))
		return
	}
	w.mix(m.key)
	if m.replyTo = header(f, "reply-to"); m.replyTo != "" && m.from != nil {
		c.toAnswer = append(c.toAnswer, m)
	}

	d := &delivery{
		m: m, sub: s, id: numberIn(f, "message-id"), at: w.tick(), end: c.socket.written,
		count: max(1, numberIn(f, "delivery-count")), dropped: numberIn(f, "dropped"), retained: header(f, "retained") == "true",
	}
	gap := header(f, "gap") == "true"
	switch {
	case s == nil && id == replyQueue, s != nil && s.name == replyQueue && !s.over:
		c.gotReply(d)
	case s == nil || s.over || !s.wants(m):
		c.failf("got %v on %q, which is no subscription to it", m, id)
	case (s.mode != "auto") != (header(f, "ack") == header(f, "message-id")):
		c.failf("got %v with ack %q under ack:%s", m, header(f, "ack"), s.mode)
	case (d.count > 1) != (header(f, "redelivered") == "true"):
		c.failf("got %v with only one of redelivered and delivery-count", m)
	case m.queued():
		s.gotFromQueue(d)
	default:
		s.checkGap(d, gap)
		s.gotValue(d)
		if !d.retained && !s.conflated() {
			s.gotFromTopic(m, d.dropped, gap)
		}
	}
	m.deliveries = append(m.deliveries, d)
}

// identify finds a MESSAGE by its id or, where the audit does not give that, by its key.
func (w *world) identify(f *frame.Frame, s *subscription) *message {
	switch key, to := numberIn(f, "key"), header(f, "destination"); {
	case s != nil && s.feed != nil:
		return s.feed.copies[key]
	case (to == replyQueue || isShared(to) && isQueue(to)) && key < len(w.messages):
		return w.messages[key]
	}
	return w.byID[numberIn(f, "message-id")]
}

func (c *client) gotReply(d *delivery) {
	if m := d.m; m.requester != c || m.request == nil || len(m.deliveries) > 0 {
		c.failf("got the reply %v, which is another's, uncommitted or a repeat", m)
	}
}

// checkReplies checks that requesters who stayed got their replies.
func (w *world) checkReplies() {
	for _, m := range w.messages {
		c := m.requester
		if c == nil || !c.alive() || m.request == nil || !m.request.confirmed || len(m.deliveries) > 0 {
			continue
		}
		left := slices.ContainsFunc(c.subs, func(s *subscription) bool { return s.name == replyQueue && s.leaving })
		if !left && (!w.plan.tight || m.request.command != frame.Commit) {
			c.failf("never got the reply %v", m)
		}
	}
}
