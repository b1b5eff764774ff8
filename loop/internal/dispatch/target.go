package dispatch

import (
	"bytes"

	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/route"
)

// A target is where a connection's SEND goes. The dispatcher remembers the
// last one, since the next frame usually goes the same way.
type target struct {
	route.Target
	others []route.Target // the rest of a composite name

	sender     uint64 // the connection that may send there; 0 if none is remembered
	since      uint64 // its first frame that did, with none to anywhere else since
	seq        uint64 // its last frame that did, which asks once for its head and once when whole
	repeatable uint64 // its last frame whose head may be taken again as it is
	written    []byte // the destination header

	// plain says that a SEND with no optional header needs no more than encoding.
	plain bool
	// bare says that the declaration is that of a frame with no arguments.
	bare bool
	// ignored says that the sender's screen has no interest in it, for the rest of this read.
	ignored bool
}

// resolve returns the target of the SEND that is frame seq, valid until the next call.
func (c *Conn) resolve(f *frame.Frame, seq uint64) (*target, *limits.Error) {
	d := c.d
	to := &d.target
	if to.sender == c.id && to.seq == seq {
		return to, nil
	}
	name, present := destinationOf(f)
	if to.sender == c.id && bytes.Equal(to.written, name) {
		to.seq = seq
		return to, nil
	}
	if !present {
		return nil, noDestination(f)
	}
	to.sender, to.written, to.others, to.bare = 0, append(to.written[:0], name...), nil, false
	d.meter.Spend(2 * frameEffort)
	d.group.hints.Name(&d.dialect, name)
	var err *limits.Error
	if d.dialect.Foreign && !route.IsReply(name) {
		err = c.translate(to)
	} else {
		err = c.resolveNative(&to.Target, to.written)
	}
	if err != nil {
		return nil, err
	}
	to.sender, to.since, to.seq, to.repeatable, to.ignored = c.id, seq, seq, 0, false
	r := to.Route
	to.plain = !d.dialect.Foreign && d.settings.SenderHeader == "" && !r.Filter && r.DedupWindow == 0 && to.Kind != route.Token
	return to, nil
}

func (c *Conn) resolveNative(to *route.Target, name []byte) *limits.Error {
	d := c.d
	switch {
	case d.settings.TempRoute(name) != nil:
		if err := d.settings.CheckTemp(c.client(), name); err != nil {
			return err
		}
		fallthrough
	case route.IsReply(name):
		return d.replies.Resolve(to, d.settings, c.id, name)
	default:
		return d.settings.Resolve(to, d.group.layout, c.client(), name)
	}
}

// translate resolves a name in another broker's terms.
func (c *Conn) translate(to *target) *limits.Error {
	if err := route.CheckLength("destination", to.written); err != nil {
		return err
	}
	parts, err := c.d.dialect.Names(frame.Send, string(to.written))
	if err != nil {
		return err
	}
	to.others = make([]route.Target, len(parts)-1)
	for i, t := range to.all {
		if err := c.resolvePart(t, parts[i]); err != nil {
			return err
		}
		if t.Kind == route.Token && len(parts) > 1 {
			return limits.DestinationUnknown.Errorf("%s cannot be part of a composite name", t.Name)
		}
	}
	return nil
}

func (c *Conn) resolvePart(to *route.Target, name dialect.Name) *limits.Error {
	c.d.meter.Spend(4 * frameEffort)
	if err := c.resolveNative(to, []byte(name.Native)); err != nil {
		return err
	}
	to.Existing = name.Existing && to.Route.Rule.Queue && !to.Route.Shared
	if shown := c.d.dialect.Shown(name.Native); shown != name.Native && to.Kind == route.Configured {
		to.Encoder.Reset([]byte(shown))
	}
	return nil
}

// all yields each place that the SEND goes to.
func (to *target) all(yield func(int, *route.Target) bool) {
	more := yield(0, &to.Target)
	for i := 0; more && i < len(to.others); i++ {
		more = yield(i+1, &to.others[i])
	}
}

func noDestination(f *frame.Frame) *limits.Error {
	return limits.DestinationUnknown.Errorf("%s has no destination header", f.Command)
}
