package dispatch

import (
	"time"

	"xtomp/frame"
	"xtomp/internal/reason"
	"xtomp/internal/timers"
	"xtomp/limits"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/intent"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
)

// A Screen has a say in each frame of a connection. Only a broker with faults on
// has any, and this file is all that a session knows of those.
type Screen interface {
	fanout.Screen
	// Admit judges a frame from the client, or refuses it. Until Handled is
	// called, each further call is for that same frame.
	Admit(*frame.Frame) (Verdict, *limits.Error)
	// Handled ends the frame, or under [Twice] its copy.
	Handled()
	// Beats returns how many heart-beats to send for one that is due.
	Beats() int
}

// A Verdict is what becomes of a frame from the client.
type Verdict uint8

// The verdicts.
const (
	Ignore      Verdict = iota // it is handled as usual, without Handled, as are the read's next SENDs to its destination
	IgnoreAcks                 // the same, as are the read's next ACKs
	Pass                       // it is handled as usual
	Wait                       // it and those behind it wait for [Conn.Retry]
	Drop                       // it has no effect and no receipt
	Unreceipted                // it has its effect and no receipt
	Twice                      // a copy of it is handled, and then it is judged again
)

// SetScreen must come before any input.
func (c *Conn) SetScreen(s Screen) { c.out.SetScreen(s) }

// atTarget reports whether the frame at hand is a SEND to the loop's target.
func (c *Conn) atTarget() bool { return c.d.target.sender == c.id && c.d.target.seq == c.seq }

// screens reports whether a screen must see the frame at hand.
func (c *Conn) screens(f *frame.Frame) bool { return c.out.Screen() != nil && !c.ignored(f) }

func (c *Conn) ignored(f *frame.Frame) bool {
	return c.d.target.ignored && c.atTarget() || c.d.acksIgnored == c && f.Command == frame.Ack
}

// handleScreened is handle for a connection with a screen. It may withdraw the frame's receipt.
func (c *Conn) handleScreened(f *frame.Frame, has *intent.Options) *limits.Error {
	screen := c.out.Screen().(Screen)
	verdict, err := screen.Admit(f)
	switch verdict {
	case Ignore:
		c.d.target.ignored = c.atTarget()
		return c.handle(f, *has)
	case IgnoreAcks:
		c.d.acksIgnored = c.d.reader
		return c.handle(f, *has)
	case Wait:
		return errWait
	case Twice:
		err = c.handle(f.Clone(), *has) // handling edits the headers
	case Pass, Unreceipted:
		err = c.handle(f, *has)
	}
	if err != nil {
		return err
	}
	screen.Handled()
	if verdict == Twice {
		c.poke()
		return errWait
	}
	has.Receipt = has.Receipt && verdict == Pass
	return nil
}

// beatDue sends a heart-beat, or what a screen makes of it.
func (c *Conn) beatDue() {
	beats := 1
	if screen, ok := c.out.Screen().(Screen); ok {
		beats = screen.Beats()
	}
	for range beats {
		c.beat()
	}
}

// Session returns the connection's id.
func (c *Conn) Session() uint64 { return c.id }

// User returns the name that the client proved, if any.
func (c *Conn) User() string {
	if c.identity == nil {
		return ""
	}
	return c.identity.User
}

// Retry takes up the input and the output that a screen has held back. A turn must follow.
func (c *Conn) Retry() {
	c.poke()
	c.Writable()
}

// Sever ends the connection with neither an ERROR nor a WebSocket close frame.
func (c *Conn) Sever(cause string) {
	c.finish(end{at: c.seq + 1, reason: reason.Fault, cause: cause})
}

// Withhold gives a message back to its queue, if it has one, although it will count as written.
func (c *Conn) Withhold(sub *output.Subscription, id uint64) {
	if sub.Progress != nil {
		s := sub.Progress.Local.(*fanout.Subscription)
		s.Tell(mail.Withheld{Consumer: s.Consumer, ID: id})
	}
}

// Resolve returns the names that a dialect makes of a frame's destination, or nil if it makes none.
func (d *Dispatcher) Resolve(command frame.Command, written string) (resolved []string) {
	dialect := &d.intent.Dialect
	if !dialect.Foreign || written == "" || len(written) > limits.NameCeiling {
		return nil
	}
	parts, _ := dialect.Names(command, written) // a faulty name is refused when its frame is handled
	for _, part := range parts {
		resolved = append(resolved, dialect.Shown(part.Native))
	}
	return resolved
}

// Clock reads the loop's clock, which is that of [output.Run.Queued].
func (d *Dispatcher) Clock() time.Duration { return d.group.clock(d.host.Now()) }

// TimeAt returns the time of day for a reading of [Dispatcher.Clock].
func (d *Dispatcher) TimeAt(clock time.Duration) time.Time {
	return d.group.start.Add(clock - d.group.clock(d.group.start))
}

// Skipped says that the host's clock has jumped forward. That was no silence of
// the clients', so their deadlines move with it.
func (d *Dispatcher) Skipped(by time.Duration) {
	for c := range d.conns.All() {
		c.opened, c.heard, c.out.Wrote, c.beaten = c.opened+by, c.heard+by, c.out.Wrote+by, c.beaten+by
		if c.work != nil {
			c.work.frameStart += by
		}
	}
	d.alarm = 0
	d.readClock()
	d.host.Wake()
}

// Due returns when the loop's destinations and outputs next have timed work, or 0.
func (d *Dispatcher) Due() time.Duration { return timers.Earliest(d.owner.EndTurn(), d.out.EndTurn()) }

// Busy reports whether the loop has work that waits only for its turn.
func (d *Dispatcher) Busy() bool {
	due := timers.Earliest(d.Due(), d.deadlines.Next())
	return due != 0 && due <= d.Clock() || d.hasWork()
}
