package dispatch

import (
	"time"

	"xtomp/dest"
	"xtomp/internal/fifo"
	"xtomp/limits"
)

// deadLetters are on their way to shared destinations, and their originals are
// gone. They go one at a time, and wait as stored data while NATS is away.
type deadLetters struct {
	waiting fifo.Queue[deadLetter]
	retryAt time.Duration
}

type deadLetter struct {
	to      *target
	message dest.Message
}

func (l *deadLetter) cost() int { return cap(l.message.Data) + len(l.to.name) + 320 }

// forward takes a dead letter toward its destination.
func (d *Dispatcher) forward(dead dest.DeadLetter) {
	if !d.settings.Shared(dead.Destination) {
		d.Inject(dead.Destination, dead.Message)
		return
	}
	letter := deadLetter{d.ownTarget(dead.Destination), dead.Message}
	if !d.group.Memory.Store(letter.cost()) {
		d.counts.Discarded++
		return
	}
	d.post(d.group.local, func(owner *Dispatcher) {
		s := owner.shared
		if s.letters.waiting.Push(letter); s.letters.waiting.Len() == 1 {
			s.sendLetter()
		}
	})
}

// sendLetter sends the first that is waiting, and then the next.
func (s *shared) sendLetter() {
	d, all := s.d, &s.letters
	letter := *all.waiting.At(0)
	s.sendOwn(letter.to, letter.message, func(err *limits.Error) {
		if err != nil && err.Word == limits.General {
			all.retryAt = d.now + retryAfter
			return
		}
		if err != nil {
			d.counts.Discarded++
		}
		d.group.Memory.Add(limits.Stored, -letter.cost())
		all.waiting.Pop()
		if all.waiting.Shrink(); all.waiting.Len() > 0 {
			s.sendLetter()
		}
	})
}

// retryLetters returns when it must be called again.
func (s *shared) retryLetters() time.Duration {
	if at := s.letters.retryAt; at != 0 && at <= s.d.now {
		s.letters.retryAt = 0
		s.sendLetter()
	}
	return s.letters.retryAt
}

// sendOwn gives the cluster a message of the broker's own. It goes by mail, since
// the caller may be in the middle of an errand.
func (s *shared) sendOwn(to *target, m dest.Message, then func(*limits.Error)) {
	b := ownBatch(to, m)
	s.d.charge(b)
	s.d.post(s.d.index, func(*Dispatcher) { s.accept(b, then) })
}
