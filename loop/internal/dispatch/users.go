package dispatch

import (
	"time"

	"xtomp/limits"
	"xtomp/loop/internal/users"
)

// takeNames counts a client that has logged in under its user and its client-id,
// unless one of them is not to be had.
func (c *Conn) takeNames(clientID string) *limits.Error {
	registry := &c.d.group.users
	if c.identity != nil {
		if left := registry.RefusedFor(c.identity.User, c.d.host.Now()); left > 0 {
			return limits.Blocked.Errorf("an operator has kicked this user, who may return in %v", left.Round(time.Second))
		}
	}
	if limit := c.userLimit(); limit > 0 {
		c.counted = registry.Take(c.userName(), limit)
		if !c.counted {
			return limits.ConnectionsFull.Errorf("%q has the %d connections of max_user_connections", c.identity.User, limit)
		}
	}
	if clientID == "" {
		return nil
	}
	if c.clientIDsAreUnique() {
		taken := registry.Take(users.Name{Kind: users.ClientID, Text: clientID}, 1)
		if !taken {
			return limits.Blocked.Errorf("a client with the client-id %q is already connected", clientID)
		}
	}
	c.needExtra().clientID = clientID
	return nil
}

// releaseNames undoes takeNames, or as much of it as succeeded.
func (c *Conn) releaseNames() {
	registry := &c.d.group.users
	if c.counted {
		registry.Release(c.userName())
	}
	if c.clientID() != "" && c.clientIDsAreUnique() {
		registry.Release(users.Name{Kind: users.ClientID, Text: c.clientID()})
	}
}

// clientID returns the client-id of the connection's CONNECT, under compat.
func (c *Conn) clientID() string {
	if c.extra == nil {
		return ""
	}
	return c.extra.clientID
}

func (c *Conn) clientIDsAreUnique() bool { return c.d.settings.Dialect == "activemq" }

// userLimit returns the max_user_connections that holds for the client, or 0.
func (c *Conn) userLimit() int {
	if c.identity == nil {
		return 0
	}
	return c.d.settings.LimitsOf(c.identity).MaxUserConnections
}

func (c *Conn) userName() users.Name {
	if c.identity.Name() == "" {
		return users.Name{Kind: users.Impostor, Text: c.identity.User}
	}
	return users.Name{Kind: users.User, Text: c.identity.User}
}

// Kick starts the job of closing a user's connections on this loop, and gives done their number.
func (d *Dispatcher) Kick(user string, done func(closed int)) {
	closed := 0
	d.eachConn(func(c *Conn) {
		if c.state == open && c.identity != nil && c.identity.User == user {
			c.Cut(limits.Blocked.Errorf("an operator has kicked this user"))
			closed++
		}
	}, func() { done(closed) })
}

// Refuse is [users.Registry.Refuse] by the loops' clock.
func (g *Group) Refuse(user string, length time.Duration) error {
	return g.users.Refuse(user, g.loops[0].host.Now(), length)
}
