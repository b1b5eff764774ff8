package dispatch

import (
	"slices"
	"strings"
	"sync/atomic"

	"xtomp/dest"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

// An interest is the subscriptions on this node to one shared topic or wildcard.
type interest struct {
	subscriptions int
	from          uint64    // the next message id when it began
	confirmed     bool      // the cluster knows of it, or is out of reach
	waiting       []*errand // for that
}

// interestCost is the memory of an interest, here and in the link.
func interestCost(name string) int { return 1024 + 8*len(name) }

// watch makes the current errand wait until a new subscriber gets what other
// nodes send. It returns an id below which this node may have missed some.
func (s *shared) watch(name string, a *dest.Audience) (complete uint64) {
	s.audiences[a]++
	in := s.interests[name]
	if in == nil {
		in = &interest{from: s.d.group.messageIDs.Load()}
		s.interests[name] = in
		s.d.group.Memory.Add(limits.Stored, interestCost(name))
		s.link.Watch(name, s.later(func() { s.confirm(in) }))
	}
	if in.subscriptions++; !in.confirmed {
		s.current.waits++
		s.current.pipeline.joining++
		in.waiting = append(in.waiting, s.current)
	}
	if r := s.d.settings.routes.Find([]byte(name)); r != nil && r.keepsMessages() {
		return max(s.lostAt, min(in.from, s.standing[r.watchedAs()]))
	}
	return max(s.lostAt, in.from)
}

func (s *shared) confirm(in *interest) {
	in.confirmed = true
	for _, e := range in.waiting {
		e.pipeline.joining--
		s.proceed(e)
		s.advance(e.pipeline)
	}
	in.waiting = nil
}

func (s *shared) unwatch(name string, a *dest.Audience) {
	if s.audiences[a]--; s.audiences[a] == 0 {
		delete(s.audiences, a)
	}
	in := s.interests[name]
	if in.subscriptions--; in.subscriptions == 0 {
		delete(s.interests, name)
		s.d.group.Memory.Add(limits.Stored, -interestCost(name))
		s.link.Unwatch(name)
	}
}

func (r *route) keepsMessages() bool { return r.rule.History > 0 || r.rule.Hold > 0 }

// watchedAs returns a name or wildcard that covers all of a route's topics.
func (r *route) watchedAs() string {
	if r.rule.Template {
		return r.Name[:strings.LastIndexByte(r.Name, '/')+1] + ">"
	}
	return r.Name
}

// watchKept watches the topics that keep messages for subscribers yet to come.
func (s *shared) watchKept() {
	for _, d := range s.d.settings.Destinations {
		r := newRoute(d)
		name := r.watchedAs()
		if _, watched := s.standing[name]; d.Shared && r.keepsMessages() && !watched {
			s.standing[name] = s.d.group.messageIDs.Load()
			s.link.Watch(name, func() {})
		}
	}
}

// takeWindow counts messages from other nodes against their window. If they fit, it
// returns the function that takes them off again.
func (s *shared) takeWindow(name string, msgs []uplink.Message) (release func()) {
	const bookkeeping = 512
	memory, size := &s.d.group.Memory, bookkeeping+len(name)
	for i := range msgs {
		size += len(msgs[i].Text) + 64
	}
	if before := s.inbound.Add(int64(size)) - int64(size); before > 0 && before >= min(memory.Limit()/16, 64<<20) {
		s.inbound.Add(-int64(size))
		return nil
	}
	memory.Add(limits.Working, size)
	return func() {
		memory.Add(limits.Working, -size)
		s.inbound.Add(-int64(size))
	}
}

// after calls a function once these loops have read all that was posted to them.
func (d *Dispatcher) after(loops []int, done func()) {
	if len(loops) == 0 {
		done()
		return
	}
	var left atomic.Int32
	left.Store(int32(len(loops)))
	for _, loop := range loops {
		d.post(loop, func(*Dispatcher) {
			if left.Add(-1) == 0 {
				done()
			}
		})
	}
}

// Publish is [uplink.Node.Publish].
func (s *shared) Publish(topic string, msgs []uplink.Message, gap bool) bool {
	release := s.takeWindow(topic, msgs)
	if release != nil {
		s.d.Post(func(d *Dispatcher) {
			var loops []int
			defer func() { d.after(loops, release) }()
			if gap {
				s.flag(topic)
			}
			loops = s.receive([]byte(topic), msgs)
		})
	}
	return release != nil
}

// receive returns the loops that it has given something to fan out.
func (s *shared) receive(topic []byte, msgs []uplink.Message) []int {
	d := s.d
	r, err := d.settings.find(topic)
	if err != nil || !r.Shared || r.rule.Queue || isReplyName(topic) {
		return nil
	}
	b := s.batchOf(inboundTarget(topic), msgs)
	d.charge(b)
	defer b.release()
	d.number(b.msgs)
	done, _ := d.table.Publish(topic, b.msgs)
	// No publisher on this node can be made to wait for a slow subscriber.
	if r.policy != drop {
		r = unpaced
	}
	d.pack(b, topic, r)
	loops := slices.Clone(d.parcels.used)
	d.carryOut()
	if done < len(msgs) {
		s.miss(topic, len(msgs)-done)
	}
	return loops
}

// miss counts a topic's messages that this node had no room for, and flags the gap.
func (s *shared) miss(topic []byte, n int) {
	s.d.counts.Discarded += uint64(n)
	s.flag(string(topic))
}

var unpaced = &route{policy: disconnect}

func (s *shared) batchOf(to *target, msgs []uplink.Message) *batch {
	size := 0
	for i := range msgs {
		size += len(msgs[i].Text)
	}
	b := newBatch(nil, size)
	for i := range msgs {
		s.adopt(b, to, &msgs[i])
	}
	s.d.effort += 20 * len(msgs)
	return b
}

// Reply is [uplink.Node.Reply]. Only this node can check the name's signature.
func (s *shared) Reply(name string, msgs []uplink.Message) bool {
	release := s.takeWindow(name, msgs)
	if release == nil {
		return false
	}
	s.d.Post(func(d *Dispatcher) {
		to := &target{written: []byte(name)}
		if !isReplyName(to.written) || d.resolveReply(0, to) != nil || to.kind != opReply || to.owner == d.index {
			d.counts.Discarded += uint64(len(msgs))
			release()
			return
		}
		d.sendBatch(to.owner, s.batchOf(to, msgs))
		d.after([]int{to.owner}, release)
	})
	return true
}

// Gap is [uplink.Node.Gap].
func (s *shared) Gap(topic string) { s.d.Post(func(*Dispatcher) { s.flag(topic) }) }

// flag has the next message of each subscriber to a topic say that some are missing.
func (s *shared) flag(topic string) {
	d := s.d
	s.lostAt = d.group.messageIDs.Load()
	mark := func(handle *dest.Audience) {
		d.post(handle.Place, func(*Dispatcher) {
			if a, _ := handle.Local.(*audience); a != nil {
				for _, sub := range a.subs {
					sub.gap = true
				}
			}
		})
	}
	if topic == "" {
		for handle := range s.audiences {
			mark(handle)
		}
		return
	}
	for _, handle := range d.table.Audiences(topic) {
		mark(handle)
	}
}
