package dispatch

import (
	"slices"
	"time"

	"xtomp/frame"
	"xtomp/internal/auth"
	"xtomp/internal/fifo"
	"xtomp/internal/timers"
)

// A state is how far a connection has come. It only ever rises.
type state uint8

const (
	greeting  state = iota // waiting for CONNECT
	loggingIn              // its password is being checked off the loop
	open
	ending    // taking no more frames; waiting for those it took to settle
	flushing  // its last frame is in the output
	lingering // all is written; waiting for the client to close
	closed
)

// A Conn is one client. An idle one is kept small: what only a busy client
// needs is in a session, which it holds for just that long.
type Conn struct {
	// What fan-out touches comes first, to share cache lines.
	out     fifo.Queue[entry]
	pending int // bytes in out that count toward max_pending
	state   state
	version frame.Version
	dirty   [bulk + 1]bool // it is waiting in that line
	blocked bool           // the socket is full
	wary    bool           // it has been full since its output was last empty
	slack   bool           // it filled only just now, and may take a little more
	muted   bool           // it gets no more deliveries
	broken  bool           // a write failed, so output is thrown away
	stale   bool           // out has entries of subscriptions that have ended

	web    bool // web_read_block and web_write_block apply
	poked  bool
	paused bool
	eof    bool // no input will follow what is held
	spoke  bool // it has sent something
	pinged bool // it is silent, and has been given a last chance

	d        *Dispatcher
	socket   Socket
	id       uint64
	ws       *webSocket
	identity *auth.Identity
	subs     subscriptions
	session  *session
	lag      *lag

	seq     uint64 // frames read
	offset  int    // bytes of the first frame in out that are written
	replies int    // the part of pending that is not messages
	lent    int    // the part of pending that queues still hold
	replay  int    // bytes of history in out, which are no part of pending
	charged int    // its own memory, as the budget knows it

	opened, heard, wrote time.Duration // when it connected, last sent and last took bytes
	beatEvery, patience  time.Duration // its heart-beats: how often ours go out, how long it may be silent
	beaten               time.Duration // when one of ours was last due
	deadline             timers.Timer[*Conn]
}

// Open adds a client to the loop. web says whether its listener makes it a web client.
func (d *Dispatcher) Open(socket Socket, web bool) *Conn {
	d.readClock()
	// An id tells which loop has the connection.
	id := d.group.connectionIDs.Add(1)*uint64(len(d.group.loops)) + uint64(d.index)
	c := &Conn{d: d, socket: socket, id: id, web: web, opened: d.now, heard: d.now, wrote: d.now}
	c.deadline.Value = c
	d.conns[id] = c
	d.counts.Opened++
	c.schedule()
	if d.alarm <= d.now || c.deadline.Due() < d.alarm {
		d.host.Wake()
	}
	return c
}

// connsWhere returns the loop's connections that pass a test, oldest first, so
// that what is done to them does not depend on the order of a map.
func (d *Dispatcher) connsWhere(test func(*Conn) bool) (found []*Conn) {
	for _, c := range d.conns {
		if test(c) {
			found = append(found, c)
		}
	}
	slices.SortFunc(found, byID)
	return found
}

func (g *Group) loopOf(connection uint64) int { return int(connection % uint64(len(g.loops))) }

// Received takes input from the socket, and may overwrite it.
func (c *Conn) Received(in []byte) {
	d := c.d
	defer d.host.Wake()
	defer c.contain()
	c.heard, c.pinged = d.readClock(), false
	d.counts.BytesIn += uint64(len(in))
	d.reading += writeEffort + len(in)/8
	// A read that slips past the pause of a drain could reach subscribers who have gone.
	if c.state < ending && !c.eof && !d.draining {
		c.take(c.unwrap(in))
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
	c.blocked = false
	if c.pending+c.replay > c.lent+c.replies {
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
	for n := d.poked.Len(); n > 0; n-- {
		c := d.poked.Pop()
		c.poked = false
		d.effort += letterEffort
		c.advance()
	}
}

// advance takes every step that the connection was waiting to take.
func (c *Conn) advance() {
	defer c.contain()
	if c.state >= flushing {
		c.finishClosing()
		return
	}
	if c.session != nil {
		c.decideCommit()
		c.releaseAcks()
		c.resume()
	}
	if c.eof && c.state < ending && !c.waiting() {
		c.endOfInput()
	}
	if c.state == ending && c.settled() {
		c.retireAll()
	}
	c.sendBatches()
	c.sendReceipts()
	if c.state == ending && c.settled() {
		c.sayGoodbye()
	}
	c.endEvent()
}

// endEvent ends every event on a connection.
func (c *Conn) endEvent() {
	c.putSessionAway()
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
