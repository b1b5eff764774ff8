package dispatch

import (
	"iter"
	"slices"
	"strings"

	"xtomp/dest"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
)

// A subscription is one SUBSCRIBE, as its connection's loop knows it.
type subscription struct {
	conn *Conn
	output.Subscription

	id, name, filter string
	owner            int32
	seat             int32 // its index in the audience
	place            int32 // its index among the connection's others
	pattern          bool
	joined           bool   // its owner has accepted it
	selectorCost     uint16 // in units of selectorUnit
	audience         *audience
	consumer         *mail.Consumer // for a queue, in place of the audience
	next             *subscription  // the same pattern at another owner, or the next part of a composite name
}

const selectorUnit = 64

// cost is the subscription's memory, here and at its owner.
func (s *subscription) cost() int {
	const bookkeeping, eachOtherOwner, eachSegment = 400, 160, 320
	if s == nil {
		return 0
	}
	// Owners count a wildcard once for all who share it. A long one counts here
	// as well, so that max_memory knows whom to cut.
	long := 0
	if s.pattern {
		long = eachSegment * max(0, strings.Count(s.name, ".")-2)
	}
	bytes := bookkeeping + 2*len(s.id) + len(s.name) + len(s.filter) + long + selectorUnit*int(s.selectorCost)
	for part := s.next; part != nil; part = part.next {
		if part.name == s.name {
			bytes += eachOtherOwner + long
		} else {
			bytes += bookkeeping + len(part.name) + long
		}
	}
	return bytes
}

// subscriptions is a connection's live subscriptions. Most have a single topic,
// which costs them one pointer.
type subscriptions struct {
	first *subscription
	more  *moreSubscriptions
}

type moreSubscriptions struct {
	others    []*subscription          // all but the first
	byID      map[string]*subscription // the same
	cost      int                      // of those
	window    *mail.Window
	ackOwners []ackOwner
}

// An ackOwner has so many of a connection's subscriptions that wait for ACKs.
type ackOwner struct{ owner, subscriptions int }

func (set *subscriptions) get(id string) *subscription {
	if set.first != nil && set.first.id == id {
		return set.first
	}
	if set.more != nil {
		return set.more.byID[id]
	}
	return nil
}

func (set *subscriptions) add(s *subscription) {
	if set.more == nil && (set.first != nil || s.waitsForAcks() || s.Acks && s.next != nil) {
		set.more = new(moreSubscriptions)
	}
	if set.first == nil {
		set.first = s
	} else {
		if set.more.byID == nil {
			set.more.byID = map[string]*subscription{}
		}
		s.place = int32(len(set.more.others))
		set.more.others, set.more.byID[s.id] = append(set.more.others, s), s
		set.more.cost += s.cost()
	}
	for ; s != nil; s = s.next {
		if set.more != nil && s.consumer != nil {
			set.more.window = s.consumer.Shares
		}
		set.countAcks(s, 1)
	}
}

func (set *subscriptions) remove(s *subscription) {
	if set.first == s {
		set.first = nil
	} else {
		others, last := set.more.others, len(set.more.others)-1
		others[s.place], others[last].place = others[last], s.place
		others[last], set.more.others = nil, others[:last]
		delete(set.more.byID, s.id)
		set.more.cost -= s.cost()
	}
	for ; s != nil; s = s.next {
		set.countAcks(s, -1)
	}
	if set.count() == 0 {
		set.more = nil
	}
}

// to returns the subscription to a destination that has the lowest id, if any.
func (set *subscriptions) to(name string) (found *subscription) {
	for s := range set.all() {
		if (s.name == name || s.topic() == name) && (found == nil || s.id < found.id) {
			found = s
		}
	}
	return found
}

// feed returns what the subscription asked to have fed to its queue, or nil.
func (s *subscription) feed() *dest.Feed {
	if s.consumer == nil || s.consumer.Declaration == nil {
		return nil
	}
	return s.consumer.Declaration.Feed
}

// topic returns what the client named: the topic or pattern that feeds its queue, or else just its name.
func (s *subscription) topic() string {
	if f := s.feed(); f != nil && !f.Readdress {
		return f.Topic
	}
	return s.name
}

func (s *subscription) waitsForAcks() bool { return s.consumer != nil && s.Acks }

func (set *subscriptions) countAcks(s *subscription, n int) {
	if !s.waitsForAcks() {
		return
	}
	owners := set.more.ackOwners
	i := slices.IndexFunc(owners, func(at ackOwner) bool { return at.owner == int(s.owner) })
	if i < 0 {
		i, owners = len(owners), append(owners, ackOwner{owner: int(s.owner)})
	}
	owners[i].subscriptions += n
	if owners[i].subscriptions == 0 {
		owners = slices.Delete(owners, i, i+1)
	}
	set.more.ackOwners = owners
}

func (set *subscriptions) ackOwners() []ackOwner {
	if set.more == nil {
		return nil
	}
	return set.more.ackOwners
}

func (set *subscriptions) acksAt(owner int) bool {
	return slices.ContainsFunc(set.ackOwners(), func(at ackOwner) bool { return at.owner == owner })
}

func (set *subscriptions) count() (n int) {
	if set.first != nil {
		n = 1
	}
	if set.more != nil {
		n += len(set.more.byID)
	}
	return n
}

func (set *subscriptions) cost() int {
	if set.more == nil {
		return set.first.cost()
	}
	return set.first.cost() + set.more.cost
}

// window returns what the connection's consumers share, or nil if it has had none.
func (set *subscriptions) window() *mail.Window {
	switch {
	case set.first != nil && set.first.consumer != nil:
		return set.first.consumer.Shares
	case set.more != nil:
		return set.more.window
	}
	return nil
}

// all has a fixed order, and allows the subscription that it yields to be removed.
func (set *subscriptions) all() iter.Seq[*subscription] {
	return func(yield func(*subscription) bool) {
		more := set.more
		if set.first != nil && !yield(set.first) || more == nil {
			return
		}
		for _, s := range slices.Backward(more.others) {
			if !yield(s) {
				return
			}
		}
	}
}
