package dispatch

import (
	"iter"
	"maps"
	"net"
	"slices"
	"time"

	"xtomp/dest"
	"xtomp/limits"
)

// What is here serves operators. It must be called on the loop, and work that
// grows with the broker is done a slice a turn, with clients served in between.

// sliceSize is how many things one turn looks at.
const sliceSize = 1024

// inSlices repeats a step, once a turn, while it has more to do. It then calls
// done, even if a step has panicked.
func (d *Dispatcher) inSlices(step func() (more bool), done func()) {
	more := false
	defer func() {
		if more {
			d.effort += mailEffort
			d.post(d.index, func(*Dispatcher) { d.inSlices(step, done) })
		} else {
			done()
		}
	}()
	more = step()
}

// walk visits a sequence that may change between slices.
func walk[T any](d *Dispatcher, all iter.Seq[T], visit func(T), done func()) {
	// It always runs to its end, so there is nothing to stop.
	next, _ := iter.Pull(func(pause func(struct{}) bool) {
		n := 0
		for v := range all {
			visit(v)
			if n++; n%sliceSize == 0 && !pause(struct{}{}) {
				return
			}
		}
	})
	d.inSlices(func() bool { _, more := next(); return more }, done)
}

// WalkDestinations visits the destinations that the loop owns.
func (d *Dispatcher) WalkDestinations(visit func(dest.Status), done func()) {
	walk(d, d.table.All(), visit, done)
}

// Owner returns the loop that owns a destination, or nil if the settings allow no such name.
func (g *Group) Owner(s *Settings, name string) *Dispatcher {
	if r, err := s.find([]byte(name)); err == nil && !isReplyName([]byte(name)) {
		return g.loops[g.ownerOf([]byte(name), r)]
	}
	return nil
}

// Destination describes one of the loop's destinations, even if a template has yet to make it.
func (d *Dispatcher) Destination(name string) dest.Status {
	if status, ok := d.table.Status(name); ok {
		return status
	}
	return dest.Status{Name: name, Rule: d.rule([]byte(name))}
}

// Peek is [dest.Table.Peek].
func (d *Dispatcher) Peek(name string, n int) []dest.Message { return d.table.Peek(name, n) }

// Purge deletes what waits at a destination, but no more messages than it has
// now, so that publishers cannot keep it going.
func (d *Dispatcher) Purge(name string, done func(purged int)) {
	depth, purged := d.Destination(name).Depth, 0
	d.inSlices(func() bool {
		n := d.table.Purge(name, min(4*sliceSize, depth-purged))
		d.carryOut()
		purged += n
		return n > 0 && purged < depth
	}, func() { done(purged) })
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
	Paused        bool
}

// WalkConnections visits the loop's connections.
func (d *Dispatcher) WalkConnections(visit func(ConnStatus), done func()) {
	walk(d, maps.Values(d.conns), func(c *Conn) {
		s := ConnStatus{
			Session: c.id, Remote: c.socket.RemoteAddr(), WebSocket: c.ws != nil, Opened: d.group.start.Add(c.opened - time.Second),
			Subscriptions: c.subs.count(), Pending: c.pending + c.replay, Paused: c.paused,
		}
		if c.identity != nil {
			s.User = c.identity.User
		}
		visit(s)
	}, done)
}

// Subscribed returns the destinations of up to n of a connection's subscriptions.
func (d *Dispatcher) Subscribed(session uint64, n int) (names []string) {
	if c := d.conns[session]; c != nil {
		for s := range c.subs.all() {
			if names = append(names, s.name); len(names) == n {
				break
			}
		}
	}
	slices.Sort(names)
	return names
}

// Evict closes a connection, and reports whether this loop had it.
func (d *Dispatcher) Evict(session uint64) bool {
	c := d.conns[session]
	switch {
	case c == nil:
	case c.state >= flushing:
		c.close()
	default:
		c.cut(limits.Blocked.Errorf("an operator closed this connection"))
	}
	return c != nil
}

// Started returns when the group was made.
func (g *Group) Started() time.Time { return g.start }
