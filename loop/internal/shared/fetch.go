package shared

import (
	"slices"
	"time"

	"xtomp/dest"
	"xtomp/internal/memory"
	"xtomp/internal/uplink"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
)

// A pullConsumer is this node's part of a shared queue, for one filter value. It
// asks the cluster for no more than the local consumers have room for.
type pullConsumer struct {
	pullKey
	upstream          uplink.Consumer
	consumers, leases int
	asked             int  // messages that the pull under way may still bring
	pulling           bool // until the link says that the pull has ended
	starved           bool // it is waiting for memory, or for the table's jobs
	charge            *charge
	account           memory.Account // for the leases
	confirmation

	touched  bool
	outcomes []uplink.Outcome
	settling []*request // wait for the cluster to hear of those
}

type pullKey struct{ name, filter string }

// A lease is a message that is in the local queue and belongs to the cluster.
type lease struct {
	from  *pullConsumer
	token string
	size  int
}

const (
	// One pull is at most so many messages and bytes.
	pullMessages, pullBytes = 1024, 4 << 20
	// The bookkeeping of a pull consumer and of a lease, here and in the link.
	pullCost, leaseCost = 32 << 10, 320
	// retryAfter is how long to leave what failed for want of memory or of the cluster.
	retryAfter = time.Second
)

// consume adds a consumer, and makes the current request wait until the cluster
// is known to serve it.
func (s *Owner) consume(c mail.Consume) (err *limits.Error) {
	key := pullKey{c.Name, c.Filter}
	p := s.pullers[key]
	if p == nil {
		p = &pullConsumer{pullKey: key, account: memory.Open(s.Memory, limits.Stored)}
		if p.charge, err = s.admit(pullCost); err != nil {
			return err
		}
	}
	if err = s.Grant(c); err != nil {
		if p.upstream == nil {
			s.refund(p.charge)
		}
		return err
	}
	if p.upstream == nil {
		s.open(p)
	}
	p.consumers++
	s.touch(p)
	ask := s.await(&p.confirmation)
	if ask {
		p.upstream.Check(func(refusal *limits.Error) {
			s.post(func() {
				s.touch(p)
				s.confirm(&p.confirmation, refusal)
			})
		})
	}
	return nil
}

func (s *Owner) open(p *pullConsumer) {
	s.pullers[p.pullKey] = p
	queue := queueOf(p.name, s.Settings.Lookup([]byte(p.name)))
	p.upstream = s.link.Open(queue, p.filter, func(fetched []uplink.Lease, ended bool) {
		inMail := memory.Open(s.Memory, limits.Working)
		for i := range fetched {
			inMail.Add(len(fetched[i].Text) + leaseCost)
		}
		s.post(func() {
			inMail.Close()
			s.store(p, fetched, ended)
		})
	})
}

// exit follows the Cancel of each consumer. What was fetched for it goes back,
// rather than wait here while consumers on other nodes are idle.
func (s *Owner) exit(c *mail.Consumer) {
	p := s.pullers[pullKey{c.Name, c.Filter}]
	p.consumers--
	s.Table.Return(p.name, p.filter)
	s.involve(p)
}

// wrote follows a report that a consumer's socket has taken messages.
func (s *Owner) wrote(c *mail.Consumer) {
	if p := s.pullers[pullKey{c.Name, c.Filter}]; p != nil {
		s.touch(p)
	}
}

// touch has a pull consumer tended at the end of the turn.
func (s *Owner) touch(p *pullConsumer) {
	if !p.touched {
		p.touched, s.touched = true, append(s.touched, p)
	}
}

// involve makes the current request's receipts wait until the cluster knows
// what has happened at a pull consumer.
func (s *Owner) involve(p *pullConsumer) {
	if r, n := s.current, len(p.settling); r != nil && (n == 0 || p.settling[n-1] != r) {
		r.waits++
		p.settling = append(p.settling, r)
	}
	s.touch(p)
}

// store puts what a pull brought into the local queue.
func (s *Owner) store(p *pullConsumer, fetched []uplink.Lease, ended bool) {
	name, room, delay := []byte(p.name), len(fetched), time.Duration(0)
	switch {
	case s.draining || p.consumers == 0:
		room = 0
	case s.overdrawn(): // many pulls have been answered at once
		room, delay = 0, retryAfter
	case room > p.asked: // the pull was for a consumer that has gone
		room, _ = s.Table.Room(p.name, p.filter, room)
	}
	p.asked, p.pulling, p.leases = p.asked-len(fetched), !ended, p.leases+len(fetched)
	p.account.Add(len(fetched) * leaseCost)
	s.touch(p)
	b, to := mail.NewBatch(pullBytes), inboundTarget(name, nil)
	for i := range fetched[:room] {
		s.adopt(b, to, &fetched[i].Message).Deliveries = int32(fetched[i].Earlier)
	}
	defer b.Seal(s.Memory).Release()
	s.Work.Spend(30 * len(fetched))
	s.Number(b.Messages)
	for i, m := range b.Messages {
		s.leases[m.ID] = lease{p, fetched[i].Token, len(m.Data)}
		s.fetched += len(m.Data)
	}

	kept := 0
	if room > 0 {
		kept, _ = s.Table.Publish(name, b.Messages)
	}
	for _, m := range b.Messages[kept:] {
		s.takeLease(m.ID)
		delay = retryAfter
	}
	for _, unwanted := range fetched[kept:] {
		s.endLease(p, uplink.Outcome{Token: unwanted.Token, Returned: true, Delay: delay})
	}
	s.carryOut()
}

// takeLease forgets the lease of a message that is not in the local queue.
func (s *Owner) takeLease(id uint64) (l lease, ok bool) {
	l, ok = s.leases[id]
	delete(s.leases, id)
	s.fetched -= l.size
	return l, ok
}

func (s *Owner) endLease(p *pullConsumer, outcome uplink.Outcome) {
	p.leases--
	p.account.Add(-leaseCost)
	p.outcomes = append(p.outcomes, outcome)
	s.involve(p)
}

// collect ends the leases of the messages that have left the table.
func (s *Owner) collect() {
	effects := &s.Table.Effects
	if len(effects.Released) == 0 {
		return
	}
	effects.DeadLetters = slices.DeleteFunc(effects.DeadLetters, s.moveLetter)
	for _, gone := range effects.Released {
		l, ok := s.takeLease(gone.ID)
		if !ok {
			continue // moveLetter has it
		}
		s.endLease(l.from, uplink.Outcome{Token: l.token, Returned: gone.Returned, Delay: gone.Delay})
	}
	effects.Released = effects.Released[:0]
}

// moveLetter takes charge of a dead letter from one shared destination to another.
// The original stays leased until the cluster has answered for the letter.
func (s *Owner) moveLetter(letter dest.DeadLetter) (taken bool) {
	l, ok := s.leases[letter.From]
	to := s.Settings.OwnTarget(s.Layout, letter.Destination)
	if !ok || to == nil || !to.Route.Shared {
		return false
	}
	s.takeLease(letter.From)
	s.sendOwn(to.Address, letter.Message, func(err *limits.Error) {
		outcome := uplink.Outcome{Token: l.token}
		if err != nil && err.Word == limits.General {
			outcome.Returned, outcome.Delay = true, retryAfter
		} else if err != nil {
			s.Discard(1)
		}
		s.endLease(l.from, outcome)
	})
	return true
}

// report tells the link all that has happened at the pull consumers, and
// returns when it must be called again.
func (s *Owner) report() (due time.Duration) {
	if s.retryAt != 0 && s.retryAt <= s.Now {
		for _, p := range s.starved {
			p.starved = false
			s.touch(p)
		}
		s.starved, s.retryAt = nil, 0
	}
	for _, p := range s.touched {
		p.touched = false
		if s.pullers[p.pullKey] == p {
			s.tend(p)
		}
	}
	clear(s.touched)
	s.touched = s.touched[:0]
	return s.retryAt
}

// tend settles a pull consumer's outcomes, and then pulls again or closes it.
func (s *Owner) tend(p *pullConsumer) {
	messages, bytes := s.Table.Room(p.name, p.filter, pullMessages)
	if s.draining {
		messages = 0
	}
	// The pull must end first, or what is handed back would come straight here again.
	if p.pulling && p.asked > messages && (len(p.settling) > 0 || s.draining) {
		p.asked = 0
		p.upstream.Interrupt()
	}
	if waiting := p.settling; len(waiting) > 0 {
		p.upstream.Settle(p.outcomes, func() {
			s.post(func() {
				for _, r := range waiting {
					s.proceed(r)
				}
			})
		})
	} else if len(p.outcomes) > 0 {
		p.upstream.Settle(p.outcomes, nil)
	}
	p.outcomes, p.settling = nil, nil

	switch {
	case p.pulling:
	case p.consumers+p.leases == 0:
		delete(s.pullers, p.pullKey)
		s.refund(p.charge)
		p.upstream.Close()
	case messages > 0 && p.given:
		s.pull(p, messages, min(bytes, pullBytes))
	case s.Table.Due() != 0 && s.Table.Due() <= s.Now:
		s.starve(p) // one of the table's jobs may yet give a consumer its room back, and tell nobody
	}
}

// pull asks for messages if there is memory for them. Where stored data has left
// none, it still asks for a few, so that consumers can drain a broker that is full.
func (s *Owner) pull(p *pullConsumer, messages, bytes int) {
	fits := p.account.Store(bytes)
	switch {
	case fits:
		p.account.Add(-bytes) // they are paid for as they come
	case s.withinReserve() || p.leases == 0 && !s.overdrawn():
		bytes = min(bytes, int(s.Memory.Limit()/256))
	default:
		s.starve(p)
		return
	}
	p.pulling, p.asked = true, messages
	p.upstream.Pull(messages, bytes)
}

// withinReserve reports whether the fetched messages take less than the
// sixteenth of max_memory that they may always have.
func (s *Owner) withinReserve() bool { return int64(s.fetched) < s.Memory.Limit()/16 }

// overdrawn reports whether no more messages may be fetched at all.
func (s *Owner) overdrawn() bool {
	return !s.withinReserve() && s.Memory.Exceeded() && !s.Memory.Crowded()
}

func (s *Owner) starve(p *pullConsumer) {
	if !p.starved {
		p.starved, s.starved = true, append(s.starved, p)
	}
	if s.retryAt == 0 {
		s.retryAt = s.Now + retryAfter/10
	}
}
