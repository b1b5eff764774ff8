package auth

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// savedIdentity is an [Identity] in the state file, so its form must stay
// readable. It has nothing that could log anybody in.
type savedIdentity struct {
	User     string `json:"user"`
	Method   string `json:"method"`
	Named    bool   `json:"named,omitempty"`
	Borrowed bool   `json:"borrowed,omitempty"`
	// JWT is set for a JSON Web Token, and Rules if that had any.
	JWT   bool `json:"jwt,omitempty"`
	Rules bool `json:"rules,omitempty"`
	// Read has the token's globs. A subscription has no use for those that allow writing.
	Read []string `json:"read,omitempty"`
}

var methodNames = []string{byAccount: "account", bySharedLogin: "login", byToken: "token"}

// MarshalJSON writes all that decides what the client may read.
func (id *Identity) MarshalJSON() ([]byte, error) {
	saved := savedIdentity{User: id.User, Method: methodNames[id.method], Named: id.named, Borrowed: id.borrowed, JWT: id.grant != nil}
	if saved.JWT && id.grant.Load().rules != nil {
		saved.Rules = true
		for _, g := range id.grant.Load().rules.read {
			saved.Read = append(saved.Read, g.String())
		}
	}
	return json.Marshal(saved)
}

// UnmarshalJSON undoes [Identity.MarshalJSON].
func (id *Identity) UnmarshalJSON(data []byte) error {
	var saved savedIdentity
	if err := json.Unmarshal(data, &saved); err != nil {
		return err
	}
	m := slices.Index(methodNames, saved.Method)
	if m < int(byAccount) {
		return errors.New("a user logged in by an unknown method")
	}
	*id = Identity{User: saved.User, method: method(m), named: saved.Named, borrowed: saved.Borrowed}
	if saved.JWT {
		claims := &Claims{user: saved.User}
		if saved.Rules {
			claims.rules = &rules{read: compile(saved.Read)}
			claims.size = claims.rules.size()
		}
		id.grant = new(grant)
		id.grant.Store(claims)
	}
	return nil
}

// String returns the pattern that was compiled.
func (g glob) String() string {
	pieces := make([]string, len(g))
	for i, p := range g {
		pieces[i] = strings.Join(p, "$user")
	}
	return strings.Join(pieces, "*")
}
