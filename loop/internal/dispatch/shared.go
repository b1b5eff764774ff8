package dispatch

import (
	"bytes"
	"sync/atomic"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/fifo"
	"xtomp/internal/uplink"
)

// In a cluster one more dispatcher, which has no connections, owns every shared
// destination. To the others it is an owner like any other, only slower to
// answer: it waits for the cluster, and they wait for nothing.
//
//   - outbound.go takes a connection's frames to the cluster, in order.
//   - inbound.go publishes what other nodes send, and flags what was missed.
//   - borrow.go fills local queues from the cluster's, as consumers have room.
//   - deadletters.go takes dead letters to the cluster.

// shared is the state that this dispatcher has beyond an owner's.
type shared struct {
	d    *Dispatcher
	link uplink.Link

	pipelines map[*Conn]*pipeline
	current   *errand               // the one whose op is being done
	sending   int                   // pipelines that the link is working for
	deferred  fifo.Queue[*pipeline] // those that wait because there are too many

	interests map[string]*interest   // by name or wildcard
	audiences map[*dest.Audience]int // with their members
	standing  map[string]uint64      // what is watched for its history's sake, and from which id
	lostAt    uint64                 // the next message id at the last gap
	inbound   atomic.Int64           // bytes from other nodes that loops have yet to fan out
	send      frame.Frame            // for reading them

	lanes   map[laneKey]*sharedLane
	loans   map[uint64]loan // by message id
	touched []*sharedLane   // those with something to tell the link
	starved []*sharedLane   // those that may pull again at retryAt
	retryAt time.Duration

	letters deadLetters
}

func newShared(d *Dispatcher, link uplink.Link) *shared {
	return &shared{
		d: d, link: link, pipelines: map[*Conn]*pipeline{},
		interests: map[string]*interest{}, audiences: map[*dest.Audience]int{}, standing: map[string]uint64{},
		lanes: map[laneKey]*sharedLane{}, loans: map[uint64]loan{},
	}
}

// Node returns the group as its link sees it, and the epoch that names it.
func (g *Group) Node() (uplink.Node, string) { return g.loops[g.local].shared, g.epoch }

// later makes a callback for the link, which runs a function on this loop.
func (s *shared) later(run func()) func() {
	return func() { s.d.Post(func(*Dispatcher) { run() }) }
}

// export returns a message as other nodes get it. It shares m's memory.
func (s *shared) export(m *dest.Message, r *route) uplink.Message {
	out, expires := uplink.Message{Text: publisherText(m), Dead: m.Dead}, m.Expires
	if expires == dest.Fleeting {
		expires = s.d.now + time.Millisecond
	}
	if r.rule.Borrowed && r.Expiry > 0 && (expires == 0 || expires > s.d.now+r.Expiry) {
		expires = s.d.now + r.Expiry
	}
	if expires != 0 {
		now := s.d.host.Now() // the turn may have begun before the message was sent
		out.Expires = now.Add(expires - s.d.group.clock(now)).UnixMilli()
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

// inboundTarget is for messages that this loop publishes itself, with no need of a route.
func inboundTarget(name []byte) *target {
	to := &target{kind: opPublish, name: name}
	to.encoder.Reset(name)
	return to
}

// adopt adds another node's message to a batch, as if it were sent here.
func (s *shared) adopt(b *batch, to *target, in *uplink.Message) {
	in.Parse(&s.send)
	m := b.publish(to, uint64(len(b.msgs)), b.encode(to, &s.send))
	clear(s.send.Headers)
	s.send.Body = nil
	if m.Dead = in.Dead; in.Expires != 0 {
		m.Expires = s.d.now + milliseconds(max(0, in.Expires-s.d.host.Now().UnixMilli()))
	}
}

func queueOf(name string, r *route) uplink.Queue {
	return uplink.Queue{Name: name, FilterHeader: r.rule.FilterHeader, MaxMessages: r.MaxMessages, DedupWindow: r.DedupWindow}
}
