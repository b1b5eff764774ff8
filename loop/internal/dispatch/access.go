package dispatch

import (
	"xtomp/internal/auth"
	"xtomp/limits"
)

// StatTopic is where the broker reports on itself. No client may write to it.
const StatTopic = "/xtomp/stat"

func (c *Conn) checkWrite(r *route, name []byte) *limits.Error {
	switch {
	case string(name) == StatTopic:
		return limits.Blocked.Errorf("only the broker writes to %s", StatTopic)
	case c.web && r.WebWriteBlock:
		return limits.Blocked.Errorf("web_write_block keeps web clients from writing to %q", name)
	case c.d.settings.guarded && !c.d.settings.policy.MayWrite(c.identity, string(name)):
		return limits.Blocked.Errorf("no write rule lets this client write to %q", name)
	}
	return nil
}

func (c *Conn) checkRead(r *route, name, filter string) *limits.Error {
	switch {
	case c.web && r.WebReadBlock:
		return limits.Blocked.Errorf("web_read_block keeps web clients from reading %q", name)
	case !c.d.settings.policy.MayRead(c.identity, name):
		return limits.Blocked.Errorf("no read rule lets this client read %q", name)
	case r.Filter && r.FilterUser && !c.identity.Is(filter):
		return limits.Blocked.Errorf("filter_user allows only the client's own name as a filter on %q", name)
	}
	return nil
}

// A viewer is all that decides which topics a wildcard may show a client.
// Clients that are equal as viewers share an audience.
type viewer struct {
	identity   auth.Identity
	known, web bool
}

func (c *Conn) viewer() viewer {
	if c.identity == nil {
		return viewer{web: c.web}
	}
	return viewer{identity: *c.identity, known: true, web: c.web}
}

// mayView is [dest.Table.MayRead].
func (d *Dispatcher) mayView(who any, name string) bool {
	v := who.(viewer)
	var identity *auth.Identity
	if v.known {
		identity = &v.identity
	}
	r := d.settings.routes.Find([]byte(name))
	return r != nil && (!v.web || !r.WebReadBlock) && d.settings.policy.MayRead(identity, name)
}
