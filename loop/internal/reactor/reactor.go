// Package reactor runs one event loop on gnet, and is the only place that
// knows what gnet cannot do.
//
// gnet waits on the sockets and reads them. It cannot pause a socket, say when
// one has room again, survive a half-close, keep a timer or take ordered work
// from other goroutines, so a [Reactor] adds those. It also leaves accepting
// to the caller, because gnet's own acceptor stops for good when descriptors
// run out.
package reactor

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"
)

// A Peer is told what happens to a socket. All calls are on the loop.
type Peer interface {
	// Received hands over input, which is valid and may be changed only during the call.
	Received(in []byte)
	// Ended says that no more input will come. The socket may still take output.
	Ended()
	// Writable says that a socket which took less than it was offered has room.
	Writable()
}

// A Reactor is one event loop. [Reactor.Wake] and [Reactor.Enroll] are for any
// goroutine; everything else here and on its sockets is for the loop itself.
type Reactor struct {
	client *gnet.Client
	turn   func()
	bell   bell
	woken  atomic.Bool // a turn is on its way, so Wake need not ring again

	watched  map[int32]*Socket // by descriptor: those that the bell's poller knows
	detached map[*Socket]bool  // those that gnet has let go of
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
	if err = r.bell.open(); err != nil {
		return err
	}
	r.client, err = gnet.NewClient(events{r: r}, gnet.WithLogger(gnetLog{log}), gnet.WithReadBufferCap(readSize))
	if err == nil {
		err = r.client.Start()
	}
	if err != nil {
		r.bell.close()
		return fmt.Errorf("starting an event loop: %w", err)
	}
	if err = r.bell.hang(r.client); err != nil {
		r.Stop()
		r.Close()
	}
	return err
}

// readSize is the most that one read brings in.
const readSize = 64 << 10

// Stop ends the loop and closes its sockets without telling their peers. No
// Enroll may be under way. Wake stays harmless until [Reactor.Close].
func (r *Reactor) Stop() {
	r.bell.stopping.Store(true)
	_ = r.client.Stop() // its only error is the one that stopped the loop
	for s := range r.detached {
		s.Close()
	}
}

// Close frees a stopped reactor. Nobody may call Wake afterwards.
func (r *Reactor) Close() { r.bell.close() }

// Now returns the time.
func (r *Reactor) Now() time.Time { return time.Now() }

// Wake asks for a turn. It never blocks, and several calls may share one turn.
func (r *Reactor) Wake() {
	if !r.woken.Load() && r.woken.CompareAndSwap(false, true) {
		r.bell.ring()
	}
}

// SetAlarm asks for a turn after so long, in place of any earlier request.
func (r *Reactor) SetAlarm(after time.Duration) { r.bell.setAlarm(after) }

// Enroll moves a TCP or unix connection onto the loop, and calls open there
// before any input. It closes c whatever happens. It waits for the loop, so a
// loop must not call it.
func (r *Reactor) Enroll(c net.Conn, open func(*Socket) Peer) error {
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
	case *bell:
		context.err = context.install(c)
	case *enrolment:
		s := e.r.newSocket(c)
		c.SetContext(s)
		s.peer, context.opened = context.open(s), true
	}
	return nil, gnet.None
}

func (e events) OnTraffic(c gnet.Conn) gnet.Action {
	// Taking everything keeps gnet's own unbounded buffer empty.
	in, _ := c.Next(-1)
	if s, ok := c.Context().(*Socket); ok {
		s.peer.Received(in)
		return gnet.None
	}
	r := e.r
	for _, event := range r.bell.poll() {
		if s := r.watched[event.Fd]; s != nil {
			s.armed = false
			s.peer.Writable()
		}
	}
	r.woken.Store(false)
	r.turn()
	return gnet.None
}

func (e events) OnClose(c gnet.Conn, _ error) gnet.Action {
	if s, ok := c.Context().(*Socket); ok && s.conn != nil && !e.r.bell.stopping.Load() {
		s.detach()
		s.peer.Ended()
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
