package dispatch

import (
	"fmt"
	"time"

	"xtomp/frame"
	"xtomp/internal/auth"
	"xtomp/internal/version"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/route"
)

func (c *Conn) connect(f *frame.Frame) *limits.Error {
	if c.state != greeting {
		return limits.Syntax.Errorf("this connection has sent CONNECT already")
	}
	t, err := c.d.intent.Connect(f)
	if err != nil {
		return err
	}
	login, secret, isJWT := c.d.intent.Credentials(f)
	if isJWT {
		return c.logInWithJWT(t, secret)
	}
	return c.logIn(t, login, secret)
}

var errLoginsWaiting = limits.ConnectionsFull.Errorf("too many logins are waiting to be checked; try again shortly")

func (c *Conn) logIn(t intent.Terms, login, passcode string) *limits.Error {
	policy, now := c.d.settings.Policy, c.d.host.Now()
	if !policy.Slow() {
		identity, ok := policy.Login(login, passcode, now)
		return c.finishLogin(t, identity, ok)
	}
	c.state = loggingIn
	queued := c.d.group.hooks.Offload(func() {
		identity, ok := policy.Login(login, passcode, now)
		c.resumeLogin(func() *limits.Error {
			if policy != c.d.settings.Policy {
				return c.logIn(t, login, passcode) // a reload came between
			}
			return c.finishLogin(t, identity, ok)
		})
	})
	if !queued {
		return errLoginsWaiting
	}
	return nil
}

// resumeLogin takes the rest of a login back to the connection's loop. Any goroutine may call it.
func (c *Conn) resumeLogin(rest func() *limits.Error) {
	c.d.Post(func(*Dispatcher) {
		if c.state != loggingIn {
			return
		}
		c.state = greeting
		if err := rest(); err != nil {
			c.fail(c.seq, err)
		}
		c.poke()
	})
}

func (c *Conn) finishLogin(t intent.Terms, identity *auth.Identity, ok bool) *limits.Error {
	switch {
	case ok:
		return c.welcome(t, identity)
	case c.d.settings.Policy.TokensOnly():
		return limits.BadToken.Errorf("the token is missing, not signed with secret, or older than secret_timeout")
	default:
		return limits.BadLogin.Errorf("login or passcode is missing or wrong")
	}
}

// welcome opens the session of a client that has proved who it is.
func (c *Conn) welcome(t intent.Terms, identity *auth.Identity) *limits.Error {
	d, settings := c.d, c.d.settings
	c.identity = identity
	c.setRates()
	if err := c.takeNames(t.ClientID); err != nil {
		return err
	}
	c.state, c.out.Version = open, t.Version
	if c.ws == nil && t.Version == frame.V10 {
		c.out.Framing = output.LineFeed
	}
	c.beatEvery, c.patience = t.Send/2, time.Duration(min(float64(t.Receive)*settings.HeartBeatGrace, float64(route.Forever)))
	if c.out.Framing&output.SockJS != 0 && t.Send == 0 {
		c.beatEvery, c.ws.OwnBeats = ws.SockJSBeatInterval, true
	}
	c.noteExpiry()
	d.deadlines.Set(&c.deadline, 0) // so that an idle client never wakes the loop

	// Garbage made here would lie between the connections, and keep their pages resident.
	d.scratch = fmt.Appendf(d.scratch[:0], "CONNECTED\nversion:%s\nserver:xtomp/%s%s\nsession:%d\nheart-beat:%d,%d\nepoch:%s\n\n\x00",
		t.Version, version.String, d.intent.Dialect.Likeness, c.id, t.Send.Milliseconds(), t.Receive.Milliseconds(), d.group.epoch)
	c.out.Reply(d.scratch)
	return nil
}
