package shared

import (
	"time"

	"xtomp/dest"
	"xtomp/internal/fifo"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// deadLetters go to the cluster one at a time, and wait while it is out of reach.
type deadLetters struct {
	waiting fifo.Queue[*mail.DeadLetter]
	retryAt time.Duration
}

func (s *Owner) queueLetter(letter *mail.DeadLetter) {
	s.letters.waiting.Push(letter)
	if s.letters.waiting.Len() == 1 {
		s.sendLetter()
	}
}

// sendLetter sends the first that is waiting, and then the next.
func (s *Owner) sendLetter() {
	all := &s.letters
	letter := *all.waiting.At(0)
	s.sendOwn(letter.To, letter.Message, func(err *limits.Error) {
		if err != nil && err.Word == limits.General {
			all.retryAt = s.Now + retryAfter
			return
		}
		if err != nil {
			s.Discard(1)
		}
		letter.Account.Close()
		all.waiting.Pop()
		all.waiting.Shrink()
		if all.waiting.Len() > 0 {
			s.sendLetter()
		}
	})
}

// retryLetters returns when it must be called again.
func (s *Owner) retryLetters() time.Duration {
	if at := s.letters.retryAt; at != 0 && at <= s.Now {
		s.letters.retryAt = 0
		s.sendLetter()
	}
	return s.letters.retryAt
}

// sendOwn gives the cluster a message of the broker's own. It goes by mail, since
// the caller may be in the middle of a request.
func (s *Owner) sendOwn(to route.Address, m dest.Message, then func(*limits.Error)) {
	b := mail.Single(to, m).Seal(s.Memory)
	s.Port.Send(s.Port.Index, mail.Task(func() { s.accept(b, then) }))
}
