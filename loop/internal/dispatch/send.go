package dispatch

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/route"
)

func (c *Conn) send(f *frame.Frame, has options, tx *transaction) *limits.Error {
	to, err := c.resolve(f, c.seq)
	switch {
	case err != nil:
		return err
	case !to.plain || has.notable || has.replyTo || has.retained || tx != nil:
		return c.sendInFull(to, f, has, tx)
	case c.mustWaitToSend(&to.Target):
		return errWait
	}
	c.publish(&to.Target, f, c.seq > to.since)
	if c.seq > to.since && !has.receipt {
		to.repeatable = c.seq
	}
	return nil
}

// publish adds a SEND to the batch for its owner. The message is valid until the next is added.
func (c *Conn) publish(to *route.Target, f *frame.Frame, again bool) *dest.Message {
	b := c.batchFor(to.Owner, c.seq)
	if len(b.Messages) == 0 {
		flightOf(b).sends = true
	}
	return b.Publish(&to.Address, c.seq, again, b.Encode(&to.Encoder, f))
}

// sendInFull is send for a frame or a destination that asks for more than delivery.
func (c *Conn) sendInFull(to *target, f *frame.Frame, has options, tx *transaction) *limits.Error {
	if to.Kind == route.Token {
		return c.renewToken(f.Body, tx)
	}
	for _, t := range to.all {
		if tx == nil && c.mustWaitToSend(t) {
			return errWait // before the headers are edited, since the frame will come again
		}
	}
	asked, err := c.applyHeaders(f, has, to.Route)
	if err != nil {
		return err
	}
	if c.d.dialect.Foreign && (has.notable || !to.bare) {
		if err := c.declare(to, f); err != nil {
			return err
		}
		to.bare = !has.notable
	}
	for _, t := range to.all {
		if err := checkMessage(t, f, &asked.Message); err != nil {
			return err
		}
	}
	for i, t := range to.all {
		c.d.meter.Spend(i * len(f.Body) / 64)
		switch {
		case asked.Stale && !t.Route.Rule.Queue:
		case tx != nil:
			if err := c.sendLater(tx, t, f, asked.Message); err != nil {
				return err
			}
		default:
			m := c.publish(t, f, c.seq > to.since && len(to.others) == 0)
			asked.Data = m.Data
			*m = asked.Message
		}
	}
	return nil
}

// declare sets the declaration that the frame makes of its queue.
func (c *Conn) declare(to *target, f *frame.Frame) *limits.Error {
	if to.Kind != route.Configured {
		return nil
	}
	q, err := c.d.dialect.Declare(f, dialect.Name{Native: string(to.Name), Existing: to.Existing}, to.Route)
	if err == nil {
		err = c.adopt(q)
	}
	if err == nil && q.Declaration != nil && (to.Declaration == nil || *q.Declaration != *to.Declaration) {
		to.Declaration, to.since = q.Declaration, c.seq
	}
	return err
}

// applyHeaders deals with the headers of a SEND that mean something to the broker.
func (c *Conn) applyHeaders(f *frame.Frame, has options, r *route.Route) (dialect.Sending, *limits.Error) {
	d := c.d
	if has.replyTo {
		if err := c.publicizeReplyTo(f); err != nil {
			return dialect.Sending{}, err
		}
	}
	if has.retained && r.LastValue { // there only the broker may say so
		f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return string(h.Name) == "retained" })
	}
	if header := d.settings.SenderHeader; header != "" {
		c.nameSender(f, header)
	}
	if !has.notable && !d.dialect.Stamps {
		return dialect.Sending{}, nil
	}
	d.meter.Spend(2 * frameEffort)
	d.group.hints.Headers(&d.dialect, f, r)
	return d.dialect.Send(f, dialect.Moment{Wall: d.host.Now(), Now: d.now}, func() string {
		return fmt.Sprintf("%s-%d-%d", d.group.epoch, c.id, c.seq)
	})
}

// checkMessage says why one destination cannot take a message, if it cannot.
func checkMessage(to *route.Target, f *frame.Frame, m *dest.Message) *limits.Error {
	r := to.Route
	switch {
	case len(f.Body) > r.MaxMessageSize:
		return limits.MessageFull.Errorf("the body is over the %d bytes of max_message_size for %q", r.MaxMessageSize, to.Name)
	case m.Scheduled && to.Kind != route.Configured:
		return limits.Syntax.Errorf("a message to a temporary destination cannot be scheduled")
	case m.Scheduled && (r.Shared || r.Rule.Hold > 0):
		return limits.Syntax.Errorf("a message to %q cannot be scheduled, since that is shared or a held topic", to.Name)
	case m.Grouped && r.Rule.Borrowed:
		return limits.Syntax.Errorf("message groups cannot work on %q, which is a shared queue", to.Name)
	}
	if name := r.Rule.FilterHeader; name != "" {
		if _, ok := f.Get(name); !ok {
			return limits.Syntax.Errorf("this destination needs the header %q, its filter_header", name)
		}
	}
	if r.DedupWindow > 0 {
		id, _ := f.Get("dedup-id")
		return route.CheckLength("dedup-id", id)
	}
	return nil
}

// publicizeReplyTo replaces a temporary destination in reply-to with its name for responders.
func (c *Conn) publicizeReplyTo(f *frame.Frame) *limits.Error {
	h := &f.Headers[slices.IndexFunc(f.Headers, func(h frame.Header) bool { return string(h.Name) == "reply-to" })]
	if c.d.settings.TempRoute(h.Value) == nil {
		return nil
	}
	if err := cmp.Or(route.CheckLength("reply-to", h.Value), c.d.settings.CheckTemp(c.client(), h.Value)); err != nil {
		return err
	}
	h.Value = c.d.replies.Public(c.id, h.Value)
	return nil
}

// nameSender applies sender_header. Other letter cases go too, since some clients fold them.
func (c *Conn) nameSender(f *frame.Frame, header string) {
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return bytes.EqualFold(h.Name, []byte(header)) })
	if name := c.identity.Name(); name != "" {
		f.Add(header, name)
	}
}
