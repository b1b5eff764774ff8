// Package route makes a configuration ready for the loops. It takes a name to
// its destination's rule, to the loop that owns it, and to who may use it. It
// knows no connection and no table.
//
// [Settings] and a [Layout] never change, so any goroutine may use them.
package route

import (
	"bytes"
	"cmp"
	"iter"
	"strings"

	"xtomp/conf"
	"xtomp/dest"
	"xtomp/internal/auth"
	"xtomp/internal/names"
	"xtomp/limits"
)

// Settings are one version of the configuration. A reload brings new ones.
type Settings struct {
	*conf.Config
	// Policy says who may log in.
	Policy *auth.Policy
	// HasPresence says that some block has presence on.
	HasPresence bool
	// Temp is the route of every temporary queue on this node, and TempTopic of every such topic.
	Temp, TempTopic *Route
	// AllExchanges are the built-in exchanges and then the configured ones.
	AllExchanges []conf.Exchange
	// DeadLetters has the names that blocks give as their dead_letter.
	DeadLetters map[string]bool

	foreignTemp   *Route
	routes        names.Templates[Route]
	accountLimits map[string]*conf.ClientLimits
	// guarded is set if any read or write rule exists. Without one, a SEND need
	// not make a string of its destination to ask.
	guarded bool
}

// A Route is what the configuration says about one name or template.
type Route struct {
	conf.Destination
	// Rule is the part that its owner's table applies.
	Rule dest.Rule
	// Slow is the part that its subscribers' loops apply.
	Slow SlowPolicy
	// Watches marks the route of presence names, which is in no table.
	Watches bool
	watch   *Route // that of its own topics, under presence on
	// Hidden marks the route of the names under [SubscriptionPrefix].
	Hidden bool
}

// A SlowPolicy is a value of slow_consumer.
type SlowPolicy uint8

// The values of slow_consumer.
const (
	ByClient SlowPolicy = iota // it is not set, so the kind of client decides
	Pace
	Disconnect
	Drop
	Conflate
)

var slowPolicies = map[string]SlowPolicy{"pace": Pace, "disconnect": Disconnect, "drop": Drop, "conflate": Conflate}

// NewSettings prepares a valid configuration, which must not change afterwards.
func NewSettings(c *conf.Config) *Settings {
	access := auth.Settings{
		Login: c.Login, Passcode: c.Passcode, Secret: c.Secret, SecretTimeout: c.SecretTimeout,
		Read: c.Read, Write: c.Write, JWT: c.JWT != nil,
	}
	guarded := len(c.Read)+len(c.Write) > 0 || c.JWT != nil
	for _, a := range c.Accounts {
		guarded = guarded || len(a.Read)+len(a.Write) > 0
		access.Accounts = append(access.Accounts, auth.Account{Name: a.Name, Passcode: a.Passcode, Read: a.Read, Write: a.Write})
	}
	s := &Settings{Config: c, Policy: auth.New(access), guarded: guarded, DeadLetters: map[string]bool{}}
	s.accountLimits = make(map[string]*conf.ClientLimits, len(c.Accounts))
	for _, a := range c.Accounts {
		s.accountLimits[a.Name] = new(a.Limits(c.ClientLimits))
	}
	s.Temp, s.TempTopic, s.foreignTemp = tempRoutes(c.Destinations)
	for _, d := range c.Destinations {
		s.routes.Add(d.Name, New(d))
		s.HasPresence = s.HasPresence || d.Presence
		s.DeadLetters[d.DeadLetter] = true
	}
	s.addImpliedRoutes()
	return s
}

// New returns the route for one destination block.
func New(d conf.Destination) *Route {
	r := &Route{Destination: d, Slow: slowPolicies[d.SlowConsumer], Rule: dest.Rule{
		Template:       strings.HasSuffix(d.Name, "*"),
		Queue:          d.MinDelivery == 1,
		DropUnheard:    d.NoSubscribers == "drop",
		MaxSubscribers: d.MaxConnections,
		MaxMessages:    d.MaxMessages,
		MaxBytes:       int(d.MaxBytes),
		MaxDeliveries:  d.MaxDeliveries,
		Expiry:         d.Expiry,
		IdleExpiry:     d.IdleExpiry,
		DeadLetter:     d.DeadLetter,
		History:        d.History,
		DedupWindow:    d.DedupWindow,
		Audit:          d.LogMessages,

		Priority:        d.Priority,
		LastValue:       d.LastValue,
		LastValueHeader: d.LastValueHeader,
	}}
	if d.MinDelivery > 1 || d.MinDelivery == 0 && d.NoSubscribers == "buffer" {
		r.Rule.Hold = cmp.Or(d.MinDelivery, 1)
	}
	if d.Shared && r.Rule.Queue {
		// The cluster decides what the queue accepts. This node only delivers.
		r.Rule = dest.Rule{
			Template: r.Rule.Template, Queue: true, Borrowed: true,
			MaxSubscribers: d.MaxConnections, MaxDeliveries: d.MaxDeliveries, DeadLetter: d.DeadLetter,
		}
	}
	if d.Presence {
		r.watch = watchRoute(d)
	}
	if d.Filter {
		r.Rule.FilterHeader = d.FilterHeader
	}
	return r
}

// LimitsOf returns the limits that hold for a client: its account's, or else the server's.
func (s *Settings) LimitsOf(id *auth.Identity) *conf.ClientLimits {
	return cmp.Or(s.accountLimits[id.Account()], &s.ClientLimits)
}

// Lookup returns the route of the block that a name matches, or nil.
func (s *Settings) Lookup(name []byte) *Route {
	if s.HasPresence {
		if r := s.lookupWatch(name); r != nil {
			return r
		}
	}
	return s.routes.Find(name)
}

// Find is [Settings.Lookup] for a name that a client gave, which has no wildcard.
func (s *Settings) Find(name []byte) (*Route, *limits.Error) {
	r := s.Lookup(name)
	// A template would take padding for part of the name.
	if r == nil || len(name) == 0 || r.Rule.Template && Padded(name) {
		return nil, limits.DestinationUnknown.Errorf("%q matches no configured destination", name)
	}
	return r, nil
}

// Padded reports whether a name begins or ends with white space.
func Padded(name []byte) bool { return len(bytes.TrimSpace(name)) != len(name) }

// Rule is [dest.Table.Rule].
func (s *Settings) Rule(name []byte) *dest.Rule {
	if IsReply(name) {
		_, temp := SplitPrivate(name)
		return &s.tempRoute(temp).Rule
	}
	if r := s.Lookup(name); r != nil && !r.Watches {
		return &r.Rule
	}
	return nil
}

// Under yields the blocks that could have a name which a pattern matches.
func (s *Settings) Under(pattern []byte) iter.Seq[*Route] {
	literal := pattern[:names.Wildcard(pattern)]
	return func(yield func(*Route) bool) {
		if r := s.routes.FindTemplate(literal); r != nil && !yield(r) {
			return
		}
		for i := range s.Destinations {
			// "a.#" matches "a" itself, and no wildcard stands for a slash.
			name := s.Destinations[i].Name
			rest, under := strings.CutPrefix(name+".", string(literal))
			if under && !strings.Contains(rest, "/") && !yield(s.Lookup([]byte(name))) {
				return
			}
		}
	}
}

// A Reach is what a pattern can match among the topics, or among the queues.
type Reach struct {
	// First is the nearest block, or nil if there is none.
	First *Route
	// Shared says that some are shared.
	Shared bool
}

// Reach looks through the blocks [Settings.Under] a pattern.
func (s *Settings) Reach(pattern []byte, queues bool) (reach Reach) {
	for r := range s.Under(pattern) {
		if r.Rule.Queue == queues {
			reach = Reach{cmp.Or(reach.First, r), reach.Shared || r.Shared}
		}
	}
	return reach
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
	r := s.Lookup([]byte(name))
	if r == nil {
		return ""
	}
	kind := KindOf(&r.Rule)
	if r.Shared {
		kind = "shared " + kind
	}
	if r.Filter {
		kind += " filtered by " + r.FilterHeader
	}
	if r.Presence {
		kind += " with presence"
	}
	return kind
}

// Shared reports whether a destination spans the cluster.
func (s *Settings) Shared(name string) bool {
	r := s.Lookup([]byte(name))
	return r != nil && r.Shared && !IsReply([]byte(name))
}

// SharedQueue reports whether the cluster, not this broker, stores a destination's messages.
func (s *Settings) SharedQueue(name string) bool {
	r := s.Lookup([]byte(name))
	return r != nil && r.Rule.Borrowed
}
