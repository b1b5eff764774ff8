package intent

import (
	"xtomp/frame"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/route"
)

// A Target is where a SEND goes.
type Target struct {
	// First is the destination, or the first of a composite name.
	First route.Target
	// Written is the destination header.
	Written []byte
	// Plain says that a SEND with no optional header needs no more than encoding.
	Plain bool

	others []route.Target // the rest of a composite name
	bare   bool           // the declaration is that of a frame with no arguments
}

// All yields each place that the SEND goes to.
func (to *Target) All(yield func(int, *route.Target) bool) {
	more := yield(0, &to.First)
	for i := 0; more && i < len(to.others); i++ {
		more = yield(i+1, &to.others[i])
	}
}

// Composite reports whether the name stands for several destinations.
func (to *Target) Composite() bool { return len(to.others) > 0 }

// Resolve points a target at the destination of a SEND, if the client may send there.
func (r *Reader) Resolve(to *Target, c Client, name []byte) *limits.Error {
	to.Written, to.others, to.bare = append(to.Written[:0], name...), nil, false
	r.Meter.Spend(work.Step / 5)
	r.Hints.Name(&r.Dialect, name)
	if r.Dialect.Foreign && !route.IsReply(name) {
		return r.translate(to, c)
	}
	if err := r.resolveNative(&to.First, c, to.Written); err != nil {
		return err
	}
	to.Plain = !r.Dialect.Foreign && r.Settings.SenderHeader == "" && !to.First.Route.Filter && to.First.Route.DedupWindow == 0 && to.First.Kind != route.Token
	return nil
}

func (r *Reader) resolveNative(to *route.Target, c Client, name []byte) *limits.Error {
	switch {
	case r.Settings.TempRoute(name) != nil:
		if err := r.Settings.CheckTemp(c.Client, name); err != nil {
			return err
		}
		fallthrough
	case route.IsReply(name):
		return r.Replies.Resolve(to, r.Settings, c.Session, name)
	default:
		return r.Settings.Resolve(to, r.Layout, c.Client, name)
	}
}

// translate resolves a name in another broker's terms.
func (r *Reader) translate(to *Target, c Client) *limits.Error {
	if err := route.CheckLength("destination", to.Written); err != nil {
		return err
	}
	parts, err := r.Dialect.Names(frame.Send, string(to.Written))
	if err != nil {
		return err
	}
	to.Plain, to.others = false, make([]route.Target, len(parts)-1)
	for i, t := range to.All {
		if err := r.resolvePart(t, c, parts[i]); err != nil {
			return err
		}
		if t.Kind == route.Token && len(parts) > 1 {
			return limits.DestinationUnknown.Errorf("%s cannot be part of a composite name", t.Name)
		}
	}
	return nil
}

func (r *Reader) resolvePart(to *route.Target, c Client, name dialect.Name) *limits.Error {
	r.Meter.Spend(work.Step / 2)
	if err := r.resolveNative(to, c, []byte(name.Native)); err != nil {
		return err
	}
	to.Existing = name.Existing && to.Route.Rule.Queue && !to.Route.Shared
	if shown := r.Dialect.Shown(name.Native); shown != name.Native && to.Kind == route.Configured {
		to.Encoder.Reset([]byte(shown))
	}
	return nil
}
