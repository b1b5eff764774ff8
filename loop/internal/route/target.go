package route

import (
	"xtomp/conf"
	"xtomp/dest"
	"xtomp/internal/auth"
	"xtomp/internal/names"
	"xtomp/limits"
)

// A Kind says what sort of place an [Address] is.
type Kind uint8

// The kinds of address.
const (
	Configured Kind = iota // a destination that a block names
	Reply                  // a temporary queue on this node
	Late                   // a temporary queue of an earlier run, so the message is dropped
	Foreign                // the same in a cluster, where that run may be another node
	Token                  // the broker itself, for a new JSON Web Token
)

// tokenName is where a client sends the token that renews its session. It needs no rule.
const tokenName = "/xtomp/token"

var tokenRoute = &Route{Destination: conf.Destination{Name: tokenName, MaxMessageSize: auth.MaxJWT}}

// An Address is where messages go, as its owner knows it.
type Address struct {
	Kind Kind
	// Existing drops the messages rather than create a queue for them.
	Existing bool
	Name     []byte
	Route    *Route
	// Declaration, if set, is made before the messages are offered. It is shared.
	Declaration *dest.Declaration
}

// A Target is an address with all that a sender needs to reach it.
type Target struct {
	Address
	// Owner is the loop to mail.
	Owner int
	// Encoder knows what the MESSAGE calls the destination.
	Encoder dest.Encoder
}

// Resolve sets the target for a configured destination, and checks that the
// client may send there. The target keeps name.
func (s *Settings) Resolve(to *Target, l Layout, c Client, name []byte) *limits.Error {
	if err := CheckLength("destination", name); err != nil {
		return err
	}
	if names.Wildcard(name) >= 0 {
		return limits.DestinationUnknown.Errorf("%q has a wildcard, which only SUBSCRIBE may use", name)
	}
	if s.JWT != nil && string(name) == tokenName {
		to.Address = Address{Kind: Token, Name: name, Route: tokenRoute}
		return nil
	}
	r, err := s.Find(name)
	if err != nil {
		return err
	}
	to.Address, to.Owner = Address{Name: name, Route: r}, l.Owner(name, r)
	to.Encoder.Reset(name)
	return s.CheckWrite(c, r, name)
}

// OwnTarget returns where an encoded message of the broker's own goes, or nil if nowhere.
func (s *Settings) OwnTarget(l Layout, name string) *Target {
	to := &Target{Address: Address{Name: []byte(name)}}
	if to.Route = s.Lookup(to.Name); to.Route == nil {
		return nil
	}
	to.Owner = l.Owner(to.Name, to.Route)
	return to
}

// CheckLength refuses a name or id that is too long.
func CheckLength(header string, value []byte) *limits.Error {
	if len(value) > limits.NameCeiling {
		return limits.HeadersFull.Errorf("%s is over the %d bytes that a name or id may have", header, limits.NameCeiling)
	}
	return nil
}
