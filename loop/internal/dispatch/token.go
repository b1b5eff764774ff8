package dispatch

import (
	"bytes"
	"time"

	"xtomp/internal/auth"
	"xtomp/limits"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// A session that began with a JSON Web Token ends when the token does, unless
// the client has sent a later one. Tokens are checked off the loops.

var errTokenExpired = limits.BadLogin.Errorf("the token has expired; send a new one to /xtomp/token before its exp")

func (c *Conn) logInWithJWT(t intent.Terms, token string) *limits.Error {
	c.state = loggingIn
	queued := c.d.group.hooks.Tokens.Verify(token, c.d.host.Now(), func(claims *auth.Claims, refusal error) {
		c.resumeLogin(func() *limits.Error {
			if refusal != nil {
				return limits.BadLogin.Errorf("%v", refusal)
			}
			policy := c.d.settings.Policy
			identity := policy.Admit(claims)
			return c.finishLogin(t, identity, policy.Knows(identity)) // a reload may have come between
		})
	})
	if !queued {
		return errLoginsWaiting
	}
	return nil
}

// noteExpiry puts the end of the client's token, if it has one, on the loop's clock.
func (c *Conn) noteExpiry() {
	if when, ok := c.identity.Expires(); ok {
		c.needExtra().expires = c.d.now + min(max(0, when.Sub(c.d.host.Now())), route.Forever)
	}
}

// tokenDeadline is when the token ends. The time that it takes to check a new
// one is the broker's delay, and does not count.
func (c *Conn) tokenDeadline() time.Duration {
	if c.state != open || c.extra == nil || c.work != nil && c.work.renewal != nil {
		return 0
	}
	return c.extra.expires
}

// A renewal is the check of a new token. It has neither claims nor a refusal until that is done.
type renewal struct {
	claims  *auth.Claims
	refusal error
}

// renewToken handles a SEND to /xtomp/token. The frame waits, and all behind
// it, while the token is checked, and is then handled again.
func (c *Conn) renewToken(token []byte, inTransaction bool) *limits.Error {
	if inTransaction {
		return limits.Syntax.Errorf("a token cannot be renewed inside a transaction")
	}
	if _, ok := c.identity.Expires(); !ok {
		return limits.BadLogin.Errorf("only a client that logged in with a JSON Web Token can renew one")
	}
	r := c.work.renewal
	switch {
	case r == nil:
		c.startRenewal(string(bytes.TrimSpace(token)))
		return errWait
	case r.refusal != nil:
		return limits.BadLogin.Errorf("%v", r.refusal)
	case r.claims == nil:
		return errWait
	}
	c.work.renewal = nil
	changed, err := c.identity.Renew(r.claims)
	if err != nil {
		return limits.BadLogin.Errorf("%v", err)
	}
	c.noteExpiry()
	if !changed {
		return nil
	}
	return c.applyNewRights()
}

func (c *Conn) startRenewal(token string) {
	r := new(renewal)
	c.d.group.hooks.Tokens.VerifyRenewal(token, c.d.host.Now(), func(claims *auth.Claims, refusal error) {
		c.d.Post(func(*Dispatcher) {
			r.claims, r.refusal = claims, refusal
			c.poke()
		})
	})
	c.work.renewal = r
}

// applyNewRights forgets what the old ones allowed, and the frame's receipt waits for
// the owners to do the same. Any may have a wildcard that goes by this client's
// rights, since one that feeds a queue can outlast its subscription.
func (c *Conn) applyNewRights() *limits.Error {
	c.d.target.sender = 0
	review := mail.Review{Viewer: c.client().Viewer()}
	for s := range c.out.Subs.All() {
		for ; s != nil; s = s.Next {
			review.Consumes = review.Consumes || s.Pattern && s.Consumer != nil
		}
	}
	for owner := range c.d.group.loops {
		c.ask(owner, review)
	}
	return c.checkSubscriptions()
}
