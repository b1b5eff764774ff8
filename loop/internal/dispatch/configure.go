package dispatch

import (
	"math"

	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/route"
)

// Configure puts settings into force on this loop. It calls done once it has made
// the destinations that they name, and cut the clients that they no longer allow.
func (d *Dispatcher) Configure(s *route.Settings, done func()) {
	d.settings, d.dialect, d.target = s, dialect.Of(s), target{}
	d.out.Configure(s)
	d.group.Memory.SetLimit(s.MaxMemory)
	d.group.Destinations.SetLimit(s.MaxDestinations)
	declare := d.owner.Configure(s)
	d.jobs.Start(&d.meter, func() bool {
		more := declare()
		if !more {
			d.eachConn((*Conn).recheck, done)
		}
		return more
	})
}

// recheck cuts a connection that the current settings would not allow.
func (c *Conn) recheck() {
	c.setRates()
	c.out.EndConflation()
	if c.state != open {
		return
	}
	if !c.d.settings.Policy.Knows(c.identity) {
		c.Cut(limits.BadLogin.Errorf("the credentials are no longer accepted after a reload"))
	} else if err := c.checkSubscriptions(); err != nil {
		c.Cut(err)
	} else if c.userLimit() > 0 && !c.counted {
		c.counted = c.d.group.users.Take(c.userName(), math.MaxInt)
	}
}

// checkSubscriptions says why the client could not make one of them now, if it
// could not. A wildcard needs no check, since it skips what it may not show.
func (c *Conn) checkSubscriptions() *limits.Error {
	c.d.meter.Spend(c.out.Subs.Count() * work.Step / 4)
	for s := range c.out.Subs.All() {
		for ; s != nil; s = s.Next {
			if err := c.recheckSubscription(s); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Conn) client() route.Client { return route.Client{Identity: c.identity, Web: c.out.Web} }
