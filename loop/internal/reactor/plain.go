//go:build !linux || xtomp_plain || poll_opt

package reactor

import (
	"net"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// Kind names the reactor that this build has.
const Kind = "plain"

// A Reactor is one event loop: a goroutine, to which each socket's own
// goroutines report. [Reactor.Wake] and [Reactor.Enroll] are for any goroutine;
// everything else here and on its sockets is for the loop itself.
type Reactor struct {
	events     chan func()
	wake       chan struct{}
	alarm      *time.Timer
	quit, gone chan struct{}

	sockets map[*Socket]bool
	helpers sync.WaitGroup // the sockets' goroutines
	tls     tlsBuffers
}

// New returns a reactor that is not running yet.
func New() *Reactor {
	return &Reactor{
		events: make(chan func(), 256), wake: make(chan struct{}, 1), alarm: time.NewTimer(0),
		quit: make(chan struct{}), gone: make(chan struct{}), sockets: map[*Socket]bool{},
	}
}

// Start runs the loop, which calls turn after a wake-up or an alarm, once the
// sockets that were ready have had their turn.
func (r *Reactor) Start(turn func(), _ zerolog.Logger) error {
	go r.run(turn)
	return nil
}

func (r *Reactor) run(turn func()) {
	defer close(r.gone)
	for {
		select {
		case event := <-r.events:
			event()
			continue
		case <-r.wake:
		case <-r.alarm.C:
		case <-r.quit:
			return
		}
		for range len(r.events) {
			(<-r.events)()
		}
		turn()
	}
}

// post has an event run on the loop, unless that has stopped.
func (r *Reactor) post(event func()) {
	select {
	case r.events <- event:
	case <-r.quit:
	}
}

// Stop ends the loop and closes its sockets without telling their peers. No
// Enroll may be under way.
func (r *Reactor) Stop() {
	close(r.quit)
	<-r.gone
	for s := range r.sockets {
		_ = s.conn.Close()
	}
	r.helpers.Wait()
}

// Close frees a stopped reactor.
func (r *Reactor) Close() { r.alarm.Stop() }

// Now returns the time.
func (r *Reactor) Now() time.Time { return time.Now() }

// Wake asks for a turn. It never blocks, and several calls may share one turn.
func (r *Reactor) Wake() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Visit declines, so that only the loop's own goroutine runs it.
func (r *Reactor) Visit(func()) bool { return false }

// SetAlarm asks for a turn after so long, in place of any earlier request.
func (r *Reactor) SetAlarm(after time.Duration) { r.alarm.Reset(after) }

// Enroll moves a connection onto the loop, and calls open there before any
// input. It waits for the loop, so a loop must not call it.
func (r *Reactor) Enroll(c net.Conn, open func(*Socket) Peer) error {
	opened := make(chan struct{})
	r.post(func() {
		defer close(opened)
		s := &Socket{r: r, conn: c, in: make([]byte, plainBuffer)}
		r.sockets[s] = true
		s.peer = open(s)
		s.read()
	})
	<-opened
	return nil
}

// Pipe returns the two ends of a connection within the process. Either can be enrolled.
func Pipe() (near, far net.Conn, err error) {
	near, far = net.Pipe()
	return near, far, nil
}
