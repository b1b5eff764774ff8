package dispatch

import (
	"time"

	"xtomp/limits"
)

// takeNames counts a client that has logged in under its user and its client-id,
// unless one of them is not to be had.
func (c *Conn) takeNames(clientID string) (err *limits.Error) {
	registry := &c.d.group.users
	if c.identity != nil {
		if left := registry.RefusedFor(c.identity.User, c.d.host.Now()); left > 0 {
			return limits.Blocked.Errorf("an operator has kicked this user, who may return in %v", left.Round(time.Second))
		}
	}
	if limit := c.userLimit(); limit > 0 {
		err = c.needExtra().names.TakeUser(registry, c.identity, limit)
	}
	if err == nil && clientID != "" {
		err = c.needExtra().names.TakeClientID(registry, clientID, c.d.intent.Dialect.UniqueClientIDs)
	}
	return err
}

// userLimit returns the max_user_connections that holds for the client, or 0.
func (c *Conn) userLimit() int {
	if c.identity == nil {
		return 0
	}
	return c.d.settings.LimitsOf(c.identity).MaxUserConnections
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
