package dispatch

import (
	"bytes"
	"fmt"
	"time"

	"xtomp/frame"
	"xtomp/internal/auth"
	"xtomp/internal/version"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

var errNoVersion = limits.Syntax.Errorf("accept-version offers none of 1.0, 1.1 and 1.2")

// terms are what a CONNECT asks for. They hold once its login succeeds.
type terms struct {
	version       frame.Version
	send, receive time.Duration // the broker's heart-beats and the client's
}

func (c *Conn) connect(f *frame.Frame) *limits.Error {
	if c.state != greeting {
		return limits.Syntax.Errorf("this connection has sent CONNECT already")
	}
	settings := c.d.settings
	t, err := negotiate(settings, f)
	if err != nil {
		return err
	}
	name, _ := f.Get("login")
	secret, _ := f.Get("passcode")
	return c.logIn(t, string(name), string(secret))
}

func (c *Conn) logIn(t terms, login, passcode string) *limits.Error {
	d, policy, now := c.d, c.d.settings.Policy, c.d.host.Now()
	if !policy.Slow() {
		identity, ok := policy.Login(login, passcode, now)
		return c.finishLogin(t, identity, ok)
	}
	c.state = loggingIn
	queued := d.group.hooks.Offload(func() {
		identity, ok := policy.Login(login, passcode, now)
		d.Post(func(*Dispatcher) {
			if c.state != loggingIn {
				return
			}
			var err *limits.Error
			c.state = greeting
			if policy == d.settings.Policy {
				err = c.finishLogin(t, identity, ok)
			} else {
				err = c.logIn(t, login, passcode) // a reload came between
			}
			if err != nil {
				c.fail(c.seq, err)
			}
			c.poke()
		})
	})
	if !queued {
		return limits.ConnectionsFull.Errorf("too many logins are waiting to be checked; try again shortly")
	}
	return nil
}

func (c *Conn) finishLogin(t terms, identity *auth.Identity, ok bool) *limits.Error {
	settings := c.d.settings
	switch {
	case !ok && settings.Policy.TokensOnly():
		return limits.BadToken.Errorf("the token is missing, not signed with secret, or older than secret_timeout")
	case !ok:
		return limits.BadLogin.Errorf("login or passcode is missing or wrong")
	}
	c.state, c.identity, c.out.Version = open, identity, t.version
	c.beatEvery, c.patience = t.send/2, time.Duration(min(float64(t.receive)*settings.HeartBeatGrace, float64(route.Forever)))
	c.d.deadlines.Set(&c.deadline, 0) // so that an idle client never wakes the loop

	// Garbage made here would lie between the connections, and keep their pages resident.
	d := c.d
	d.scratch = fmt.Appendf(d.scratch[:0], "CONNECTED\nversion:%s\nserver:xtomp/%s\nsession:%d\nheart-beat:%d,%d\nepoch:%s\n\n\x00",
		t.version, version.String, c.id, t.send.Milliseconds(), t.receive.Milliseconds(), d.group.epoch)
	c.reply(d.scratch)
	return nil
}

func negotiate(s *route.Settings, f *frame.Frame) (t terms, err *limits.Error) {
	if s.Compat {
		if t.version, err = chooseVersion(f); err != nil {
			return t, err
		}
	}
	value, present := f.Get("heart-beat")
	if !present {
		return t, nil
	}
	first, second, _ := bytes.Cut(value, []byte(","))
	promised, ok1 := frame.Number(first)
	wanted, ok2 := frame.Number(second)
	t.receive, t.send = route.Milliseconds(promised), route.Milliseconds(wanted)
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
