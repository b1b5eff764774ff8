package faults

import (
	"cmp"
	"time"

	"xtomp/internal/memory"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/fanout"
)

// A Socket is one that can also end with a TCP reset.
type Socket interface {
	fanout.Socket
	Reset()
}

// An Edge is the socket of its connection, the peer of its socket, and the
// connection's [dispatch.Screen]. It belongs to their loop.
type Edge struct {
	Socket
	layer   *Layer
	loop    *dispatch.Dispatcher
	conn    *dispatch.Conn
	account memory.Account // has the input and the copies that it holds
	login   string         // as CONNECT gave it

	in   inbound
	out  outbound
	acks ackIndex

	timer *time.Timer
	due   time.Duration // when that rings, on the loop's clock, or 0

	// A severed connection ends for the broker at once, so its messages go back to
	// their queues. Its socket lingers, and ends in the way that the fault chose.
	severed  string        // "reset", "truncate" or "hang"
	lingerTo time.Duration // set once the connection has let go of the socket
	closed   bool
}

// Open is [dispatch.Dispatcher.Open] with an edge in between, which must be the socket's peer.
func (l *Layer) Open(d *dispatch.Dispatcher, s Socket, web bool) (*Edge, *dispatch.Conn) {
	e := &Edge{Socket: s, layer: l, loop: d, account: memory.Open(&l.group.Memory, limits.Working)}
	e.conn = d.Open(e, web)
	e.conn.SetScreen(e)
	l.add(e)
	return e, e.conn
}

// user is the name that rules match. A broker without authentication proves
// none, so there it is the login.
func (e *Edge) user() string { return cmp.Or(e.conn.User(), e.login) }

func (e *Edge) post(do func(*Edge)) {
	e.loop.Post(func(*dispatch.Dispatcher) {
		if !e.closed {
			do(e)
		}
	})
}

// waitsFor reports whether a moment is still to come, and has the edge woken then.
func (e *Edge) waitsFor(moment time.Duration) bool {
	now := e.loop.Clock()
	if moment <= now || e.layer.stopped.Load() {
		return false
	}
	if e.due != 0 && e.due <= moment {
		return true
	}
	e.due = moment
	if e.timer == nil {
		e.timer = time.AfterFunc(moment-now, func() { e.layer.ring(e) })
	} else {
		e.timer.Reset(moment - now)
	}
	return true
}

// wake tries everything that may have been waiting. What must wait on sets the timer again.
func (e *Edge) wake() {
	e.due = 0
	if e.lingerTo != 0 {
		e.linger()
	} else {
		e.conn.Retry()
	}
}

// Writable says that the socket has room again.
func (e *Edge) Writable() {
	if e.lingerTo != 0 {
		e.linger()
	} else {
		e.conn.Writable()
	}
}

// sever ends the connection with no ERROR, after the answers to its earlier frames.
func (e *Edge) sever(how, cause string) {
	if e.severed == "" {
		e.severed = how
		e.conn.Sever(cause)
	}
}

// cutOff is sever with nothing more written. It also ends a hang.
func (e *Edge) cutOff(how, cause string) {
	e.sever(how, cause)
	e.severed, e.out.cutOff = how, true
	e.wake()
}

// CloseWrite ends the output. A severed connection is told that the client has
// gone, and its socket is left as it is for [Edge.Close].
func (e *Edge) CloseWrite() bool {
	if e.severed != "" {
		e.conn.Ended()
		return true
	}
	done, err := e.flushCopy()
	return (done || err != nil) && e.Socket.CloseWrite()
}

// Close closes the socket, or leaves it to linger if it is severed.
func (e *Edge) Close() {
	if e.severed == "" {
		e.free()
		e.Socket.Close()
		return
	}
	const patience = 2 * time.Second
	e.layer.group.Sockets.Add(1) // the connection is about to give its own back
	e.lingerTo = e.loop.Clock() + patience
	e.dropInput()
	_ = e.Socket.Pause(false) // or the client's close goes unseen, until the broker stops
	e.linger()
}

// linger closes a severed socket once the client has what was written before the fault.
func (e *Edge) linger() {
	const poll = 2 * time.Millisecond // nothing says when a socket has sent all
	switch {
	case e.in.ended:
	case e.severed == "hang":
		return
	case e.severed == "reset":
		if e.Unsent() > 0 && e.waitsFor(min(e.lingerTo, e.loop.Clock()+poll)) {
			return
		}
	default:
		done, _ := e.flushCopy() // after an error, the end of input follows
		if done {
			e.Socket.CloseWrite()
		}
		if e.waitsFor(e.lingerTo) {
			return
		}
	}
	e.free()
	e.layer.group.Sockets.Add(-1)
	if e.severed == "reset" {
		e.Reset()
	} else {
		e.Socket.Close()
	}
}

func (e *Edge) free() {
	e.closed = true
	if e.timer != nil {
		e.timer.Stop()
	}
	e.account.Close()
	e.layer.remove(e)
}
