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
}

// A ConnectionQuery chooses a page of connections, in the order of their sessions.
type ConnectionQuery struct {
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
	found, matched := rank(b, q.Limit, order, (*dispatch.Dispatcher).WalkConnections, func(s dispatch.ConnStatus) bool {
		return s.Session > q.After && (!q.Behind || s.Pending > 0)
	})
	for _, s := range found {
		page = append(page, Connection{
			Session: s.Session, Remote: addressText(s.Remote), User: s.User, WebSocket: s.WebSocket, Opened: s.Opened,
			Subscriptions: s.Subscriptions, Pending: s.Pending, Paused: s.Paused,
		})
	}
	// Names are fetched only now, for the few that made the page. Each loop fills in its own.
	b.tellLoops(func(d *dispatch.Dispatcher) {
		for i := range page {
			if names := d.Subscribed(page[i].Session, 8); names != nil {
				page[i].Destinations = names
			}
		}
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
		return fmt.Errorf("session %d: %w", session, ErrNotFound)
	}
	return nil
}
