package dispatch

import (
	"time"

	"xtomp/internal/auth"
	"xtomp/internal/memory"
	"xtomp/internal/timers"
	"xtomp/limits"
	"xtomp/loop/internal/output"
	"xtomp/loop/internal/pace"
	"xtomp/loop/internal/rate"
	"xtomp/loop/internal/realip"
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
	// What fan-out touches comes first, to share cache lines.
	state    state
	dirty    [bulk + 1]bool // it is waiting in that line
	muted    bool           // it gets no more deliveries
	screened bool           // faults are on: see screen.go
	slack    bool           // its socket filled only just now, and may take a little more

	web       bool // web_read_block and web_write_block apply
	poked     bool
	paused    bool
	eof       bool  // no input will follow what is held
	spoke     bool  // it has sent something
	pinged    bool  // it is silent, and has been given a last chance
	counted   bool  // it counts toward max_user_connections
	postponed uint8 // how often a deadline has waited for its input to be read

	out      output.Queue
	d        *Dispatcher
	socket   Socket
	id       uint64
	ws       *webSocket
	identity *auth.Identity
	subs     subscriptions
	work     *pendingWork
	extra    *extra
	seq      uint64         // frames read
	account  memory.Account // has what it keeps for itself

	opened, heard, wrote time.Duration // when it connected, last sent and last took bytes
	beatEvery, patience  time.Duration // its heart-beats: how often ours go out, how long it may be silent
	beaten               time.Duration // when one of ours was last due
	deadline             timers.Timer[*Conn]
}

// extra is the state that few connections ever need, and those keep to their end.
type extra struct {
	screen     Screen
	origin     *realip.Origin
	lag        *pace.Lag
	recent     *pace.Recent
	hoard      *hoard
	rates      *rate.Limiter
	conflation *conflation

	clientID   string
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

// Open adds a client to the loop. web says whether its listener makes it a web client.
func (d *Dispatcher) Open(socket Socket, web bool) *Conn {
	g, now := d.group, d.readClock()
	c := &Conn{
		d: d, socket: socket, id: g.layout.Session(g.connectionIDs.Add(1), d.index), web: web,
		account: memory.Open(&g.Memory, limits.Working), opened: now, heard: now, wrote: now,
	}
	if d.settings.Dialect != "" {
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
		c.ws.gone = true
	}
	c.poke()
	c.d.host.Wake()
}

// Writable says that the socket has room again. A turn must follow.
func (c *Conn) Writable() {
	c.out.Blocked = false
	if c.out.Topical() > 0 {
		c.markDirty(bulk)
	} else {
		c.markDirty(express)
	}
}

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
		d.meter.Spend(stepEffort)
		c.advance()
	}
}

// advance takes every step that the connection was waiting to take.
func (c *Conn) advance() {
	defer c.contain()
	c.sweep()
	if c.state >= flushing {
		c.finishClosing()
		return
	}
	if c.work != nil {
		c.advanceCommit()
		c.releaseAcks()
		c.resume()
	}
	if c.behind() && !c.saturated() {
		c.take(c.decode(nil))
	}
	if c.eof && c.state < ending && !c.waiting() && !c.behind() {
		c.endOfInput()
	}
	if c.state == ending && c.settled() {
		c.retireAll()
	}
	c.sendBatches()
	c.sendReceipts()
	if c.state == ending && c.settled() && c.subs.count() == 0 {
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
	err := c.d.recovered(recover())
	if err == nil {
		return
	}
	c.d.parser = c.d.newParser()
	c.sendBatches()
	if c.state < ending {
		c.cut(err)
		return
	}
	if c.state == ending {
		c.d.group.Sessions.Add(-1) // it will never say goodbye
	}
	if c.state != closed {
		c.state = closed // the orderly way out is what failed
		c.d.post(c.d.index, func(*Dispatcher) { c.free() })
	}
}
