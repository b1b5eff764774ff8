package dispatch

import (
	"net"
	"slices"
	"time"

	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/owner"
	"xtomp/loop/internal/route"
)

// What is here serves operators, by way of [Dispatcher.Post].

// Owner returns the owner of the loop's destinations.
func (d *Dispatcher) Owner() *owner.Owner { return d.owner.Local() }

// Owner returns the loop that owns a destination, or nil if the settings allow no such name.
func (g *Group) Owner(s *route.Settings, name string) *Dispatcher {
	if loop, named := g.layout.OwnerOf(s, name); named {
		return g.loops[loop]
	}
	return nil
}

// A ConnStatus describes one connection at one moment.
type ConnStatus struct {
	Session       uint64
	Remote        net.Addr // may be nil
	User          string
	WebSocket     bool
	Opened        time.Time
	Subscriptions int
	Pending       int // bytes of output, history included
	Memory        int // bytes charged to it
	Paused        bool
	Closing       bool
}

func (c *Conn) status() ConnStatus {
	s := ConnStatus{
		Session: c.id, Remote: c.out.Socket.RemoteAddr(), WebSocket: c.ws != nil, Opened: c.d.group.start.Add(c.opened - time.Second),
		Subscriptions: c.out.Subs.Count(), Pending: c.out.Bytes(), Memory: c.memory(), Paused: c.paused, Closing: c.state >= ending,
	}
	if c.identity != nil {
		s.User = c.identity.User
	}
	return s
}

// Charged returns the memory that the loop's connections and destinations hold.
// While no mail or output is waiting, the loops' sum is all that is in use. It
// is not sliced, so it is for tests.
func (d *Dispatcher) Charged() int {
	bytes := d.owner.Charged() + d.out.Charged()
	for c := range d.conns.All() {
		bytes += c.memory()
	}
	return bytes
}

// Connection describes a connection, if this loop has it.
func (d *Dispatcher) Connection(session uint64) (ConnStatus, bool) {
	if c := d.conns.Get(session); c != nil {
		return c.status(), true
	}
	return ConnStatus{}, false
}

// WalkConnections visits the loop's connections.
func (d *Dispatcher) WalkConnections(visit func(ConnStatus), done func()) {
	d.eachConn(func(c *Conn) {
		d.meter.Spend(work.Step / 2)
		visit(c.status())
	}, done)
}

// WalkSubscribers visits the loop's connections that subscribe to a name or pattern.
func (d *Dispatcher) WalkSubscribers(name string, visit func(ConnStatus), done func()) {
	d.eachConn(func(c *Conn) {
		d.meter.Spend(work.Step/2 + c.out.Subs.Count())
		if c.out.Subs.To(name) != nil {
			visit(c.status())
		}
	}, done)
}

// A SubscriptionStatus describes one subscription.
type SubscriptionStatus struct {
	ID, Destination, Queue, Filter string
	Acknowledges                   bool
}

// WalkSubscriptions visits those that a connection has now, if this loop has it.
func (d *Dispatcher) WalkSubscriptions(session uint64, visit func(SubscriptionStatus), done func()) {
	var all []*fanout.Subscription
	if c := d.conns.Get(session); c != nil {
		all = slices.Collect(c.out.Subs.All())
	}
	describe := func(s *fanout.Subscription) {
		status := SubscriptionStatus{ID: s.ID, Destination: s.Topic(), Filter: s.Filter, Acknowledges: s.Acks}
		if s.Name != status.Destination {
			status.Queue = s.Name
		}
		visit(status)
	}
	d.jobs.Start(&d.meter, work.Each(&d.meter, slices.Values(all), work.Step/2, describe, done))
}

// Subscribed returns the destinations of up to n of a connection's subscriptions.
func (d *Dispatcher) Subscribed(session uint64, n int) (names []string) {
	if c := d.conns.Get(session); c != nil {
		for s := range c.out.Subs.All() {
			if len(names) == n {
				break
			}
			names = append(names, s.Topic())
		}
	}
	slices.Sort(names)
	return names
}

// Evict closes a connection, and reports whether this loop had it.
func (d *Dispatcher) Evict(session uint64) bool {
	c := d.conns.Get(session)
	switch {
	case c == nil:
	case c.state >= flushing:
		c.close()
	default:
		c.Cut(limits.Blocked.Errorf("an operator closed this connection"))
	}
	return c != nil
}
