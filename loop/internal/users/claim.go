package users

import (
	"xtomp/internal/auth"
	"xtomp/limits"
)

// A Claim is the names that one connection has taken. The zero value has none.
type Claim struct {
	user     Name
	counted  bool // under that name
	clientID string
	unique   bool // nobody else may have its client-id
}

// ClientID returns what [Claim.TakeClientID] was given.
func (c *Claim) ClientID() string { return c.clientID }

// TakeUser counts the connection under its user, unless that has so many already.
// It does nothing if the connection is counted.
func (c *Claim) TakeUser(r *Registry, who *auth.Identity, limit int) *limits.Error {
	if c.counted {
		return nil
	}
	c.user = Name{Kind: User, Text: who.User}
	if who.Name() == "" {
		c.user.Kind = Impostor
	}
	c.counted = r.Take(c.user, limit)
	if !c.counted {
		return limits.ConnectionsFull.Errorf("%q has the %d connections of max_user_connections", who.User, limit)
	}
	return nil
}

// TakeClientID gives the connection a client-id, unless that must be unique and is taken.
func (c *Claim) TakeClientID(r *Registry, id string, unique bool) *limits.Error {
	if unique {
		taken := r.Take(Name{Kind: ClientID, Text: id}, 1)
		if !taken {
			return limits.Blocked.Errorf("a client with the client-id %q is already connected", id)
		}
	}
	c.clientID, c.unique = id, unique
	return nil
}

// Release gives the names back.
func (c *Claim) Release(r *Registry) {
	if c.counted {
		r.Release(c.user)
	}
	if c.unique {
		r.Release(Name{Kind: ClientID, Text: c.clientID})
	}
	c.counted, c.unique = false, false
}
