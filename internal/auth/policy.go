// Package auth decides who a client is, and what it may read and write.
package auth

import (
	"strings"
	"sync/atomic"
	"time"
)

// An Account is a named user. Its passcode is plain text or a bcrypt hash.
type Account struct {
	Name, Passcode string
	// Read and Write are globs. With either, they replace those of [Settings].
	Read, Write []string
}

// Settings are the directives that concern access.
type Settings struct {
	// Login and Passcode are credentials that clients share. Secret signs
	// tokens, which are valid for SecretTimeout either side of now.
	Login, Passcode, Secret string
	SecretTimeout           time.Duration
	Accounts                []Account
	// JWT says that JSON Web Tokens log in too. A [Verifier] checks them.
	JWT bool
	// Read and Write are the globs for clients whose account has neither.
	Read, Write []string
}

// A Policy applies one version of the settings. It never changes, and so is
// safe for concurrent use.
type Policy struct {
	accounts map[string]*account
	login    string
	shared   *password // goes with login; nil if there is none
	decoys   decoys

	secret        string
	secretTimeout time.Duration
	jwt           bool

	rules *rules
}

type account struct {
	password *password
	rules    *rules
}

// An Identity is a client that has logged in, and nil is the anonymous client.
// Identities with equal values have equal rights.
type Identity struct {
	// User is the name that the client proved.
	User string

	method method
	// named says that $user stands for User. It does not for a name that could
	// reach into a neighbour's destinations, nor for one that is another's.
	named bool
	// borrowed says that User is another's name.
	borrowed bool
	grant    *grant // nil unless it logged in with a JSON Web Token
}

// A grant is a client's newest JSON Web Token. The loops that own its wildcards
// read it while its own loop may renew it.
type grant = atomic.Pointer[Claims]

// A method is a way to log in. Where two have a user of the same name, the name
// belongs to the earlier: an application may well sign a token for whatever
// name a visitor chose, and that must not open an account's destinations.
type method uint8

const (
	byAccount method = iota + 1
	bySharedLogin
	byToken // signed with secret, or a JSON Web Token
)

// New returns the policy that the settings describe.
func New(s Settings) *Policy {
	p := &Policy{
		accounts:      make(map[string]*account, len(s.Accounts)),
		login:         s.Login,
		decoys:        decoys{},
		secret:        s.Secret,
		secretTimeout: s.SecretTimeout,
		jwt:           s.JWT,
		rules:         newRules(s.Read, s.Write),
	}
	if s.Login != "" || s.Passcode != "" {
		p.shared = newPassword(s.Passcode)
		p.decoys.add(p.shared)
	}
	for _, settings := range s.Accounts {
		a := &account{newPassword(settings.Passcode), newRules(settings.Read, settings.Write)}
		if a.rules == nil {
			a.rules = p.rules
		}
		p.accounts[settings.Name] = a
		p.decoys.add(a.password)
	}
	return p
}

// Required reports whether clients must log in.
func (p *Policy) Required() bool { return p.hasPasswords() || p.secret != "" || p.jwt }

// TokensOnly reports whether a token signed with the secret is the only way to log in.
func (p *Policy) TokensOnly() bool { return !p.hasPasswords() && !p.jwt && p.secret != "" }

// Slow reports whether [Policy.Login] may run bcrypt, which is too slow for a loop.
func (p *Policy) Slow() bool { return len(p.decoys) > 0 }

func (p *Policy) hasPasswords() bool { return p.shared != nil || len(p.accounts) > 0 }

// Login checks a client's credentials. Where none are required, it admits
// everyone as the anonymous client. A failure takes the same work whether or
// not the name exists.
func (p *Policy) Login(login, passcode string, now time.Time) (*Identity, bool) {
	if !p.Required() {
		return nil, true
	}
	if user, ok := p.checkToken(login, passcode, now); ok {
		return p.identify(user, byToken), true
	}
	own, shared := nobody, nobody
	if a := p.accounts[login]; a != nil {
		own = a.password
	}
	if p.shared != nil && equal(login, p.login) {
		shared = p.shared
	}
	switch {
	case own.matches(passcode):
		return p.identify(login, byAccount), true
	case shared.matches(passcode):
		return p.identify(login, bySharedLogin), true
	}
	p.decoys.spend(passcode, own, shared)
	return nil, false
}

func (p *Policy) identify(user string, m method) *Identity {
	plain := user != "" && !strings.ContainsAny(user, "./*>#")
	own := p.owner(user) == m
	return &Identity{User: strings.Clone(user), method: m, named: plain && own, borrowed: !own}
}

// owner returns the method that a name belongs to.
func (p *Policy) owner(user string) method {
	switch {
	case p.accounts[user] != nil:
		return byAccount
	case p.shared != nil && user == p.login:
		return bySharedLogin
	default:
		return byToken
	}
}

// Knows reports whether a client that an earlier policy admitted may stay. It
// may not if its account or method is gone, if its name is now another's, or if
// it is anonymous and must now log in. A changed passcode or secret ends nothing.
func (p *Policy) Knows(id *Identity) bool {
	switch {
	case id == nil:
		return !p.Required()
	case id.named && p.owner(id.User) != id.method:
		return false
	case id.method == byAccount:
		return p.accounts[id.User] != nil
	case id.method == bySharedLogin:
		return p.shared != nil && id.User == p.login
	case id.grant != nil:
		return p.jwt
	default:
		return p.secret != ""
	}
}

// Is reports whether value is what $user stands for.
func (id *Identity) Is(value string) bool { return value != "" && value == id.forRules() }

// Name returns the name by which others may know the client. It is empty for the
// anonymous client, and for one whose token bears the name of an account.
func (id *Identity) Name() string {
	if id == nil || id.borrowed {
		return ""
	}
	return id.User
}

// Account returns the name of the account that the client logged in to. It is
// empty for any other client, even one whose token bears an account's name.
func (id *Identity) Account() string {
	if id == nil || id.method != byAccount {
		return ""
	}
	return id.User
}

// forRules returns what $user stands for, which is empty if it matches nothing.
func (id *Identity) forRules() string {
	if id == nil || !id.named {
		return ""
	}
	return id.User
}
