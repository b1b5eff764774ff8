package dispatch

import (
	"xtomp/internal/names"
	"xtomp/limits"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// A sender is the record of a batch that its owner answers.
type sender interface {
	session() uint64
	answered()
	paid()
}

// An ownFlight is the record of a batch that no client sent. Its sender is a
// goroutine off the loops.
type ownFlight struct {
	mail.Flight
	answer, credit chan struct{}
}

func (f *ownFlight) session() uint64 { return 0 }

func (f *ownFlight) answered() {
	if f.Paid {
		f.paid()
	}
	close(f.answer)
}

func (f *ownFlight) paid() { close(f.credit) }

// Target returns where an operator's message goes. Access rules do not apply.
func (g *Group) Target(s *route.Settings, name []byte) (*route.Target, *limits.Error) {
	if err := route.CheckLength("destination", name); err != nil {
		return nil, err
	}
	r, err := s.Find(name)
	switch {
	case err != nil:
		return nil, err
	case r.Watches || string(name) == route.StatTopic || s.TempRoute(name) != nil || route.IsReply(name) || names.Wildcard(name) >= 0:
		return nil, limits.DestinationUnknown.Errorf("%q is a pattern, a temporary queue or the broker's own, so nothing can be moved there", name)
	}
	return s.OwnTarget(g.layout, string(name)), nil
}

// Publish gives an owner a batch of the broker's own, whose frames count from 1,
// and waits for the answer. So it must not be called on a loop. The channel is
// closed when a client would have its credit back, and could send more.
func (g *Group) Publish(owner int, b *mail.Batch) (mail.Refusal, <-chan struct{}) {
	f := &ownFlight{answer: make(chan struct{}), credit: make(chan struct{})}
	f.Sender, f.Home, f.FirstError, f.First = f, owner, new(mail.FirstError), 1
	b.Flight = &f.Flight
	g.loops[owner].port.Post(b.Seal(&g.Memory))
	<-f.answer
	return f.Refusal, f.credit
}
