package dispatch

import (
	"bytes"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/names"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A target is where a connection's SEND goes. The dispatcher remembers the
// last one, since the next frame usually goes the same way.
type target struct {
	sender  uint64 // the connection that may send there; 0 if none is remembered
	since   uint64 // its first frame that did, with none to anywhere else since
	seq     uint64 // its last frame that did, which asks once for its head and once when whole
	written []byte // the destination header

	kind    opKind
	name    []byte       // what its owner calls it
	encoder dest.Encoder // knows what its MESSAGE calls it
	route   *route
	owner   int
}

// resolve returns the target of the SEND that is frame seq, valid until the next call.
func (c *Conn) resolve(f *frame.Frame, seq uint64) (*target, *limits.Error) {
	to := &c.d.target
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
	var err *limits.Error
	if isTempName(name) || isReplyName(name) {
		err = c.d.resolveReply(c.id, to)
	} else {
		err = c.resolveConfigured(to)
	}
	if err != nil {
		return nil, err
	}
	to.sender, to.since, to.seq = c.id, seq, seq
	return to, nil
}

func (c *Conn) resolveConfigured(to *target) *limits.Error {
	name := to.written
	if err := checkLength("destination", name); err != nil {
		return err
	}
	if names.Wildcard(name) >= 0 {
		return limits.DestinationUnknown.Errorf("%q has a wildcard, which only SUBSCRIBE may use", name)
	}
	r, err := c.d.settings.find(name)
	if err != nil {
		return err
	}
	to.kind, to.name, to.route, to.owner = opPublish, name, r, c.d.group.ownerOf(name, r)
	to.encoder.Reset(name)
	return c.checkWrite(r, name)
}

// find returns the route for a name that has no wildcard.
func (s *Settings) find(name []byte) (*route, *limits.Error) {
	r := s.routes.Find(name)
	// A template would take padding for part of the name.
	if r == nil || len(name) == 0 || r.rule.Template && padded(name) {
		return nil, limits.DestinationUnknown.Errorf("%q matches no configured destination", name)
	}
	return r, nil
}

func padded(name []byte) bool { return len(bytes.TrimSpace(name)) != len(name) }

func noDestination(f *frame.Frame) *limits.Error {
	return limits.DestinationUnknown.Errorf("%s has no destination header", f.Command)
}

func (c *Conn) send(f *frame.Frame, has options, tx *transaction) *limits.Error {
	to, err := c.resolve(f, c.seq)
	if err != nil {
		return err
	}
	if tx == nil && c.mustWaitToSend(to) {
		return errWait
	}
	expires, err := c.applyHeaders(f, has, to.route)
	if err != nil {
		return err
	}
	if tx != nil {
		return c.sendLater(tx, to, f, expires)
	}
	b := c.batchFor(to.owner, c.seq)
	b.publish(to, c.seq, b.encode(to, f)).Expires = expires
	return nil
}

// applyHeaders deals with the headers of a SEND that mean something to the broker,
// and returns when the message expires.
func (c *Conn) applyHeaders(f *frame.Frame, has options, r *route) (expires time.Duration, err *limits.Error) {
	if name := r.rule.FilterHeader; name != "" {
		if _, ok := f.Get(name); !ok {
			return 0, limits.Syntax.Errorf("this destination needs the header %q, its filter_header", name)
		}
	}
	if r.DedupWindow > 0 {
		id, _ := f.Get("dedup-id")
		if err := checkLength("dedup-id", id); err != nil {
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
		expires = now + milliseconds(left)
	}
	switch {
	case present && after == 0:
		expires = dest.Fleeting
	case present: // once its last millisecond is over
		expires = timers.Earliest(expires, now+milliseconds(after)+time.Millisecond)
	}
	return expires, err
}

// Inject publishes a message of the broker's own, fresh from [dest.Encode]. No
// client waits for it, so a refusal is only counted. It must be called on the loop.
func (d *Dispatcher) Inject(name string, m dest.Message) {
	if to := d.ownTarget(name); to != nil {
		d.sendBatch(to.owner, ownBatch(to, m))
	} else {
		d.counts.Discarded++
	}
}

// ownTarget returns where a message of the broker's own goes, or nil if nowhere.
func (d *Dispatcher) ownTarget(name string) *target {
	to := &target{kind: opPublish, name: []byte(name), route: d.settings.routes.Find([]byte(name))}
	if to.route == nil {
		return nil
	}
	to.owner = d.group.ownerOf(to.name, to.route)
	return to
}

func ownBatch(to *target, m dest.Message) *batch {
	b := newBatch(nil, 0)
	b.outside += cap(m.Data)
	*b.publish(to, 0, m.Data) = m
	return b
}
