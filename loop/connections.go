package loop

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"xtomp/loop/internal/dispatch"
)

// A Connection describes one client at one moment.
type Connection struct {
	// Session is the session header of its CONNECTED. Later connections have higher ones.
	Session uint64
	// Remote is its address, and User its authenticated name, if known.
	Remote, User string
	WebSocket    bool
	Opened       time.Time
	// Subscriptions counts them all, and Destinations has the names of up to eight.
	Subscriptions int
	Destinations  []string
	// Pending is how far behind it is: the bytes that its socket has yet to take.
	Pending int
	// Paused is set while the broker is not reading from it.
	Paused bool
	// Closing is set once it has been ended, until it has read its last frame and gone.
	Closing bool
}

// connectionsOf fetches the destinations too, which a walk leaves out.
func (b *Broker) connectionsOf(found []dispatch.ConnStatus) (page []Connection) {
	for _, s := range found {
		page = append(page, Connection{
			Session: s.Session, Remote: addressText(s.Remote), User: s.User, WebSocket: s.WebSocket, Opened: s.Opened,
			Subscriptions: s.Subscriptions, Pending: s.Pending, Paused: s.Paused, Closing: s.Closing,
		})
	}
	b.tellLoops(func(d *dispatch.Dispatcher) { // each fills in its own
		for i := range page {
			if names := d.Subscribed(page[i].Session, 8); names != nil {
				page[i].Destinations = names
			}
		}
	})
	return page
}

func noSession(session uint64) error { return fmt.Errorf("session %d: %w", session, ErrNotFound) }

// A ConnectionQuery chooses a page of connections, in the order of their sessions.
type ConnectionQuery struct {
	// Match keeps only those whose user or address contains it, in any letter case.
	Match string
	// Destination keeps only those with a subscription to exactly this name or pattern.
	Destination string
	// After keeps only the sessions above it: the last of the page before.
	After uint64
	// Behind keeps only those with output pending, and orders by that instead, most first.
	Behind bool
	Limit  int
}

// Connections is to connections what [Broker.Destinations] is to destinations.
func (b *Broker) Connections(q ConnectionQuery) (page []Connection, matched int, err error) {
	order := func(a, b dispatch.ConnStatus) int {
		if q.Behind && a.Pending != b.Pending {
			return b.Pending - a.Pending
		}
		return cmp.Compare(a.Session, b.Session)
	}
	if err := b.hold(); err != nil {
		return nil, 0, err
	}
	defer b.running.RUnlock()
	walk, matches := (*dispatch.Dispatcher).WalkConnections, containing(q.Match)
	if q.Destination != "" {
		walk = func(d *dispatch.Dispatcher, visit func(dispatch.ConnStatus), done func()) {
			d.WalkSubscribers(q.Destination, visit, done)
		}
	}
	found, matched := rank(b, q.Limit, order, walk, func(s dispatch.ConnStatus) bool {
		return s.Session > q.After && (!q.Behind || s.Pending > 0) && (matches(s.User) || matches(addressText(s.Remote)))
	})
	return b.connectionsOf(found), matched, nil
}

// Connection describes one connection.
func (b *Broker) Connection(session uint64) (Connection, error) {
	if err := b.hold(); err != nil {
		return Connection{}, err
	}
	defer b.running.RUnlock()
	var found []dispatch.ConnStatus
	b.tellLoops(func(d *dispatch.Dispatcher) {
		if s, here := d.Connection(session); here { // on one loop at most
			found = append(found, s)
		}
	})
	if found == nil {
		return Connection{}, noSession(session)
	}
	return b.connectionsOf(found)[0], nil
}

// A Subscription describes one SUBSCRIBE that is in force.
type Subscription struct {
	ID, Destination string
	// Queue is the subscription queue that it takes a topic's messages from, if any.
	Queue string
	// Filter is the value that it asked for at a filtered destination.
	Filter string
	// Acknowledges is set unless its ack mode is auto.
	Acknowledges bool
}

// A SubscriptionQuery chooses a page of one connection's subscriptions, in the order of their ids.
type SubscriptionQuery struct {
	// Match keeps only those whose destination contains it, in any letter case.
	Match string
	// After, if set, keeps only the ids that come after it: the last of the page before.
	After string
	Limit int
}

// Subscriptions returns a page of a connection's subscriptions, and how many the query matched.
func (b *Broker) Subscriptions(session uint64, q SubscriptionQuery) (page []Subscription, matched int, err error) {
	if err := b.hold(); err != nil {
		return nil, 0, err
	}
	defer b.running.RUnlock()
	walk := func(d *dispatch.Dispatcher, visit func(Subscription), done func()) {
		d.WalkSubscriptions(session, func(s dispatch.SubscriptionStatus) { visit(Subscription(s)) }, done)
	}
	matches := containing(q.Match)
	page, matched = rank(b, q.Limit, func(a, b Subscription) int { return cmp.Compare(a.ID, b.ID) }, walk, func(s Subscription) bool {
		return (q.After == "" || s.ID > q.After) && matches(s.Destination)
	})
	return page, matched, nil
}

// CloseConnection ends a session with the ERROR "blocked". Its unacknowledged
// messages return to their queues.
func (b *Broker) CloseConnection(session uint64) error {
	if err := b.hold(); err != nil {
		return err
	}
	defer b.running.RUnlock()
	if !slices.Contains(askLoops(b, func(d *dispatch.Dispatcher) bool { return d.Evict(session) }), true) {
		return noSession(session)
	}
	return nil
}
