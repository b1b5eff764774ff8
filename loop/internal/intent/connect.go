package intent

import (
	"bytes"
	"time"

	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// ErrNoVersion refuses a CONNECT for its accept-version.
var ErrNoVersion = limits.Syntax.Errorf("accept-version offers none of 1.0, 1.1 and 1.2")

// Terms are what a CONNECT asks for. They hold once its login succeeds.
type Terms struct {
	Version       frame.Version
	Send, Receive time.Duration // the broker's heart-beats and the client's
	ClientID      string
}

// Connect returns the terms that the broker can grant.
func (r *Reader) Connect(f *frame.Frame) (t Terms, err *limits.Error) {
	s := r.Settings
	if s.Compat {
		if t.Version, err = chooseVersion(f); err != nil {
			return t, err
		}
		id, _ := f.Get("client-id")
		if err := route.CheckLength("client-id", id); err != nil {
			return t, err
		}
		t.ClientID = string(id)
	}
	value, present := f.Get("heart-beat")
	if !present {
		return t, nil
	}
	first, second, _ := bytes.Cut(value, []byte(","))
	promised, ok1 := frame.Number(first)
	wanted, ok2 := frame.Number(second)
	t.Receive, t.Send = route.Milliseconds(promised), route.Milliseconds(wanted)
	if s.Compat && t.Send > 0 {
		t.Send = max(t.Send, s.HeartBeatWriteMin)
	}
	switch {
	case !ok1 || !ok2:
		return t, limits.BadHeartBeat.Errorf("heart-beat %.40q is not two numbers and a comma", value)
	case t.Send > 0 && t.Send < s.HeartBeatWriteMin:
		return t, limits.BadHeartBeat.Errorf("beats every %v are faster than the %v of heart_beat_write_min", t.Send, s.HeartBeatWriteMin)
	case s.HeartBeatRead > 0 && t.Receive > s.HeartBeatRead:
		return t, limits.BadHeartBeat.Errorf("beats every %v are slower than the %v of heart_beat_read", t.Receive, s.HeartBeatRead)
	case s.HeartBeatWriteMax > 0:
		t.Send = min(t.Send, s.HeartBeatWriteMax)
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
	return 0, ErrNoVersion
}

// Credentials returns what a CONNECT logs in with: a login and a passcode, or a JSON Web Token in place of both.
func (r *Reader) Credentials(f *frame.Frame) (login, passcode string, isJWT bool) {
	name, _ := f.Get("login")
	secret, _ := f.Get("passcode")
	authorization, present := f.Get("Authorization")
	if !present {
		authorization, _ = f.Get("authorization")
	}
	if token, ok := r.Settings.Policy.JWTIn(secret, authorization); ok {
		return "", token, true
	}
	return string(name), string(secret), false
}
