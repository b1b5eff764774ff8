//go:build linux && !xtomp_plain && !poll_opt

package reactor

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

// Kind names the reactor that this build has.
const Kind = "gnet"

// A Reactor is one event loop. [Reactor.Wake], [Reactor.Visit] and [Reactor.Enroll]
// are for any goroutine; everything else here and on its sockets is for the loop itself.
type Reactor struct {
	client *gnet.Client
	turn   func()
	waker  waker
	baton  baton

	tasks    atomic.Int32  // that gnet has been given and may not have done
	lastWait time.Duration // for an event

	watched  map[int32]*Socket // by descriptor: those that the waker's poller knows
	detached map[*Socket]bool  // those that gnet has let go of
	closing  []gnet.Conn       // those that wait for gnet's thread to close them
	iovecs   []unix.Iovec
	tls      tlsBuffers
}

// New returns a reactor that is not running yet.
func New() *Reactor {
	return &Reactor{watched: map[int32]*Socket{}, detached: map[*Socket]bool{}}
}

// Start runs the loop, which calls turn after a wake-up or an alarm, once the
// sockets that were ready have had their turn.
func (r *Reactor) Start(turn func(), log zerolog.Logger) (err error) {
	r.turn = turn
	if err = r.waker.open(); err != nil {
		return err
	}
	if err = r.startGnet(log); err != nil {
		r.waker.close()
		return fmt.Errorf("starting an event loop: %w", err)
	}
	r.setOpen(true)
	if err = r.waker.register(r.client); err != nil {
		r.Stop()
		r.Close()
	}
	return err
}

func (r *Reactor) setOpen(open bool) {
	r.baton.mutex.Lock()
	defer r.baton.mutex.Unlock()
	r.baton.open = open
}

// gnetLogger is held while gnet's global logger is not the program's own.
var gnetLogger sync.Mutex

// startGnet starts gnet's loop. A new client makes its logger the global one and
// announces itself there, so the program's own is put back once it has.
func (r *Reactor) startGnet(log zerolog.Logger) (err error) {
	gnetLogger.Lock()
	defer gnetLogger.Unlock()
	defer logging.SetDefaultLoggerAndFlusher(logging.GetDefaultLogger(), logging.GetDefaultFlusher())
	r.client, err = gnet.NewClient(events{r: r}, gnet.WithLogger(gnetLog{log}), gnet.WithReadBufferCap(readSize))
	if err != nil {
		return err
	}
	return r.client.Start()
}

// Stop ends the loop and closes its sockets without telling their peers. No
// Enroll may be under way. Wake stays harmless until [Reactor.Close].
func (r *Reactor) Stop() {
	r.setOpen(false)
	r.beginTask()       // it never ends
	_ = r.client.Stop() // its only error is the one that stopped the loop
	for s := range r.detached {
		s.Close()
	}
}

// Close frees a stopped reactor. Nobody may call Wake afterwards.
func (r *Reactor) Close() { r.waker.close() }

// Now returns the time.
func (r *Reactor) Now() time.Time { return time.Now() }

// SetAlarm asks for a turn after so long, in place of any earlier request.
func (r *Reactor) SetAlarm(after time.Duration) { r.waker.setAlarm(after) }

// Enroll moves a TCP or unix connection onto the loop, and calls open there
// before any input. It closes c whatever happens. It waits for the loop, so a
// loop must not call it.
func (r *Reactor) Enroll(c net.Conn, open func(*Socket) Peer) error {
	defer r.beginTask()()
	e := &enrolment{open: open}
	if _, err := r.client.EnrollContext(c, e); err != nil {
		return err
	}
	if !e.opened {
		return errors.New("epoll refused the socket")
	}
	return nil
}

type enrolment struct {
	open   func(*Socket) Peer
	opened bool
}

// events receives gnet's callbacks.
type events struct {
	*gnet.BuiltinEventEngine
	r *Reactor
}

func (e events) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	switch context := c.Context().(type) {
	case *waker:
		context.err = context.install(c)
	case *enrolment:
		e.r.enter()
		defer e.r.leave()
		s := e.r.newSocket(c)
		c.SetContext(s)
		s.peer, context.opened = context.open(s), true
	}
	return nil, gnet.None
}

func (e events) OnTraffic(c gnet.Conn) gnet.Action {
	// Taking everything keeps gnet's own unbounded buffer empty.
	in, _ := c.Next(-1)
	s, _ := c.Context().(*Socket)
	busy := e.r.handle(s, in)
	if !busy {
		e.r.awaitEvent()
	}
	return gnet.None
}

// handle takes input for a socket, or with none the waker's event. It reports
// whether it has seen that more events are waiting.
func (r *Reactor) handle(s *Socket, in []byte) (busy bool) {
	r.enter()
	defer r.leave()
	if s == nil {
		r.woken()
	} else if s.conn != nil {
		s.peer.Received(in)
	}
	return r.turnIfQuiet()
}

func (e events) OnClose(c gnet.Conn, _ error) gnet.Action {
	if s, ok := c.Context().(*Socket); ok {
		e.r.enter()
		defer e.r.leave()
		if s.conn != nil && e.r.baton.open {
			s.detach()
			s.peer.Ended()
		}
	}
	return gnet.None
}

// gnetLog passes on gnet's errors. Its other lines describe its own start and
// stop, and events for sockets that we closed earlier in the same batch.
type gnetLog struct{ log zerolog.Logger }

func (gnetLog) Debugf(string, ...any)               {}
func (gnetLog) Infof(string, ...any)                {}
func (gnetLog) Warnf(string, ...any)                {}
func (g gnetLog) Errorf(format string, args ...any) { g.log.Error().Msgf("gnet: "+format, args...) }
func (g gnetLog) Fatalf(format string, args ...any) { g.Errorf(format, args...) }
