package dispatch

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"xtomp/dest"
)

// A subscription is one SUBSCRIBE, as its connection's loop knows it.
type subscription struct {
	conn *Conn
	// prefix starts each of its MESSAGE frames, through the subscription header.
	// Subscriptions with equal prefixes can be written the very same bytes.
	prefix  string
	dropped uint32 // messages skipped since the last one that it got
	gap     bool   // its next message must say that some are missing
	acks    bool   // its messages carry an ack header
	binary  bool   // its id is not valid UTF-8, so neither are its frames
	pattern bool
	joined  bool // its owner has accepted it
	retired bool // what is in the output for it must not be written

	id, name, filter string
	owner            int32
	seat             int32 // its index in the audience
	audience         *audience
	consumer         *consumer     // for a queue, in place of the audience
	next             *subscription // the same pattern at another owner
}

// A consumer is the extra state of a subscription to a queue.
type consumer struct {
	dest.Consumer // the owner's to use
	// What has been written since the owner was last told.
	messages, bytes int
	// finishing is set if it has ended, and still holds one partly written message.
	finishing bool
}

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
	bytes := bookkeeping + 2*len(s.id) + len(s.name) + len(s.filter) + long
	for s = s.next; s != nil; s = s.next {
		bytes += eachOtherOwner + long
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
	byID      map[string]*subscription // all but the first
	cost      int                      // of those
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
	if set.more == nil && (set.first != nil || s.waitsForAcks()) {
		set.more = new(moreSubscriptions)
	}
	if set.first == nil {
		set.first = s
	} else {
		if set.more.byID == nil {
			set.more.byID = map[string]*subscription{}
		}
		set.more.byID[s.id] = s
		set.more.cost += s.cost()
	}
	set.countAcks(s, 1)
}

func (set *subscriptions) remove(s *subscription) {
	if set.first == s {
		set.first = nil
	} else {
		delete(set.more.byID, s.id)
		set.more.cost -= s.cost()
	}
	set.countAcks(s, -1)
	if set.count() == 0 {
		set.more = nil
	}
}

// to returns the subscription to a destination that has the lowest id, if any.
func (set *subscriptions) to(name string) (found *subscription) {
	if set.first != nil && set.first.name == name {
		found = set.first
	}
	if set.more != nil {
		for _, s := range set.more.byID {
			if s.name == name && (found == nil || s.id < found.id) {
				found = s
			}
		}
	}
	return found
}

func (s *subscription) waitsForAcks() bool { return s.consumer != nil && s.acks }

func (set *subscriptions) countAcks(s *subscription, n int) {
	if !s.waitsForAcks() {
		return
	}
	owners := set.more.ackOwners
	i := slices.IndexFunc(owners, func(at ackOwner) bool { return at.owner == int(s.owner) })
	if i < 0 {
		i, owners = len(owners), append(owners, ackOwner{owner: int(s.owner)})
	}
	if owners[i].subscriptions += n; owners[i].subscriptions == 0 {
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

// all has a fixed order, and allows the subscription that it yields to be removed.
func (set *subscriptions) all() iter.Seq[*subscription] {
	return func(yield func(*subscription) bool) {
		more := set.more
		if set.first != nil && !yield(set.first) || more == nil {
			return
		}
		for _, id := range slices.Sorted(maps.Keys(more.byID)) {
			if !yield(more.byID[id]) {
				return
			}
		}
	}
}
