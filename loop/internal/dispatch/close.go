package dispatch

import (
	"net"
	"time"

	"xtomp/frame"
	"xtomp/internal/reason"
	"xtomp/limits"
	"xtomp/loop/internal/intent"
)

// A connection closes in steps, so that nothing it sent is lost and it can
// read all that it was sent: its frames settle, its subscriptions end, its
// receipts and any ERROR are written, its output is shut down, and its input is
// thrown away until it closes too. Closing with input unread would reset the
// connection, and the ERROR with it.

// An end says where a connection stops, and why.
type end struct {
	at     uint64        // frames from this one on have no effect
	err    *limits.Error // for the client, unless the end is orderly
	reason string        // if there is no error
	cause  string
}

// A Close is the story of one connection's end.
type Close struct {
	Time    time.Time
	Session uint64
	Remote  net.Addr // may be nil
	User    string
	// Reason is one of [reason.All].
	Reason string
	// Cause is one printable line. It is empty if the close was an ordinary one.
	Cause string
}

// fail ends the connection because frame seq was refused.
func (c *Conn) fail(seq uint64, err *limits.Error) { c.finish(end{at: seq, err: err}) }

// Cut ends the connection for no fault of any frame, and frees its backlog at once.
func (c *Conn) Cut(err *limits.Error) {
	c.out.DropMessages()
	c.fail(c.seq+1, err)
}

// cutInFrame is Cut, with the receipt of any unfinished frame named in the ERROR.
func (c *Conn) cutInFrame(err *limits.Error) {
	if w := c.work; w != nil && w.parser != nil && c.state == open {
		if id, asked := w.parser.Head().Get("receipt"); asked && len(id) <= limits.NameCeiling {
			w.receipts.Push(receipt{c.seq + 1, string(id)})
		}
	}
	c.Cut(err)
}

// finish starts the close. Of several ends, the one at the earliest frame counts.
func (c *Conn) finish(e end) {
	if c.state > ending || c.state == ending && e.at >= c.work.end.at {
		return
	}
	if c.extra != nil {
		c.extra.names.Release(&c.d.group.users)
	}
	w := c.needWork()
	c.state, w.end = ending, &e
	w.parser, w.parked, w.unparsed, w.renewal = nil, nil, nil, nil
	if c.ws != nil {
		c.ws.StopReading()
	}
	c.out.End()
	c.poke()
}

func (c *Conn) endOfInput() {
	e := end{at: c.seq + 1, reason: reason.Closed}
	if c.ws.Violation() != "" {
		e.reason, e.cause = reason.WebSocket, c.ws.Violation()
	} else if c.work != nil && c.work.parser != nil {
		e.reason, e.cause = reason.Truncated, "the connection ended in the middle of a frame"
	}
	c.finish(e)
}

// sayGoodbye adds the last frame to the output, once everything has settled.
func (c *Conn) sayGoodbye() {
	d, w := c.d, c.work
	report := Close{Time: d.host.Now(), Session: c.id, Remote: c.out.Socket.RemoteAddr(), Reason: w.end.reason, Cause: w.end.cause}
	if c.identity != nil {
		report.User = c.identity.User
	}
	if err := w.end.err; err != nil {
		report.Reason, report.Cause = string(err.Word), err.Cause
		f := ErrorFrame(err)
		if w.receipts.Len() > 0 && w.receipts.At(0).seq == w.end.at {
			f.Add("receipt-id", w.receipts.At(0).id)
		}
		if c.ws == nil || c.ws.Upgraded() {
			d.scratch = f.Append(d.scratch[:0], c.out.Version)
			c.out.Reply(d.scratch)
		}
	}
	if c.ws != nil && w.end.reason != reason.Fault {
		c.ws.Close(w.end.err, &c.out)
	}
	c.endTransactions()
	c.state, c.out.Wrote = flushing, d.now
	c.out.Hurry() // batch_interval may be holding its last messages
	d.group.Sessions.Add(-1)
	d.counts.Closes[report.Reason]++
	d.group.hooks.Closed(report)
	c.poke()
}

// ErrorFrame returns the ERROR that tells a client of a refusal.
func ErrorFrame(err *limits.Error) *frame.Frame {
	f := &frame.Frame{Command: frame.Error, Body: []byte(err.Cause)}
	f.Add("message", string(err.Word))
	if err == intent.ErrNoVersion {
		f.Add("version", "1.0,1.1,1.2")
	}
	return f
}

// finishClosing is advance for a connection that has said goodbye.
func (c *Conn) finishClosing() {
	if c.state == flushing && c.out.Empty() {
		shut := c.out.Socket.CloseWrite()
		if shut {
			c.state, c.heard, c.out.Wrote = lingering, c.d.now, c.d.now
		}
	}
	if c.state == lingering && (c.eof && (c.ws == nil || c.ws.Gone) || c.out.Broken()) {
		c.close()
	}
	c.schedule()
}

// close ends a connection that has said goodbye, whatever is left unwritten.
func (c *Conn) close() {
	if c.state != closed {
		c.state = closed
		c.free()
	}
}

func (c *Conn) free() {
	d := c.d
	c.out.Close()
	c.endTransactions()
	c.recharge()
	d.deadlines.Set(&c.deadline, 0)
	d.conns.Remove(c.id)
	d.group.Sockets.Add(-1)
}
