package dispatch

import (
	"cmp"
	"strings"

	"xtomp/conf"
	"xtomp/dest"
	"xtomp/internal/auth"
	"xtomp/internal/names"
	"xtomp/limits"
)

// Settings are a configuration made ready for the loops. They never change: a
// reload brings new ones.
type Settings struct {
	*conf.Config
	policy            *auth.Policy
	routes            names.Templates[route]
	temp, foreignTemp *route
	// guarded is set if any read or write rule exists. Without one, a SEND need
	// not make a string of its destination to ask.
	guarded bool
}

// A route is what the configuration says about one name or template.
type route struct {
	conf.Destination
	rule   dest.Rule
	policy slowPolicy
}

// NewSettings prepares a valid configuration, which must not change afterwards.
func NewSettings(c *conf.Config) *Settings {
	access := auth.Settings{
		Login: c.Login, Passcode: c.Passcode, Secret: c.Secret, SecretTimeout: c.SecretTimeout,
		Read: c.Read, Write: c.Write,
	}
	guarded := len(c.Read)+len(c.Write) > 0
	for _, a := range c.Accounts {
		guarded = guarded || len(a.Read)+len(a.Write) > 0
		access.Accounts = append(access.Accounts, auth.Account{Name: a.Name, Passcode: a.Passcode, Read: a.Read, Write: a.Write})
	}
	s := &Settings{Config: c, policy: auth.New(access), guarded: guarded}
	s.temp, s.foreignTemp = tempRoutes(c.Destinations)
	for _, d := range c.Destinations {
		s.routes.Add(d.Name, newRoute(d))
	}
	return s
}

func newRoute(d conf.Destination) *route {
	r := &route{Destination: d, policy: slowPolicies[d.SlowConsumer], rule: dest.Rule{
		Template:       strings.HasSuffix(d.Name, "*"),
		Queue:          d.MinDelivery == 1,
		DropUnheard:    d.NoSubscribers == "drop",
		MaxSubscribers: d.MaxConnections,
		MaxMessages:    d.MaxMessages,
		MaxDeliveries:  d.MaxDeliveries,
		Expiry:         d.Expiry,
		IdleExpiry:     d.IdleExpiry,
		DeadLetter:     d.DeadLetter,
		History:        d.History,
		DedupWindow:    d.DedupWindow,
		Audit:          d.LogMessages,
	}}
	if d.MinDelivery > 1 || d.MinDelivery == 0 && d.NoSubscribers == "buffer" {
		r.rule.Hold = cmp.Or(d.MinDelivery, 1)
	}
	if d.Shared && r.rule.Queue {
		// The cluster decides what the queue accepts. This node only delivers.
		r.rule = dest.Rule{
			Template: r.rule.Template, Queue: true, Borrowed: true,
			MaxSubscribers: d.MaxConnections, MaxDeliveries: d.MaxDeliveries, DeadLetter: d.DeadLetter,
		}
	}
	if d.Filter {
		r.rule.FilterHeader = d.FilterHeader
	}
	return r
}

// KindOf returns "topic", "queue" or "held topic".
func KindOf(rule *dest.Rule) string {
	switch {
	case rule.Queue:
		return "queue"
	case rule.Hold > 0:
		return "held topic"
	default:
		return "topic"
	}
}

// Kind describes what a reload must not change about the destination with this
// name. It is empty if there is no such destination.
func (s *Settings) Kind(name string) string {
	r := s.routes.Find([]byte(name))
	if r == nil {
		return ""
	}
	kind := KindOf(&r.rule)
	if r.Shared {
		kind = "shared " + kind
	}
	if r.Filter {
		kind += " filtered by " + r.FilterHeader
	}
	return kind
}

// Shared reports whether a destination spans the cluster.
func (s *Settings) Shared(name string) bool {
	r := s.routes.Find([]byte(name))
	return r != nil && r.Shared && !isReplyName([]byte(name))
}

// SharedQueue reports whether the cluster, not this broker, stores a destination's messages.
func (s *Settings) SharedQueue(name string) bool {
	r := s.routes.Find([]byte(name))
	return r != nil && r.rule.Borrowed
}

// Configure puts settings into force on this loop, and cuts the clients that
// they no longer allow. It must be called on the loop.
func (d *Dispatcher) Configure(s *Settings) {
	d.settings, d.target = s, target{}
	d.group.Memory.SetLimit(s.MaxMemory)
	d.group.Destinations.SetLimit(s.MaxDestinations)
	d.configureStats()
	d.table.Reconfigure()
	for _, dst := range s.Destinations {
		name := []byte(dst.Name)
		if r := s.routes.Find(name); !r.rule.Template && d.group.ownerOf(name, r) == d.index {
			d.table.Declare(dst.Name)
		}
	}
	if d.shared != nil {
		d.shared.watchKept()
	}
	for _, c := range d.connsWhere(func(c *Conn) bool { return c.recheck() != nil }) {
		c.cut(c.recheck())
	}
}

// rule is [dest.Table.Rule].
func (d *Dispatcher) rule(name []byte) *dest.Rule {
	if isReplyName(name) {
		return &d.settings.temp.rule
	}
	if r := d.settings.routes.Find(name); r != nil {
		return &r.rule
	}
	return nil
}

// recheck returns why the current settings would not allow this connection.
func (c *Conn) recheck() *limits.Error {
	if c.state != open {
		return nil
	}
	if !c.d.settings.policy.Knows(c.identity) {
		return limits.BadLogin.Errorf("the credentials are no longer accepted after a reload")
	}
	for s := range c.subs.all() {
		if r := c.d.settings.routes.Find([]byte(s.name)); r != nil && !s.pattern && !isReplyName([]byte(s.name)) {
			if err := c.checkRead(r, s.name, s.filter); err != nil {
				return err
			}
		}
	}
	return nil
}
