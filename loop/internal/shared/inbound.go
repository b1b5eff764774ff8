package shared

import (
	"maps"
	"slices"
	"sync/atomic"

	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/internal/uplink"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// takeWindow counts messages from other nodes against their window. If they fit, it
// returns the function that takes them off again.
func (s *Owner) takeWindow(name string, msgs []uplink.Message) (release func()) {
	const bookkeeping = 512
	size := int64(bookkeeping + len(name))
	for i := range msgs {
		size += int64(len(msgs[i].Text) + 64)
	}
	before := s.inbound.Add(size) - size
	if before > 0 && before >= min(s.Memory.Limit()/16, 64<<20) {
		s.inbound.Add(-size)
		return nil
	}
	account := memory.Open(s.Memory, limits.Working)
	account.Add(int(size))
	return func() {
		account.Close()
		s.inbound.Add(-size)
	}
}

// after calls a function once these loops have read all that was mailed to them.
func (s *Owner) after(loops []int, done func()) {
	if len(loops) == 0 {
		done()
		return
	}
	var left atomic.Int32
	left.Store(int32(len(loops)))
	for _, loop := range loops {
		s.Port.Send(loop, mail.Barrier(func() {
			if left.Add(-1) == 0 {
				done()
			}
		}))
	}
}

// Publish is [uplink.Node.Publish].
func (s *Owner) Publish(topic string, msgs []uplink.Message, gap bool) bool {
	release := s.takeWindow(topic, msgs)
	if release != nil {
		s.post(func() {
			var loops []int
			defer func() { s.after(loops, release) }()
			if gap {
				s.flag(topic)
			}
			loops = s.receive([]byte(topic), msgs)
		})
	}
	return release != nil
}

// receive returns the loops that it has given something to fan out.
func (s *Owner) receive(topic []byte, msgs []uplink.Message) (loops []int) {
	r, err := s.Settings.Find(topic)
	if err != nil || !r.Shared || r.Rule.Queue || route.IsReply(topic) {
		return nil
	}
	// No publisher on this node can be made to wait for a slow subscriber.
	if r.Slow == route.ByClient || r.Slow == route.Pace {
		unpaced := *r
		unpaced.Slow, r = route.Disconnect, &unpaced
	}
	to := inboundTarget(topic, r)
	b := s.batchOf(to, msgs)
	defer b.Release()
	s.Number(b.Messages)
	done, _ := s.Table.Publish(topic, b.Messages)
	for _, cast := range s.Table.Effects.Broadcasts {
		if !slices.Contains(loops, cast.Audience.Place) {
			loops = append(loops, cast.Audience.Place)
		}
	}
	s.Pack(b, &to.Address)
	s.carryOut()
	if done < len(msgs) {
		s.miss(topic, len(msgs)-done)
	}
	return loops
}

// miss counts a topic's messages that this node had no room for, and flags the gap.
func (s *Owner) miss(topic []byte, n int) {
	s.Discard(n)
	s.flag(string(topic))
}

// batchOf returns a sealed batch of other nodes' messages.
func (s *Owner) batchOf(to *route.Target, msgs []uplink.Message) *mail.Batch {
	size := 0
	for i := range msgs {
		size += len(msgs[i].Text)
	}
	b := mail.NewBatch(size)
	for i := range msgs {
		s.adopt(b, to, &msgs[i])
	}
	s.Work.Spend(20 * len(msgs))
	return b.Seal(s.Memory)
}

// Reply is [uplink.Node.Reply]. Only this node can check the name's signature.
func (s *Owner) Reply(name string, msgs []uplink.Message) bool {
	release := s.takeWindow(name, msgs)
	if release == nil {
		return false
	}
	s.post(func() {
		to := s.replyTarget([]byte(name))
		if to == nil {
			s.Discard(len(msgs))
			release()
			return
		}
		s.Port.Send(to.Owner, s.batchOf(to, msgs))
		s.after([]int{to.Owner}, release)
	})
	return true
}

// replyTarget returns the temporary queue on this node that has a public name, or nil.
func (s *Owner) replyTarget(name []byte) *route.Target {
	if !route.IsReply(name) {
		return nil
	}
	to := new(route.Target)
	err := s.Replies.Resolve(to, s.Settings, 0, name)
	if err != nil || to.Kind != route.Reply || to.Owner == s.Port.Index {
		return nil
	}
	return to
}

// Gap is [uplink.Node.Gap].
func (s *Owner) Gap(topic string) { s.post(func() { s.flag(topic) }) }

// flag has the next message of each subscriber to a topic say that some are
// missing. The empty name stands for all topics.
func (s *Owner) flag(topic string) {
	s.lostAt = s.MessageIDs.Load()
	if topic == "" {
		// Loops are told in their order, and not the map's, so that a simulated run can be replayed.
		for _, a := range slices.SortedFunc(maps.Keys(s.audiences), func(a, b *dest.Audience) int { return a.Place - b.Place }) {
			s.Tell(a.Place, mail.Gap{Audience: a})
		}
		return
	}
	for _, a := range s.Table.Audiences(topic) {
		s.Tell(a.Place, mail.Gap{Audience: a})
	}
}
