package shared

import (
	"xtomp/internal/memory"
	"xtomp/limits"
)

// The first subscriber to a shared name costs the node far more than its frame,
// and the cluster may refuse it. This file has those two checks.

// A charge is the memory of an interest or a pull consumer, here and in the link.
type charge struct {
	session  uint64 // that caused it
	account  memory.Account
	reserved bool // it did not fit among the stored data
}

// admit charges the current request's connection. One connection may cause an
// eighth of max_memory. A sixteenth is kept in reserve for those that have caused
// little, so that consumers can still drain a broker that is full.
func (s *Owner) admit(bytes int) (*charge, *limits.Error) {
	const little = 4 * pullCost
	c := &charge{session: s.current.Session, account: memory.Open(s.Memory, limits.Stored)}
	limit, caused := int(s.Memory.Limit()), s.caused[c.session]+bytes
	if caused > max(little, limit/8) {
		return nil, limits.QueueFull.Errorf("this connection's subscriptions to shared destinations take an eighth of the %d bytes of max_memory", limit)
	}
	c.reserved = !c.account.Store(bytes)
	if c.reserved {
		if caused > little || s.reserve > limit/16 {
			return nil, limits.QueueFull.Errorf("there is no room for another shared destination under the %d bytes of max_memory", limit)
		}
		c.account.Add(bytes)
		s.reserve += bytes
	}
	s.caused[c.session] = caused
	return c, nil
}

// refund undoes an admit.
func (s *Owner) refund(c *charge) {
	if c.reserved {
		s.reserve -= c.account.Held()
	}
	s.caused[c.session] -= c.account.Held()
	if s.caused[c.session] == 0 {
		delete(s.caused, c.session)
	}
	c.account.Close()
}

// A confirmation is the cluster's word that it does not refuse a subscription.
type confirmation struct {
	given   bool
	waiting []waiter
}

// A waiter is one SUBSCRIBE of a request.
type waiter struct {
	*request
	seq uint64
}

// await makes the current SUBSCRIBE, and the SENDs behind it, wait for a
// confirmation. It reports whether the caller must ask the cluster, and pass
// its answer to [Owner.confirm].
func (s *Owner) await(c *confirmation) (ask bool) {
	if c.given {
		return false
	}
	r := s.current
	r.waits++
	r.pipeline.joining++
	c.waiting = append(c.waiting, waiter{r, r.Ops[r.Next].Seq})
	return len(c.waiting) == 1
}

// confirm ends the waits. A refusal ends each waiter's connection, and with it
// the subscription that this node has already made.
func (s *Owner) confirm(c *confirmation, refusal *limits.Error) {
	waiting := c.waiting
	c.given, c.waiting = refusal == nil, nil
	for _, w := range waiting {
		if refusal != nil {
			w.Refuse(w.seq, refusal)
		}
		w.pipeline.joining--
		s.proceed(w.request)
		s.advance(w.pipeline)
	}
}
