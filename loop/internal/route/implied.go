package route

import (
	"bytes"

	"xtomp/conf"
	"xtomp/dest"
)

const (
	// SubscriptionPrefix starts the names of subscription queues that have no other.
	// Operators can use those names, and clients cannot.
	SubscriptionPrefix = "/xtomp/subscription/"
	// ExchangePrefix starts the names of the topics that make up an exchange.
	ExchangePrefix = "/exchange/"
)

// addImpliedRoutes adds the templates that need no block.
func (s *Settings) addImpliedRoutes() {
	// It has no limits, since each of its queues takes those of its topic.
	s.routes.Add(SubscriptionPrefix+"*", &Route{
		Destination: conf.NewDestination(SubscriptionPrefix + "*"), Rule: dest.Rule{Template: true, Queue: true}, Hidden: true,
	})
	if s.Dialect != "rabbitmq" {
		return
	}
	s.AllExchanges = append([]conf.Exchange{{Name: "amq.direct", Kind: "direct"}, {Name: "amq.fanout", Kind: "fanout"}}, s.Exchanges...)
	like := conf.NewDestination("")
	if topics := s.routes.FindTemplate([]byte("/topic/")); topics != nil {
		like = topics.Destination
	}
	for _, e := range s.AllExchanges {
		prefix := ExchangePrefix + e.Name + "/"
		// The cluster knows only the blocks, so a shared exchange needs one of its own.
		if like.Name = prefix + "*"; s.routes.FindTemplate([]byte(prefix)) == nil && !like.Shared {
			s.routes.Add(like.Name, New(like))
		}
	}
}

// IsHidden reports whether a name is under [SubscriptionPrefix].
func IsHidden(name []byte) bool { return bytes.HasPrefix(name, []byte(SubscriptionPrefix)) }
