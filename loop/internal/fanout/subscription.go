package fanout

import (
	"math"
	"strings"
	"unicode/utf8"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/work"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
)

// A Subscription is one SUBSCRIBE, as its connection's loop knows it. One that reaches
// several owners or names has a part for each, and the first stands for them all.
type Subscription struct {
	outlet *Outlet
	output.Subscription

	ID, Name, Filter string
	Owner            int32
	seat             int32 // its index in the audience
	place            int32 // its index among the connection's others
	Pattern          bool
	Joined           bool   // its owner has accepted it
	selectorCost     uint16 // in units of selectorUnit
	audience         *audience
	Consumer         *mail.Consumer // for a queue, in place of the audience
	Next             *Subscription  // the next part
}

const selectorUnit = 64

// SetSelectorSize has a selector of so many bytes count toward the subscription's memory.
func (s *Subscription) SetSelectorSize(bytes int) {
	s.selectorCost = uint16(min(math.MaxUint16, 1+bytes/selectorUnit))
}

// Session returns the session that the subscription belongs to.
func (s *Subscription) Session() Session { return s.outlet.session }

// cost is the subscription's memory, here and at its owner.
func (s *Subscription) cost() int {
	const bookkeeping, eachOtherOwner, eachSegment = 400, 160, 320
	if s == nil {
		return 0
	}
	// Owners count a wildcard once for all who share it. A long one counts here
	// as well, so that max_memory knows whom to cut.
	long := 0
	if s.Pattern {
		long = eachSegment * max(0, strings.Count(s.Name, ".")-2)
	}
	bytes := bookkeeping + 2*len(s.ID) + len(s.Name) + len(s.Filter) + long + selectorUnit*int(s.selectorCost)
	for part := s.Next; part != nil; part = part.Next {
		if part.Name == s.Name {
			bytes += eachOtherOwner + long
		} else {
			bytes += bookkeeping + len(part.Name) + long
		}
	}
	return bytes
}

// Feed returns what the subscription asked to have fed to its queue, or nil.
func (s *Subscription) Feed() *dest.Feed {
	if s.Consumer == nil || s.Consumer.Declaration == nil {
		return nil
	}
	return s.Consumer.Declaration.Feed
}

// Topic returns what the client named: the topic or pattern that feeds its queue, or else just its name.
func (s *Subscription) Topic() string {
	if f := s.Feed(); f != nil && !f.Readdress {
		return f.Topic
	}
	return s.Name
}

func (s *Subscription) waitsForAcks() bool { return s.Consumer != nil && s.Acks }

// NewSubscription returns a subscription that has only its id, and is not yet one of the outlet's.
func (o *Outlet) NewSubscription(id []byte) *Subscription {
	l := o.loop
	l.scratch = frame.Header{Name: []byte("subscription"), Value: id}.Append(append(l.scratch[:0], "MESSAGE\n"...), o.Version)
	// One copy of the prefix serves a crowd with one id, and compares at a glance.
	if string(l.scratch) != l.lastPrefix {
		l.lastPrefix = string(l.scratch)
	}
	return &Subscription{outlet: o, ID: string(id), Subscription: output.Subscription{Prefix: l.lastPrefix, Binary: !utf8.Valid(id)}}
}

// abandonUnfinished gives back a message that a cancelled consumer was allowed to finish and never will.
func (o *Outlet) abandonUnfinished() {
	if out := o.Unfinished(); out != nil && out.Progress != nil && out.Progress.Finishing {
		out.Progress.Finishing = false
		s := out.Progress.Local.(*Subscription)
		s.Tell(mail.Abandon{Consumer: s.Consumer})
	}
}

// Tell sends a consumer's owner a request that needs no answer.
func (s *Subscription) Tell(r mail.Request) {
	s.outlet.loop.port.Send(int(s.Owner), mail.Notice{Session: s.Consumer.Connection, Request: r})
}

// StartConsuming follows a [mail.Consuming].
func (s *Subscription) StartConsuming() {
	s.Joined = true
	if s.Consumer.Paused {
		// The owner will have answered the SUBSCRIBE by the time it reads this.
		s.Tell(mail.Written{Consumer: s.Consumer})
	}
}

// End takes the subscription out of its connection's, and gives ask what each owner must
// be told. An orderly end lets a message that is partly written be finished. A topic's
// messages stay in the output, unless [Subscription.Withdraw] follows.
func (s *Subscription) End(orderly bool, ask func(part *Subscription, r mail.Request)) {
	o := s.outlet
	o.Subs.Remove(s)
	o.noteUnsubscribe()
	for ; s != nil; s = s.Next {
		o.loop.meter.Spend(work.Step / 2)
		switch {
		case !s.Joined:
		case s.Consumer != nil:
			ask(s, s.cancel(orderly))
		default:
			ask(s, mail.Leave{Name: s.Name, Audience: s.audience.handle})
			s.audience.remove(s)
		}
	}
}

// cancel returns the request that gives a consumer's messages back to its queue.
func (s *Subscription) cancel(orderly bool) mail.Cancel {
	s.Withdraw()
	s.outlet.loop.SendReports() // the owner must know exactly what was written
	partial := s.outlet.Unfinished() == &s.Subscription
	s.Progress.Finishing = partial && orderly && !s.Acks
	return mail.Cancel{Consumer: s.Consumer, Partial: partial, Finishing: orderly}
}

// Withdraw has one part's messages taken out of the output, even if the socket is
// full. Left there, they would hold up publishers, and keep alive what their queue
// has since stopped counting.
func (s *Subscription) Withdraw() {
	s.outlet.Withdraw(&s.Subscription)
	s.outlet.session.Poke()
}
