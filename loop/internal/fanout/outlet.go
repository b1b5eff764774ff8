package fanout

import (
	"net"
	"time"

	"xtomp/dest"
	"xtomp/internal/timers"
	"xtomp/limits"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/pace"
)

// An Outlet is the half of a connection that writes to the client.
type Outlet struct {
	// What fan-out touches comes first, to share cache lines.
	dirty    [bulk + 1]bool // it is waiting in that line
	muted    bool           // it gets no more deliveries
	screened bool
	slack    bool // its socket filled only just now, and may take a little more
	ending   bool
	closed   bool
	// Web says that the client is a browser, for which publishers do not wait unless a topic says so.
	Web bool

	output.Queue
	loop   *Loop
	Socket Socket
	// Wrote is when the socket last took bytes.
	Wrote time.Duration
	// Subs are the live subscriptions. The caller adds them, and [Subscription.End] removes them.
	Subs    Subscriptions
	session Session
	extra   *extra
}

// extra is the state that few outlets ever need.
type extra struct {
	screen     Screen
	lag        *pace.Lag
	conflation *conflation
}

// A Session is the other half of an outlet's connection. Its methods may be called in
// the middle of a fan-out, so none of them may end a subscription before it returns.
type Session interface {
	// Cut ends the connection, beginning with [Outlet.DropMessages].
	Cut(*limits.Error)
	// Poke asks for a call of [Outlet.Sweep] later in the turn, and a look at whether the output is broken.
	Poke()
	// Flushed says that replies, or the output of a connection that is ending, have been offered to the socket.
	Flushed()
	// Recharge says that the output's cost has changed, and Grew that a message has raised it.
	Recharge()
	Grew()
	// Schedule says that [Outlet.Due] may be earlier than it was.
	Schedule()
	// Panicked is given the value of a panic in the middle of a write.
	Panicked(value any)
}

// A Socket is the other side of a connection. No method blocks.
type Socket interface {
	// Write returns how many bytes were taken. If that is not all of them,
	// [Outlet.Writable] will follow.
	Write(pieces [][]byte) (int, error)
	// Pause stops input or starts it again. One read may still arrive.
	Pause(paused bool) error
	// CloseWrite ends the output. If it reports false, it must be called again
	// on [Outlet.Writable].
	CloseWrite() bool
	// Unsent returns the bytes that were taken and have not reached the client.
	Unsent() int
	// Unread returns the bytes that have arrived and have yet to be handed over.
	Unread() int
	// LimitUnsent has the socket take no more while it has about so many bytes to send.
	LimitUnsent(bytes int)
	// RemoteAddr returns the client's address.
	RemoteAddr() net.Addr
	// Close closes the socket.
	Close()
}

// A Screen has a say in what is written. Only a broker with faults on has any.
type Screen interface {
	// Expect is told of messages of one destination that the client is to acknowledge.
	Expect([]dest.Message)
	// WriteOutput takes the place of [output.Writer.Write].
	WriteOutput(*output.Writer, *output.Queue) (int, error)
}

// Open readies an outlet, which must not move afterwards.
func (l *Loop) Open(o *Outlet, socket Socket, session Session) {
	o.loop, o.Socket, o.session, o.Wrote = l, socket, session, l.Now
}

func (o *Outlet) needExtra() *extra {
	if o.extra == nil {
		o.extra = new(extra)
	}
	return o.extra
}

// SetScreen must come before any output.
func (o *Outlet) SetScreen(s Screen) { o.screened, o.needExtra().screen = true, s }

// Screen returns what [Outlet.SetScreen] was given, or nil.
func (o *Outlet) Screen() Screen {
	if !o.screened {
		return nil
	}
	return o.extra.screen
}

// Writable says that the socket has room again.
func (o *Outlet) Writable() {
	o.Blocked = false
	if o.Topical() > 0 {
		o.markDirty(bulk)
	} else {
		o.markDirty(express)
	}
}

// Hurry has the output written in this turn, even what batch_interval is holding.
func (o *Outlet) Hurry() { o.markDirty(express) }

// Due returns when [Outlet.Review] is next needed, or 0.
func (o *Outlet) Due() time.Duration {
	if !o.slack && o.extra == nil {
		return 0
	}
	return timers.Earliest(o.slackDeadline(), o.lag().Due())
}

// Review takes one step that has become due.
func (o *Outlet) Review() {
	if due := o.slackDeadline(); due != 0 && due <= o.loop.Now {
		o.Flush()
	} else {
		o.reviewLag()
	}
}

// End says that the connection has begun to close. No publisher waits for it from now on.
func (o *Outlet) End() {
	o.ending = true
	o.stopHoldingUp()
}

// Mute has the outlet take no more messages. Those that it has stay.
func (o *Outlet) Mute() {
	o.EndConflation()
	o.muted = true
}

// DropMessages has the outlet take no more messages, and frees those that it has.
func (o *Outlet) DropMessages() {
	o.muted = true
	o.Queue.DropMessages()
	o.Sweep()
}

// Close frees the output, whatever is left unwritten, and closes the socket.
func (o *Outlet) Close() {
	o.closed = true
	o.dropOutput()
	o.Socket.Close()
}
