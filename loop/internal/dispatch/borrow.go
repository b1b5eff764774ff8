package dispatch

import (
	"slices"
	"time"

	"xtomp/dest"
	"xtomp/internal/timers"
	"xtomp/internal/uplink"
	"xtomp/limits"
)

// A sharedLane is this node's part of a shared queue, for one filter value. It
// asks the cluster for no more than its consumers have room for.
type sharedLane struct {
	laneKey
	upstream         uplink.Lane
	consumers, loans int
	asked            int  // messages that the pull under way may still bring
	pulling          bool // until the link says that the pull has ended

	touched  bool
	outcomes []uplink.Outcome
	waiting  []*errand // for the cluster to hear of those
}

type laneKey struct{ name, filter string }

// A loan is a message that is in the local queue and belongs to the cluster.
type loan struct {
	lane  *sharedLane
	token string
}

const (
	// One pull is at most so many messages and bytes.
	pullMessages, pullBytes = 1024, 4 << 20
	// The bookkeeping of a lane and of a loan, here and in the link.
	laneCost, loanCost = 32 << 10, 320
	// retryAfter is how long to leave what failed for want of memory or of the cluster.
	retryAfter = time.Second
)

// enter follows each consumer that the table adds.
func (s *shared) enter(sub *subscription, r *route) {
	key := laneKey{sub.name, sub.filter}
	l := s.lanes[key]
	if l == nil {
		l = &sharedLane{laneKey: key}
		s.lanes[key] = l
		s.d.group.Memory.Add(limits.Stored, laneCost)
		l.upstream = s.link.Open(queueOf(key.name, r), key.filter, func(loans []uplink.Loan, ended bool) {
			memory, size := &s.d.group.Memory, 0
			for i := range loans {
				size += len(loans[i].Text)
			}
			memory.Add(limits.Working, size)
			memory.Add(limits.Stored, len(loans)*loanCost)
			s.d.Post(func(*Dispatcher) {
				defer memory.Add(limits.Working, -size)
				s.borrow(l, loans, ended)
			})
		})
	}
	l.consumers++
	s.touch(l)
}

// exit follows the first Cancel of each consumer. What was fetched for it goes
// back, rather than wait here while consumers on other nodes are idle.
func (s *shared) exit(sub *subscription) {
	l := s.lanes[laneKey{sub.name, sub.filter}]
	l.consumers--
	s.d.table.Return(l.name, l.filter)
	s.involve(l)
}

// wrote follows a report that a consumer's socket has taken messages.
func (s *shared) wrote(sub *subscription) {
	if l := s.lanes[laneKey{sub.name, sub.filter}]; l != nil {
		s.touch(l)
	}
}

func (s *shared) touch(l *sharedLane) {
	if !l.touched {
		l.touched, s.touched = true, append(s.touched, l)
	}
}

// involve makes the current errand's receipts wait until the cluster knows
// what has happened at a lane.
func (s *shared) involve(l *sharedLane) {
	if e, n := s.current, len(l.waiting); e != nil && (n == 0 || l.waiting[n-1] != e) {
		e.waits++
		l.waiting = append(l.waiting, e)
	}
	s.touch(l)
}

// borrow puts what a pull brought into the local queue.
func (s *shared) borrow(l *sharedLane, loans []uplink.Loan, ended bool) {
	d, name := s.d, []byte(l.name)
	room := len(loans)
	if d.draining || l.consumers == 0 {
		room = 0
	} else if room > l.asked { // the pull was for a consumer that has gone
		room, _ = d.table.Room(l.name, l.filter, room)
	}
	l.asked, l.pulling, l.loans = l.asked-len(loans), !ended, l.loans+len(loans)
	s.touch(l)
	b, to := newBatch(nil, pullBytes), inboundTarget(name)
	for i := range loans[:room] {
		s.adopt(b, to, &loans[i].Message)
		b.msgs[i].Deliveries = int32(loans[i].Earlier)
	}
	d.charge(b)
	defer b.release()
	d.effort += 30 * len(loans)
	d.number(b.msgs)
	for i, m := range b.msgs {
		s.loans[m.ID] = loan{l, loans[i].Token}
	}

	kept, delay := 0, time.Duration(0)
	if room > 0 {
		kept, _ = d.table.Publish(name, b.msgs)
	}
	for _, m := range b.msgs[kept:] {
		delete(s.loans, m.ID)
		delay = retryAfter
	}
	for _, unwanted := range loans[kept:] {
		s.end(l, uplink.Outcome{Token: unwanted.Token, Returned: true, Delay: delay})
	}
	d.carryOut()
}

func (s *shared) end(l *sharedLane, outcome uplink.Outcome) {
	l.loans--
	s.d.group.Memory.Add(limits.Stored, -loanCost)
	l.outcomes = append(l.outcomes, outcome)
	s.involve(l)
}

// collect ends the loans of the messages that have left the table.
func (s *shared) collect() {
	effects := &s.d.table.Effects
	if len(effects.Released) == 0 {
		return
	}
	effects.DeadLetters = slices.DeleteFunc(effects.DeadLetters, s.bury)
	for _, gone := range effects.Released {
		lent, ok := s.loans[gone.ID]
		if !ok {
			continue // it is being buried
		}
		delete(s.loans, gone.ID)
		s.end(lent.lane, uplink.Outcome{Token: lent.token, Returned: gone.Returned, Delay: gone.Delay})
	}
	effects.Released = effects.Released[:0]
}

// bury takes charge of a dead letter from one shared destination to another.
// The original stays on loan until the cluster has answered for the letter.
func (s *shared) bury(letter dest.DeadLetter) bool {
	lent, ok := s.loans[letter.From]
	to := s.d.ownTarget(letter.Destination)
	if !ok || to == nil || !to.route.Shared {
		return false
	}
	delete(s.loans, letter.From)
	s.sendOwn(to, letter.Message, func(err *limits.Error) {
		outcome := uplink.Outcome{Token: lent.token}
		if err != nil && err.Word == limits.General {
			outcome.Returned, outcome.Delay = true, retryAfter
		} else if err != nil {
			s.d.counts.Discarded++
		}
		s.end(lent.lane, outcome)
	})
	return true
}

// report ends each turn: it tells the link all that has happened at the lanes,
// and returns when it must be called again.
func (s *shared) report() (due time.Duration) {
	if s.retryAt != 0 && s.retryAt <= s.d.now {
		for _, l := range s.starved {
			s.touch(l)
		}
		s.starved, s.retryAt = nil, 0
	}
	for _, l := range s.touched {
		if l.touched = false; s.lanes[l.laneKey] == l {
			s.tend(l)
		}
	}
	clear(s.touched)
	s.touched = s.touched[:0]
	return timers.Earliest(s.retryAt, s.retryLetters())
}

func (s *shared) tend(l *sharedLane) {
	d := s.d
	messages, bytes := d.table.Room(l.name, l.filter, pullMessages)
	if d.draining {
		messages = 0
	}
	// First, or what is handed back would come straight here again.
	if l.pulling && l.asked > messages && (len(l.waiting) > 0 || d.draining) {
		l.asked = 0
		l.upstream.Interrupt()
	}
	if waiting := l.waiting; len(waiting) > 0 {
		l.upstream.Settle(l.outcomes, s.later(func() {
			for _, e := range waiting {
				s.proceed(e)
			}
		}))
	} else if len(l.outcomes) > 0 {
		l.upstream.Settle(l.outcomes, nil)
	}
	l.outcomes, l.waiting = nil, nil

	switch bytes = min(bytes, pullBytes); {
	case l.pulling:
	case l.consumers+l.loans == 0:
		delete(s.lanes, l.laneKey)
		d.group.Memory.Add(limits.Stored, -laneCost)
		l.upstream.Close()
	case messages == 0:
	case d.group.Memory.Store(bytes):
		d.group.Memory.Add(limits.Stored, -bytes) // it is paid for as it comes
		l.pulling, l.asked = true, messages
		l.upstream.Pull(messages, bytes)
	case !slices.Contains(s.starved, l):
		if s.starved = append(s.starved, l); s.retryAt == 0 {
			s.retryAt = d.now + retryAfter/10
		}
	}
}
