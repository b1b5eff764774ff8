package dispatch

import (
	"math"

	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// Configure puts settings into force on this loop. It calls done once it has made
// the destinations that they name, and cut the clients that they no longer allow.
func (d *Dispatcher) Configure(s *route.Settings, done func()) {
	d.settings, d.target = s, target{}
	d.intent.Settings, d.intent.Dialect = s, dialect.Of(s)
	d.out.Configure(s, d.intent.Dialect.MarksFirstDeliveries)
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
	} else if c.userLimit() > 0 {
		_ = c.needExtra().names.TakeUser(&c.d.group.users, c.identity, math.MaxInt) // those who are in may stay
	}
}

// checkSubscriptions says why the client could not make one of them now, if it
// could not. Only its owner knows what feeds a queue, and that answers later.
func (c *Conn) checkSubscriptions() *limits.Error {
	client, layout := c.client(), c.d.group.layout
	c.d.meter.Spend(c.out.Subs.Count() * work.Step / 4)
	for s := range c.out.Subs.All() {
		for ; s != nil; s = s.Next {
			if err := c.d.intent.Recheck(client, s); err != nil {
				return err
			}
			if s.Consumer != nil && layout.TopicsTogether && int(s.Owner) < layout.Local && !route.IsReply([]byte(s.Name)) {
				s.Tell(mail.Recheck{Consumer: s.Consumer, Viewer: client.Viewer()})
			}
		}
	}
	return nil
}

func (c *Conn) client() intent.Client {
	client := intent.Client{Client: route.Client{Identity: c.identity, Web: c.out.Web}, Session: c.id, Seq: c.seq, Version: c.out.Version}
	if c.extra != nil {
		client.ClientID = c.extra.names.ClientID()
	}
	return client
}
