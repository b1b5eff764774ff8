// Package shared is the owner of the destinations that span a cluster. It runs
// on a loop of its own, which has no connections. To the other loops it is an
// owner like any other, only slower to answer: it waits for the cluster, and
// they wait for nothing.
//
//   - outbound.go takes a connection's frames to the cluster, in order.
//   - admit.go decides whether the node and the cluster can take a subscription.
//   - interest.go tells the cluster which topics this node wants.
//   - inbound.go publishes what other nodes send, and flags what was missed.
//   - fetch.go fills local queues from the cluster's, as consumers have room.
//   - deadletters.go takes dead letters to the cluster.
//
// The link calls back on its own goroutines. Those callbacks, and the methods of
// [uplink.Node], only post a task. Everything else runs on the owner's loop.
package shared

import (
	"bytes"
	"slices"
	"sync/atomic"
	"time"

	"xtomp/conf"
	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/fifo"
	"xtomp/internal/timers"
	"xtomp/internal/uplink"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/owner"
	"xtomp/loop/internal/route"
)

// An Owner keeps this node's part of the shared destinations in a local owner,
// and the rest in the cluster.
type Owner struct {
	*owner.Owner
	link     uplink.Link
	draining bool

	pipelines map[uint64]*pipeline  // by session, where 0 is the broker itself
	current   *request              // the one whose op is being done
	sending   int                   // pipelines that the link is working for
	deferred  fifo.Queue[*pipeline] // those that wait because there are too many

	caused  map[uint64]int // the bytes of each session's charges
	reserve int            // those of the charges that are reserved

	interests map[string]*interest   // by name or wildcard
	audiences map[*dest.Audience]int // with their members
	standing  map[string]uint64      // what is watched for its history's sake, and from which id
	lostAt    uint64                 // the next message id at the last gap
	inbound   atomic.Int64           // bytes from other nodes that loops have yet to fan out
	send      frame.Frame            // for reading them

	pullers map[pullKey]*pullConsumer
	leases  map[uint64]lease // by message id
	fetched int              // the bytes of their messages
	touched []*pullConsumer  // those with something to tell the link
	starved []*pullConsumer  // those that may pull again at retryAt
	retryAt time.Duration

	letters deadLetters
}

// New returns an owner that must be given [Owner.Configure] before any mail.
func New(l owner.Loop, link uplink.Link) *Owner {
	return &Owner{
		Owner: owner.New(l), link: link, pipelines: map[uint64]*pipeline{}, caused: map[uint64]int{},
		interests: map[string]*interest{}, audiences: map[*dest.Audience]int{}, standing: map[string]uint64{},
		pullers: map[pullKey]*pullConsumer{}, leases: map[uint64]lease{},
	}
}

// Configure is [owner.Owner.Configure].
func (s *Owner) Configure(settings *route.Settings) work.Job {
	declare := s.Owner.Configure(settings)
	s.watchKept()
	if slices.ContainsFunc(settings.Destinations, func(d conf.Destination) bool { return d.Shared && d.MinDelivery == 1 }) {
		s.link.Measure()
	}
	return declare
}

// Receive is [owner.Owner.Receive], and takes a [mail.DeadLetter] too.
func (s *Owner) Receive(m mail.Message) (more bool) {
	switch m := m.(type) {
	case *mail.Batch:
		s.accept(m, nil)
	case mail.Notice:
		s.notice(m)
	case *mail.DeadLetter:
		s.queueLetter(m)
	}
	return false
}

// grant is [owner.Owner.Grant], with what the cluster must hear of it.
func (s *Owner) grant(request mail.Request) *limits.Error {
	switch r := request.(type) {
	case *mail.Join:
		return s.join(r)
	case mail.Consume:
		return s.consume(r)
	}
	err := s.Grant(request)
	if err != nil {
		return err
	}
	switch r := request.(type) {
	case mail.Leave:
		s.unwatch(r.Name, r.Audience)
	case mail.Written:
		s.wrote(r.Consumer)
	case mail.Cancel:
		s.exit(r.Consumer)
	}
	return nil
}

// Advance is [owner.Owner.Advance].
func (s *Owner) Advance(now time.Duration) {
	s.Tick(now)
	s.carryOut()
}

// carryOut takes the place of [owner.Owner.CarryOut].
func (s *Owner) carryOut() {
	s.collect()
	s.CarryOut()
}

// EndTurn tells the link what the turn did, and returns when it needs another.
func (s *Owner) EndTurn() (due time.Duration) {
	s.carryOut() // an operator's purge ends leases too
	return timers.Earliest(s.report(), s.retryLetters(), s.Owner.EndTurn())
}

// Drain stops fetching, since other nodes can serve what this one will not.
func (s *Owner) Drain() { s.draining = true }

// Counts is [owner.Owner.Counts].
func (s *Owner) Counts() owner.Counts {
	counts := s.Owner.Counts()
	counts.Borrowed = len(s.leases)
	counts.Depth += s.letters.waiting.Len()
	return counts
}

// Measured is [uplink.Node.Measured].
func (s *Owner) Measured(depths map[string]uplink.Depth) {
	remotes := make(map[string]owner.Remote, len(depths))
	for name, depth := range depths {
		remotes[name] = owner.Remote(depth)
	}
	s.post(func() { s.Remotes = remotes })
}

// Charged is [owner.Owner.Charged].
func (s *Owner) Charged() int {
	bytes := s.Owner.Charged()
	for _, p := range s.pullers {
		bytes += p.account.Held() + p.charge.account.Held()
	}
	for _, in := range s.interests {
		bytes += in.charge.account.Held()
	}
	for i := range s.letters.waiting.Len() {
		bytes += (*s.letters.waiting.At(i)).Account.Held()
	}
	return bytes
}

// post has a function run on the owner's loop. Any goroutine may call it.
func (s *Owner) post(run func()) { s.Port.Post(mail.Task(run)) }

// export returns a message as other nodes get it. It shares m's memory.
func (s *Owner) export(m *dest.Message, r *route.Route) uplink.Message {
	out, expires := uplink.Message{Text: publisherText(m), Dead: m.Dead}, m.Expires
	if expires == dest.Fleeting {
		expires = s.Now + time.Millisecond
	}
	if r.Rule.Borrowed && r.Expiry > 0 {
		expires = timers.Earliest(expires, s.Now+r.Expiry)
	}
	if expires != 0 {
		date, now := s.Clock() // the turn may have begun before the message was sent
		out.Expires = date.Add(expires - now).UnixMilli()
	}
	return out
}

// publisherText returns the part of a message that its publisher wrote: the
// header lines, the empty line and the body.
func publisherText(m *dest.Message) []byte {
	text := m.Data[:len(m.Data)-1]
	for range 3 { // message-id, destination and content-length
		text = text[bytes.IndexByte(text, '\n')+1:]
	}
	return text
}

// inboundTarget is for messages that this loop publishes itself.
func inboundTarget(name []byte, r *route.Route) *route.Target {
	to := &route.Target{Address: route.Address{Name: name, Route: r}}
	to.Encoder.Reset(name)
	return to
}

// adopt adds another node's message to a batch, as if it were sent here.
func (s *Owner) adopt(b *mail.Batch, to *route.Target, in *uplink.Message) *dest.Message {
	in.Parse(&s.send)
	m := b.Publish(&to.Address, uint64(len(b.Messages)), true, b.Encode(&to.Encoder, &s.send))
	clear(s.send.Headers)
	s.send.Body = nil
	m.Dead = in.Dead
	if in.Expires != 0 {
		date, _ := s.Clock()
		m.Expires = s.Now + route.Milliseconds(max(0, in.Expires-date.UnixMilli()))
	}
	return m
}

func queueOf(name string, r *route.Route) uplink.Queue {
	return uplink.Queue{Name: name, FilterHeader: r.Rule.FilterHeader, MaxMessages: r.MaxMessages, DedupWindow: r.DedupWindow}
}
