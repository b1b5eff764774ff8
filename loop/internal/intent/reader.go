// Package intent reads what a client's frame asks for, and checks that against the
// configuration and the client's rights. The answer is a refusal, or a plan in the
// broker's own terms, which the caller carries out. Nothing here changes a session
// or sends mail, so a frame that must wait can be read again.
package intent

import (
	"sync/atomic"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/dialect"
	"xtomp/loop/internal/route"
)

// A Reader reads the frames of one loop's clients, on that loop.
type Reader struct {
	Settings *route.Settings
	Dialect  dialect.Dialect
	Layout   route.Layout
	// Loop is the index of the loop that it serves.
	Loop    int
	Hints   *dialect.Hints
	Replies *route.Replies
	Meter   *work.Meter
	Memory  *limits.Budget
	// MessageIDs has the id that the broker's next message will get.
	MessageIDs *atomic.Uint64
	Now        func() dialect.Moment
}

// A Client is the sender of a frame.
type Client struct {
	route.Client
	Session uint64
	// Seq is the number of the frame among the session's.
	Seq uint64
	// ClientID is the client-id of its CONNECT, under compat.
	ClientID string
	Version  frame.Version
}

func (c Client) subscriber(id string) dialect.Subscriber {
	return dialect.Subscriber{Session: c.Session, Seq: c.Seq, ClientID: c.ClientID, ID: id, Version: c.Version}
}

// adopt makes a declaration the client's, if it has the right to send what that can cause to be sent.
func (r *Reader) adopt(c Client, q dialect.Queue) *limits.Error {
	if q.Declaration == nil {
		return nil
	}
	for _, name := range q.Writes {
		if err := r.Settings.CheckWriteAll(c.Client, name); err != nil {
			return err
		}
	}
	q.Connection, q.User = c.Session, c.Identity.Name()
	// Otherwise a client that may only write could have others' messages dead-lettered to itself,
	// or have the configuration's dead letters dropped, whose senders are not there to disagree.
	decides := q.Arguments.DeadLetter != "" || q.Exclusive || q.AutoDelete ||
		r.Settings.DeadLetters[q.Name] && q.Arguments != dest.Arguments{}
	q.OnlyAgrees = decides && q.Feed == nil && !r.Settings.MayView(c.Viewer(), q.Name, "")
	return nil
}
