package dispatch

import (
	"time"

	"xtomp/internal/auth"
	"xtomp/internal/memory"
	"xtomp/internal/timers"
	"xtomp/internal/work"
	"xtomp/limits"
	"xtomp/loop/internal/fanout"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/pace"
	"xtomp/loop/internal/rate"
	"xtomp/loop/internal/realip"
	"xtomp/loop/internal/survey"
	"xtomp/loop/internal/users"
	"xtomp/loop/internal/web"
)

// A state is how far a connection has come. It only ever rises.
type state uint8

const (
	greeting  state = iota // waiting for CONNECT
	loggingIn              // its password or token is being checked off the loop
	open
	ending    // taking no more frames; waiting for those it took to settle
	flushing  // its last frame is in the output
	lingering // all is written; waiting for the client to close
	closed
)

// A Conn is one client. An idle one is kept small: what only a busy client
// needs is in its pending work, which it holds for just that long.
type Conn struct {
	out fanout.Outlet

	state     state
	poked     bool
	paused    bool
	eof       bool  // no input will follow what is held
	spoke     bool  // it has sent something
	pinged    bool  // it is silent, and has been given a last chance
	postponed uint8 // how often a deadline has waited for its input to be read

	d        *Dispatcher
	id       uint64
	ws       *web.Stream
	identity *auth.Identity
	work     *pendingWork
	extra    *extra
	seq      uint64         // frames read
	account  memory.Account // has what it keeps for itself

	opened, heard       time.Duration // when it connected, and last sent bytes
	beatEvery, patience time.Duration // its heart-beats: how often ours go out, how long it may be silent
	beaten              time.Duration // when one of ours was last due
	deadline            timers.Timer[*Conn]
}

// fewFrames is how many a connection may send and still be kept as small as an idle one.
const fewFrames = 32

// extra is the state that few connections ever need, and those keep to their end.
type extra struct {
	origin *realip.Origin
	recent *pace.Recent
	hoard  *survey.Hoard
	rates  *rate.Limiter

	names      users.Claim
	expires    time.Duration // when its token does; 0 if it has none
	acksFreely bool          // it may owe ACKs that no owner knows of
	ownsQueues bool          // it has declared an exclusive queue
}

func (c *Conn) needExtra() *extra {
	if c.extra == nil {
		c.extra = new(extra)
	}
	return c.extra
}

// Open adds a client to the loop. browser says whether its listener makes it a web client.
func (d *Dispatcher) Open(socket fanout.Socket, browser bool) *Conn {
	g, now := d.group, d.readClock()
	c := &Conn{
		d: d, id: g.layout.Session(g.connectionIDs.Add(1), d.index),
		account: memory.Open(&g.Memory, limits.Working), opened: now, heard: now,
	}
	d.out.Open(&c.out, socket, (*session)(c))
	c.out.Web = browser
	if d.intent.Dialect.Foreign {
		c.out.Framing = output.LineFeed
	}
	c.deadline.Value = c
	d.conns.Add(c.id, c)
	d.counts.Opened++
	c.setRates()
	c.schedule()
	if d.alarm <= now || c.deadline.Due() < d.alarm {
		d.host.Wake()
	}
	return c
}

// SetOrigin lets a proxy say where the connection really comes from. The
// socket's RemoteAddr must be the origin's.
func (c *Conn) SetOrigin(o *realip.Origin) { c.needExtra().origin = o }

// forward takes the value of X-Forwarded-For, if it comes from a proxy. It
// refuses a client whose address has too many connections.
func (c *Conn) forward(list string) *limits.Error {
	if c.extra == nil || c.extra.origin == nil {
		return nil
	}
	return c.extra.origin.Forward(list)
}

// Received takes input from the socket, and may overwrite it.
func (c *Conn) Received(in []byte) {
	d := c.d
	defer d.host.Wake()
	defer c.contain()
	c.heard, c.pinged = d.readClock(), false
	d.counts.BytesIn += uint64(len(in))
	d.meter.Spend(output.CallEffort + len(in)/8)
	// A read that slips past the pause of a drain could reach subscribers who have gone.
	if c.state < ending && !c.eof && !d.draining {
		stomp := c.unwrap(in)
		c.chargeWrapping(len(in) - len(stomp))
		c.take(stomp)
		d.wakeOwedIfBusy()
	}
}

// Ended says that the client will send no more.
func (c *Conn) Ended() {
	c.eof = true
	if c.ws != nil {
		c.ws.Gone = true
	}
	c.poke()
	c.d.host.Wake()
}

// Writable says that the socket has room again. A turn must follow.
func (c *Conn) Writable() { c.out.Writable() }

// poke has the connection advance later in the turn. Whatever may let it go on
// pokes it rather than calling in, so that nothing changes under a fan-out.
func (c *Conn) poke() {
	if !c.poked {
		c.poked = true
		c.d.poked.Push(c)
	}
}

func (d *Dispatcher) advancePoked() {
	for n := d.poked.Len(); n > 0 && !d.meter.Exhausted(); n-- {
		c := d.poked.Pop()
		c.poked = false
		d.meter.Spend(work.Step)
		c.advance()
	}
}

// advance takes every step that the connection was waiting to take.
func (c *Conn) advance() {
	defer c.contain()
	c.out.Sweep()
	if c.state >= flushing {
		c.finishClosing()
		return
	}
	if c.work != nil {
		c.advanceCommit()
		c.releaseAcks()
		c.resume()
	}
	if c.ws.Behind() && !c.saturated() {
		c.take(c.decode(nil))
	}
	if c.eof && c.state < ending && !c.waiting() && !c.ws.Behind() {
		c.endOfInput()
	}
	if c.state == ending && c.settled() {
		c.retireAll()
	}
	c.sendBatches()
	c.sendReceipts()
	if c.state == ending && c.settled() && c.out.Subs.Count() == 0 {
		c.sayGoodbye()
	}
	c.endEvent()
}

// endEvent ends every event on a connection.
func (c *Conn) endEvent() {
	c.putWorkAway()
	c.recharge()
	c.throttle()
	c.schedule()
}

// contain, when deferred, keeps a panic from reaching past this connection.
func (c *Conn) contain() {
	if value := recover(); value != nil {
		c.panicked(value)
	}
}

func (c *Conn) panicked(value any) {
	err := c.d.recovered(value)
	c.d.parser = c.d.newParser()
	c.sendBatches()
	if c.state < ending {
		c.Cut(err)
		return
	}
	if c.state == ending {
		c.d.group.Sessions.Add(-1) // it will never say goodbye
	}
	if c.state != closed {
		c.state = closed // the orderly way out is what failed
		c.d.port.Send(c.d.index, mail.Task(c.free))
	}
}

// A session is a Conn as its outlet sees it. It is a type of its own so that
// these methods are not offered to the host.
type session Conn

func (s *session) Cut(err *limits.Error) { (*Conn)(s).Cut(err) }
func (s *session) Poke()                 { (*Conn)(s).poke() }
func (s *session) Recharge()             { (*Conn)(s).recharge() }
func (s *session) Grew()                 { (*Conn)(s).outputGrew() }
func (s *session) Schedule()             { (*Conn)(s).schedule() }
func (s *session) Panicked(value any)    { (*Conn)(s).panicked(value) }

func (s *session) Flushed() {
	if s.state >= flushing || s.paused {
		s.Poke()
	}
	if s.seq < fewFrames { // its first replies may be all that it is sent for hours
		s.out.Trim()
		s.Recharge()
	}
}

func connOf(s *fanout.Subscription) *Conn { return (*Conn)(s.Session().(*session)) }
