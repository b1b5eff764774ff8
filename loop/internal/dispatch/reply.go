package dispatch

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"xtomp/conf"
	"xtomp/dest"
	"xtomp/frame"
	"xtomp/limits"
)

// A temporary queue has three names:
//
//	/temp-queue/x                              for its connection
//	/reply-queue/EPOCH.SESSION.SIGNATURE.x     for responders
//	/reply-queue/SESSION/temp-queue/x          in the table of its connection's loop
//
// The signature lets any loop trust a responder's name with nothing remembered,
// so a client may use a new temporary queue for every request.
const (
	tempPrefix  = "/temp-queue/"
	replyPrefix = "/reply-queue/"
)

// tempRoutes returns the rule of every temporary queue, and the same for those
// of other nodes. A block named /temp-queue/* can set its limits. What a
// subscriber leaves behind goes at once, as idle.
func tempRoutes(configured []conf.Destination) (own, foreign *route) {
	d := conf.NewDestination(tempPrefix + "*")
	if i := slices.IndexFunc(configured, func(c conf.Destination) bool { return c.Name == d.Name }); i >= 0 {
		d.MaxMessageSize, d.MaxMessages, d.Prefetch = configured[i].MaxMessageSize, configured[i].MaxMessages, configured[i].Prefetch
	}
	d.MinDelivery, d.IdleExpiry = 1, time.Nanosecond
	own, foreign = newRoute(d), newRoute(d)
	foreign.Shared = true
	return own, foreign
}

func isTempName(name []byte) bool  { return bytes.HasPrefix(name, []byte(tempPrefix)) }
func isReplyName(name []byte) bool { return bytes.HasPrefix(name, []byte(replyPrefix)) }

func (c *Conn) privateName(temp []byte) string { return privateName(c.id, temp) }

func privateName(session uint64, temp []byte) string {
	return replyPrefix + strconv.FormatUint(session, 10) + string(temp)
}

func (d *Dispatcher) sign(session, suffix []byte) []byte {
	if d.signer == nil {
		d.signer = hmac.New(sha256.New, d.group.replyKey)
	}
	d.signer.Reset()
	d.signer.Write(bytes.Join([][]byte{session, suffix}, []byte(".")))
	return hex.AppendEncode(nil, d.signer.Sum(nil)[:16])
}

// publicizeReplyTo replaces a temporary queue in reply-to with its name for responders.
func (c *Conn) publicizeReplyTo(f *frame.Frame) *limits.Error {
	for i := range f.Headers {
		h := &f.Headers[i]
		if string(h.Name) != "reply-to" {
			continue
		}
		if !isTempName(h.Value) {
			break
		}
		if err := checkLength("reply-to", h.Value); err != nil {
			return err
		}
		d := c.d
		if last := &d.lastReplyTo; last.session != c.id || !bytes.Equal(last.temp, h.Value) {
			session, suffix := strconv.AppendUint(nil, c.id, 10), h.Value[len(tempPrefix):]
			last.session, last.temp = c.id, bytes.Clone(h.Value)
			last.public = bytes.Join([][]byte{[]byte(replyPrefix + d.group.epoch), session, d.sign(session, suffix), suffix}, []byte("."))
		}
		h.Value = d.lastReplyTo.public
		break
	}
	return nil
}

// A replyTo saves signing the same name for each request of a connection.
type replyTo struct {
	session      uint64
	temp, public []byte
}

// splitReplyName returns the epoch, session, signature and suffix of a name for responders.
func splitReplyName(name []byte) [][]byte {
	return bytes.SplitN(name[len(replyPrefix):], []byte("."), 4)
}

// resolveReply completes the target of a temporary queue, for a SEND by this session.
func (d *Dispatcher) resolveReply(session uint64, to *target) *limits.Error {
	temp := to.written
	to.kind, to.route = opReply, d.settings.temp
	if isReplyName(to.written) {
		parts := splitReplyName(to.written)
		if len(parts) < 4 || len(to.written) > 2*limits.NameCeiling {
			return limits.DestinationUnknown.Errorf("%.80q is not a reply-to name from this broker", to.written)
		}
		id, _ := frame.Number(parts[1])
		session, temp = uint64(id), append([]byte(tempPrefix), parts[3]...)
		if string(parts[0]) != d.group.epoch {
			to.kind = opLate
		} else if !hmac.Equal(parts[2], d.sign(parts[1], parts[3])) {
			return limits.DestinationUnknown.Errorf("%.80q is not a reply-to name from this broker", to.written)
		}
	}
	to.name, to.owner = []byte(privateName(session, temp)), d.group.loopOf(session)
	to.encoder.Reset(temp)
	if padded(temp) {
		return limits.DestinationUnknown.Errorf("%.80q has padding, and headers are never trimmed", to.written)
	}
	if to.kind == opLate && d.group.hooks.Link != nil {
		to.kind, to.name, to.route, to.owner = opForward, to.written, d.settings.foreignTemp, d.group.local
	}
	return checkLength("destination", temp)
}

// deliverReplies runs on the requester's loop. It feeds the requester's
// subscription like any queue, or else writes to it as if it had one.
func (d *Dispatcher) deliverReplies(b *batch, name []byte, msgs []dest.Message, promised bool) (int, *limits.Error) {
	split := len(replyPrefix) + bytes.IndexByte(name[len(replyPrefix):], '/')
	session, _ := frame.Number(name[len(replyPrefix):split])
	c := d.conns[uint64(session)]
	if status, _ := d.table.Status(string(name)); status.Subscribers > 0 {
		publish := d.table.Publish
		if promised {
			publish = d.publishPromised
		}
		done, err := publish(name, msgs)
		// A responder serves many, and must not pay for one who leaves its replies lying.
		if err == nil || c == nil || !promised && !c.blocked && status.Depth+done < d.settings.temp.MaxMessages {
			return done, err
		}
		c.cut(limits.SlowConsumer.Errorf("replies to %q that are unread or unacknowledged reached max_messages or max_memory", name[split:]))
		d.counts.Discarded += uint64(len(msgs) - done)
	} else if c != nil && c.state == open {
		d.counts.Accepted += uint64(len(msgs))
		// The table has no part in it, so it takes a parcel with an audience of one.
		to := &dest.Audience{Local: &audience{subs: []*subscription{c.subscriptionWithID(name[split:])}}}
		d.parcelFor(d.index, b).add(run{msgs: msgs, audience: to, policy: disconnect})
	}
	return len(msgs), nil
}
