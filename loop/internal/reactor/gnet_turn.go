//go:build linux && !xtomp_plain && !poll_opt

package reactor

import (
	"sync"
	"sync/atomic"
)

// Waking a thread takes longer than all else that a lone message needs. So a turn
// follows the last ready socket at once, with no trip through the poller, and
// another loop's thread may run a short turn here in place of waking this one.

// A baton is the right to run a loop, and the requests for a turn on it.
type baton struct {
	mutex sync.Mutex // taken once for each event, and nearly always free
	open  bool       // the loop has started and not stopped
	home  bool       // the holder is gnet's thread, and gnet is using no socket
	state atomic.Uint32
}

// The bits of a baton's state. Whoever clears held looks at wanted afterwards.
const (
	wanted    uint32 = 1 << iota // a turn has been asked for
	held                         // somebody is running the loop
	signalled                    // gnet's thread is being woken
)

// Wake asks for a turn. It never blocks, and several calls may share one turn.
func (r *Reactor) Wake() {
	if state := &r.baton.state; state.Load()&wanted == 0 {
		was := state.Or(wanted)
		if was&held == 0 {
			r.signal()
		}
	}
}

func (r *Reactor) signal() {
	was := r.baton.state.Or(signalled)
	if was&signalled == 0 {
		r.waker.signal()
	}
}

// Visit runs a function as if on the loop, in place of a turn, unless the loop is
// busy. It reports whether it did. Any goroutine may call it.
func (r *Reactor) Visit(run func()) bool {
	b := &r.baton
	free := b.state.Load() == 0 && b.mutex.TryLock()
	if !free {
		return false
	}
	defer r.leave()
	b.state.Or(held)
	if b.open {
		run()
	}
	return b.open
}

// enter begins an event on gnet's thread.
func (r *Reactor) enter() {
	r.baton.mutex.Lock()
	r.baton.state.Or(held)
}

func (r *Reactor) leave() {
	b := &r.baton
	was, closing := b.state.And(^held), len(r.closing) > 0
	b.home = false
	b.mutex.Unlock()
	if was&wanted != 0 || closing {
		r.signal()
	}
}

// turnIfQuiet gives the turns that are wanted, unless sockets are waiting to be read.
// Those go first, so that a turn has all their input to work on together.
func (r *Reactor) turnIfQuiet() (busy bool) {
	// The poller cannot show gnet's own tasks once gnet has heard of them, so it must get its turn.
	const most = 4
	for i := 0; i < most && r.baton.state.Load() == wanted|held; i++ {
		if r.waker.socketsReady() {
			return true
		}
		r.baton.state.And(^wanted)
		r.turn()
	}
	return r.baton.state.Load()&wanted != 0
}

// woken is the event of the waker.
func (r *Reactor) woken() {
	r.baton.home = true
	for _, conn := range r.closing {
		closeNow(conn)
	}
	r.closing = nil
	for _, event := range r.waker.poll() {
		if s := r.watched[event.Fd]; s != nil {
			s.armed = false
			s.peer.Writable()
		}
	}
	// Clearing these before the poll would let it swallow the signal of a later request.
	r.baton.state.And(^(wanted | signalled))
	r.turn()
}
