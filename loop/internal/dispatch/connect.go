package dispatch

import (
	"bytes"
	"fmt"
	"time"

	"xtomp/frame"
	"xtomp/internal/auth"
	"xtomp/internal/version"
	"xtomp/internal/ws"
	"xtomp/limits"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/route"
)

var errNoVersion = limits.Syntax.Errorf("accept-version offers none of 1.0, 1.1 and 1.2")

// terms are what a CONNECT asks for. They hold once its login succeeds.
type terms struct {
	version       frame.Version
	send, receive time.Duration // the broker's heart-beats and the client's
	clientID      string
}

// serverNames has the server header by dialect. Clients look in it for the name of their broker.
var serverNames = map[string]string{"activemq": " (like ActiveMQ)", "rabbitmq": " (like RabbitMQ)"}

func (c *Conn) connect(f *frame.Frame) *limits.Error {
	if c.state != greeting {
		return limits.Syntax.Errorf("this connection has sent CONNECT already")
	}
	t, err := negotiate(c.d.settings, f)
	if err != nil {
		return err
	}
	login, _ := f.Get("login")
	passcode, _ := f.Get("passcode")
	authorization, present := f.Get("Authorization")
	if !present {
		authorization, _ = f.Get("authorization")
	}
	if token, ok := c.d.settings.Policy.JWTIn(passcode, authorization); ok {
		return c.logInWithJWT(t, token)
	}
	return c.logIn(t, string(login), string(passcode))
}

var errLoginsWaiting = limits.ConnectionsFull.Errorf("too many logins are waiting to be checked; try again shortly")

func (c *Conn) logIn(t terms, login, passcode string) *limits.Error {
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

func (c *Conn) finishLogin(t terms, identity *auth.Identity, ok bool) *limits.Error {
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
func (c *Conn) welcome(t terms, identity *auth.Identity) *limits.Error {
	d, settings := c.d, c.d.settings
	c.identity = identity
	c.setRates()
	if err := c.takeNames(t.clientID); err != nil {
		return err
	}
	c.state, c.out.Version = open, t.version
	if c.ws == nil && t.version == frame.V10 {
		c.out.Framing = output.LineFeed
	}
	c.beatEvery, c.patience = t.send/2, time.Duration(min(float64(t.receive)*settings.HeartBeatGrace, float64(route.Forever)))
	if c.out.Framing&output.SockJS != 0 && t.send == 0 {
		c.beatEvery, c.ws.ownBeats = ws.SockJSBeatInterval, true
	}
	c.noteExpiry()
	d.deadlines.Set(&c.deadline, 0) // so that an idle client never wakes the loop

	// Garbage made here would lie between the connections, and keep their pages resident.
	d.scratch = fmt.Appendf(d.scratch[:0], "CONNECTED\nversion:%s\nserver:xtomp/%s%s\nsession:%d\nheart-beat:%d,%d\nepoch:%s\n\n\x00",
		t.version, version.String, serverNames[settings.Dialect], c.id, t.send.Milliseconds(), t.receive.Milliseconds(), d.group.epoch)
	c.out.Reply(d.scratch)
	return nil
}

func negotiate(s *route.Settings, f *frame.Frame) (t terms, err *limits.Error) {
	if s.Compat {
		if t.version, err = chooseVersion(f); err != nil {
			return t, err
		}
		id, _ := f.Get("client-id")
		if err := route.CheckLength("client-id", id); err != nil {
			return t, err
		}
		t.clientID = string(id)
	}
	value, present := f.Get("heart-beat")
	if !present {
		return t, nil
	}
	first, second, _ := bytes.Cut(value, []byte(","))
	promised, ok1 := frame.Number(first)
	wanted, ok2 := frame.Number(second)
	t.receive, t.send = route.Milliseconds(promised), route.Milliseconds(wanted)
	if s.Compat && t.send > 0 {
		t.send = max(t.send, s.HeartBeatWriteMin)
	}
	switch {
	case !ok1 || !ok2:
		return t, limits.BadHeartBeat.Errorf("heart-beat %.40q is not two numbers and a comma", value)
	case t.send > 0 && t.send < s.HeartBeatWriteMin:
		return t, limits.BadHeartBeat.Errorf("beats every %v are faster than the %v of heart_beat_write_min", t.send, s.HeartBeatWriteMin)
	case s.HeartBeatRead > 0 && t.receive > s.HeartBeatRead:
		return t, limits.BadHeartBeat.Errorf("beats every %v are slower than the %v of heart_beat_read", t.receive, s.HeartBeatRead)
	case s.HeartBeatWriteMax > 0:
		t.send = min(t.send, s.HeartBeatWriteMax)
	}
	return t, nil
}

// chooseVersion returns the highest version offered. Offering nothing means 1.0.
func chooseVersion(f *frame.Frame) (frame.Version, *limits.Error) {
	offer, present := f.Get("accept-version")
	if !present {
		return frame.V10, nil
	}
	for _, v := range []frame.Version{frame.V12, frame.V11, frame.V10} {
		for offered := range bytes.SplitSeq(offer, []byte(",")) {
			if string(bytes.TrimSpace(offered)) == v.String() {
				return v, nil
			}
		}
	}
	return 0, errNoVersion
}
