package dest

import "time"

// A Rule says how a destination behaves. The zero value is a plain topic with
// no limits. A Rule must not change once a [Table] has seen it.
type Rule struct {
	// Template marks a destination that exists only while it is in use.
	Template bool
	// Queue gives each message to one consumer, not to every subscriber.
	Queue bool
	// Borrowed marks a queue whose messages are leased from one that is kept
	// elsewhere. Those that come back from a consumer leave it, through
	// [Effects.Released]. Its limits are the other queue's to enforce.
	Borrowed bool
	// Hold keeps a topic's messages until this many subscribers have had them.
	Hold int
	// DropUnheard discards what arrives while nobody is subscribed, where it
	// would otherwise be kept.
	DropUnheard bool
	// Priority makes a queue deliver by the priority header, from 9 down to 0.
	Priority bool
	// LastValue makes a topic keep its newest message for new subscribers.
	LastValue bool
	// LastValueHeader, if set, makes it keep the newest for each value of this header.
	LastValueHeader string
	// FilterHeader, if set, routes each message by its value for this header.
	FilterHeader string

	// MaxSubscribers bounds the subscriptions; 0 is no bound.
	MaxSubscribers int
	// MaxMessages bounds the waiting, unacknowledged and scheduled messages,
	// and apart from those the latest values; 0 is no bound.
	MaxMessages int
	// MaxBytes bounds the memory that the destination holds; 0 is no bound.
	MaxBytes int
	// MaxDeliveries bounds the deliveries of one message; 0 is no bound.
	MaxDeliveries int

	// Expiry bounds how long a message is stored.
	Expiry time.Duration
	// IdleExpiry deletes a template's queue once it has gone unused this long.
	IdleExpiry time.Duration
	// DeadLetter names the destination for messages that are given up on.
	DeadLetter string
	// History is how many messages a topic keeps for [Table.Join] to replay.
	History int
	// DedupWindow is how long an accepted dedup-id makes a message a repeat.
	DedupWindow time.Duration
	// Audit reports accepted messages in [Effects.Audited].
	Audit bool
}

// remembers reports whether a message can leave anything behind.
func (r *Rule) remembers() bool {
	return r.Queue || r.Hold > 0 || r.History > 0 || r.DedupWindow > 0 || r.keepsValues()
}

func (r *Rule) keepsValues() bool { return r.LastValue || r.LastValueHeader != "" }

// stores reports whether a message that finds so many subscribers is kept.
func (r *Rule) stores(subscribers int) bool {
	return (r.Queue || subscribers < r.Hold) && (subscribers > 0 || !r.DropUnheard)
}

// tighten gives r the stricter of its limits on messages and another rule's.
func (r *Rule) tighten(other *Rule) {
	lower(&r.MaxMessages, other.MaxMessages)
	lower(&r.MaxBytes, other.MaxBytes)
	lower(&r.MaxDeliveries, other.MaxDeliveries)
	lower(&r.Expiry, other.Expiry)
	lower(&r.IdleExpiry, other.IdleExpiry)
}

// lower lowers a limit, where 0 is none.
func lower[T ~int | ~int64](limit *T, to T) {
	if to > 0 && (*limit == 0 || to < *limit) {
		*limit = to
	}
}
