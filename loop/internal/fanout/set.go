package fanout

import (
	"iter"
	"slices"

	"xtomp/loop/internal/mail"
)

// Subscriptions are a connection's live subscriptions. Most have a single topic,
// which costs them one pointer.
type Subscriptions struct {
	first *Subscription
	more  *moreSubscriptions
}

type moreSubscriptions struct {
	others    []*Subscription          // all but the first
	byID      map[string]*Subscription // the same
	cost      int                      // of those
	window    *mail.Window
	ackOwners []AckOwner
}

// An AckOwner has so many of a connection's subscriptions that wait for ACKs.
type AckOwner struct{ Owner, subscriptions int }

// Get returns the subscription with an id, or nil.
func (set *Subscriptions) Get(id string) *Subscription {
	if set.first != nil && set.first.ID == id {
		return set.first
	}
	if set.more != nil {
		return set.more.byID[id]
	}
	return nil
}

// Add takes the first part of a subscription whose id is not in use.
func (set *Subscriptions) Add(s *Subscription) {
	if set.more == nil && (set.first != nil || s.waitsForAcks() || s.Acks && s.Next != nil) {
		set.more = new(moreSubscriptions)
	}
	if set.first == nil {
		set.first = s
	} else {
		if set.more.byID == nil {
			set.more.byID = map[string]*Subscription{}
		}
		s.place = int32(len(set.more.others))
		set.more.others, set.more.byID[s.ID] = append(set.more.others, s), s
		set.more.cost += s.cost()
	}
	for ; s != nil; s = s.Next {
		if set.more != nil && s.Consumer != nil {
			set.more.window = s.Consumer.Shares
		}
		set.countAcks(s, 1)
	}
}

// Remove forgets a subscription without ending it.
func (set *Subscriptions) Remove(s *Subscription) {
	if set.first == s {
		set.first = nil
	} else {
		others, last := set.more.others, len(set.more.others)-1
		others[s.place], others[last].place = others[last], s.place
		others[last], set.more.others = nil, others[:last]
		delete(set.more.byID, s.ID)
		set.more.cost -= s.cost()
	}
	for ; s != nil; s = s.Next {
		set.countAcks(s, -1)
	}
	if set.Count() == 0 {
		set.more = nil
	}
}

// To returns the subscription to a destination that has the lowest id, if any.
func (set *Subscriptions) To(name string) (found *Subscription) {
	for s := range set.All() {
		if (s.Name == name || s.Topic() == name) && (found == nil || s.ID < found.ID) {
			found = s
		}
	}
	return found
}

func (set *Subscriptions) countAcks(s *Subscription, n int) {
	if !s.waitsForAcks() {
		return
	}
	owners := set.more.ackOwners
	i := slices.IndexFunc(owners, func(at AckOwner) bool { return at.Owner == int(s.Owner) })
	if i < 0 {
		i, owners = len(owners), append(owners, AckOwner{Owner: int(s.Owner)})
	}
	owners[i].subscriptions += n
	if owners[i].subscriptions == 0 {
		owners = slices.Delete(owners, i, i+1)
	}
	set.more.ackOwners = owners
}

// AckOwners returns the owners that may be waiting for an ACK.
func (set *Subscriptions) AckOwners() []AckOwner {
	if set.more == nil {
		return nil
	}
	return set.more.ackOwners
}

// AcksAt reports whether an owner is among the [Subscriptions.AckOwners].
func (set *Subscriptions) AcksAt(owner int) bool {
	return slices.ContainsFunc(set.AckOwners(), func(at AckOwner) bool { return at.Owner == owner })
}

// Count returns how many there are.
func (set *Subscriptions) Count() (n int) {
	if set.first != nil {
		n = 1
	}
	if set.more != nil {
		n += len(set.more.byID)
	}
	return n
}

// Cost returns their memory, here and at their owners.
func (set *Subscriptions) Cost() int {
	if set.more == nil {
		return set.first.cost()
	}
	return set.first.cost() + set.more.cost
}

// Window returns what the connection's consumers share, or nil if it has had none.
func (set *Subscriptions) Window() *mail.Window {
	switch {
	case set.first != nil && set.first.Consumer != nil:
		return set.first.Consumer.Shares
	case set.more != nil:
		return set.more.window
	}
	return nil
}

// All has a fixed order, and allows the subscription that it yields to be removed.
func (set *Subscriptions) All() iter.Seq[*Subscription] {
	return func(yield func(*Subscription) bool) {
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
