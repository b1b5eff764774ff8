package intent

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"unicode"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/route"
)

// Send deals with the headers of a SEND that mean something to the broker, and checks
// the message against each of its destinations. It edits the frame, so it must be
// called only once for each. It may also change the target's declaration.
func (r *Reader) Send(to *Target, c Client, f *frame.Frame, has Options) (dialect.Sending, *limits.Error) {
	asked, err := r.applyHeaders(c, f, has, to.First.Route)
	if err != nil {
		return asked, err
	}
	if r.Dialect.Foreign && (has.Notable || !to.bare) {
		if err := r.declare(&to.First, c, f); err != nil {
			return asked, err
		}
		to.bare = !has.Notable
	}
	for _, t := range to.All {
		if err := checkMessage(t, f, &asked.Message); err != nil {
			return asked, err
		}
	}
	return asked, nil
}

// declare sets the declaration that the frame makes of its queue.
func (r *Reader) declare(to *route.Target, c Client, f *frame.Frame) *limits.Error {
	if to.Kind != route.Configured {
		return nil
	}
	q, err := r.Dialect.Declare(f, dialect.Name{Native: string(to.Name), Existing: to.Existing}, to.Route)
	if err == nil {
		err = r.adopt(c, q)
	}
	if err == nil && q.Declaration != nil && (to.Declaration == nil || *q.Declaration != *to.Declaration) {
		to.Declaration = q.Declaration
	}
	return err
}

func (r *Reader) applyHeaders(c Client, f *frame.Frame, has Options, block *route.Route) (dialect.Sending, *limits.Error) {
	if has.replyTo {
		if err := r.publicizeReplyTo(c, f); err != nil {
			return dialect.Sending{}, err
		}
	}
	if has.retained && block.LastValue { // there only the broker may say so
		f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool { return string(h.Name) == "retained" })
	}
	if header := r.Settings.SenderHeader; header != "" {
		nameSender(f, header, c.Identity.Name())
	}
	if !has.Notable && !r.Dialect.Stamps {
		return dialect.Sending{}, nil
	}
	r.Meter.Spend(work.Step / 5)
	r.Hints.Headers(&r.Dialect, f, block)
	return r.Dialect.Send(f, r.Now(), func() string { return fmt.Sprintf("%s-%d-%d", r.Replies.Epoch(), c.Session, c.Seq) })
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
func (r *Reader) publicizeReplyTo(c Client, f *frame.Frame) *limits.Error {
	h := &f.Headers[slices.IndexFunc(f.Headers, func(h frame.Header) bool { return string(h.Name) == "reply-to" })]
	if r.Settings.TempRoute(h.Value) == nil {
		return nil
	}
	if err := cmp.Or(route.CheckLength("reply-to", h.Value), r.Settings.CheckTemp(c.Client, h.Value)); err != nil {
		return err
	}
	h.Value = r.Replies.Public(c.Session, h.Value)
	return nil
}

// nameSender applies sender_header. It removes all that some client would read as
// that header: many fold case, and stompjs trims names as JavaScript does.
func nameSender(f *frame.Frame, header, user string) {
	padding := func(r rune) bool { return r <= ' ' || unicode.IsSpace(r) || r == '\ufeff' }
	f.Headers = slices.DeleteFunc(f.Headers, func(h frame.Header) bool {
		return bytes.EqualFold(bytes.TrimFunc(h.Name, padding), []byte(header))
	})
	if user != "" {
		f.Add(header, user)
	}
}
