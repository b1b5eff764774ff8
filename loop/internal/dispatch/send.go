package dispatch

import (
	"bytes"
	"slices"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/timers"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// A target is where a connection's SEND goes. The dispatcher remembers the
// last one, since the next frame usually goes the same way.
type target struct {
	route.Target
	sender  uint64 // the connection that may send there; 0 if none is remembered
	since   uint64 // its first frame that did, with none to anywhere else since
	seq     uint64 // its last frame that did, which asks once for its head and once when whole
	written []byte // the destination header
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
	to.sender, to.written = 0, append(to.written[:0], name...)
	d.meter.Spend(2 * frameEffort)
	var err *limits.Error
	if route.IsTemp(name) || route.IsReply(name) {
		err = d.replies.Resolve(&to.Target, d.settings, c.id, to.written)
	} else {
		err = d.settings.Resolve(&to.Target, d.group.layout, c.client(), to.written)
	}
	if err != nil {
		return nil, err
	}
	to.sender, to.since, to.seq = c.id, seq, seq
	return to, nil
}

func noDestination(f *frame.Frame) *limits.Error {
	return limits.DestinationUnknown.Errorf("%s has no destination header", f.Command)
}

func (c *Conn) send(f *frame.Frame, has options, tx *transaction) *limits.Error {
	to, err := c.resolve(f, c.seq)
	if err != nil {
		return err
	}
	if to.Kind == route.Token {
		return c.renewToken(f.Body, tx)
	}
	if tx == nil && c.mustWaitToSend(to) {
		return errWait
	}
	expires, err := c.applyHeaders(f, has, to.Route)
	if err != nil {
		return err
	}
	if tx != nil {
		return c.sendLater(tx, to, f, expires)
	}
	b := c.batchFor(to.Owner, c.seq)
	if len(b.Messages) == 0 {
		flightOf(b).sends = true
	}
	b.Publish(&to.Address, c.seq, c.seq > to.since, b.Encode(&to.Encoder, f)).Expires = expires
	return nil
}

// applyHeaders deals with the headers of a SEND that mean something to the broker,
// and returns when the message expires.
func (c *Conn) applyHeaders(f *frame.Frame, has options, r *route.Route) (expires time.Duration, err *limits.Error) {
	if name := r.Rule.FilterHeader; name != "" {
		if _, ok := f.Get(name); !ok {
			return 0, limits.Syntax.Errorf("this destination needs the header %q, its filter_header", name)
		}
	}
	if r.DedupWindow > 0 {
		id, _ := f.Get("dedup-id")
		if err := route.CheckLength("dedup-id", id); err != nil {
			return 0, err
		}
	}
	if has.replyTo {
		err = c.publicizeReplyTo(f)
	}
	if has.expiry && err == nil {
		return c.expiryOf(f)
	}
	return 0, err
}

func (c *Conn) expiryOf(f *frame.Frame) (expires time.Duration, err *limits.Error) {
	now := c.d.now
	at, _, err := numberHeader(f, "expires")
	if err != nil {
		return 0, err
	}
	after, present, err := numberHeader(f, "expiration")
	if at > 0 {
		left := at - c.d.host.Now().UnixMilli()
		if left <= 0 {
			return 1, err // not now, which the owner's clock may have yet to reach
		}
		expires = now + route.Milliseconds(left)
	}
	switch {
	case present && after == 0:
		expires = dest.Fleeting
	case present: // once its last millisecond is over
		expires = timers.Earliest(expires, now+route.Milliseconds(after)+time.Millisecond)
	}
	return expires, err
}

// publicizeReplyTo replaces a temporary queue in reply-to with its name for responders.
func (c *Conn) publicizeReplyTo(f *frame.Frame) *limits.Error {
	h := &f.Headers[slices.IndexFunc(f.Headers, func(h frame.Header) bool { return string(h.Name) == "reply-to" })]
	if !route.IsTemp(h.Value) {
		return nil
	}
	if err := route.CheckLength("reply-to", h.Value); err != nil {
		return err
	}
	h.Value = c.d.replies.Public(c.id, h.Value)
	return nil
}
