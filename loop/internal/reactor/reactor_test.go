package reactor

import (
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

// Each test here pins something that the reactor relies on gnet to do, or that
// it does in gnet's stead. They are the ones to watch when gnet is upgraded.
// The plain reactor must pass them too.

const patience = 30 * time.Second

// A rig is a running reactor, with a way to run code on its loop.
type rig struct {
	*Reactor
	t     *testing.T
	jobs  chan func()
	later func() // set on the loop, for its next turn
	stop  func()
}

func start(t *testing.T) *rig {
	r := &rig{Reactor: New(), t: t, jobs: make(chan func(), 1)}
	must(t, r.Start(func() {
		if job := r.later; job != nil {
			r.later = nil
			job()
		}
		if len(r.jobs) > 0 {
			(<-r.jobs)()
		}
	}, zerolog.Nop()))
	r.stop = sync.OnceFunc(func() { r.Stop(); r.Close() })
	t.Cleanup(r.stop)
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatalf("still waiting for %s", what)
		panic("unreachable")
	}
}

// do runs a job on the loop and waits for it.
func (r *rig) do(job func() error) {
	r.t.Helper()
	done := make(chan error, 1)
	r.jobs <- func() { done <- job() }
	r.Wake()
	must(r.t, await(r.t, "a turn", done))
}

// A probe is a peer that records what it is told.
type probe struct {
	*Socket
	client          *net.TCPConn
	input           chan string
	ended, writable chan struct{}
}

func newProbe(client *net.TCPConn) *probe {
	return &probe{client: client, input: make(chan string, 4096), ended: make(chan struct{}), writable: make(chan struct{}, 4096)}
}

func (p *probe) Received(in []byte) { p.input <- string(in) }
func (p *probe) Ended()             { close(p.ended) }
func (p *probe) Writable()          { p.writable <- struct{}{} }

func (p *probe) expect(t *testing.T, want string) {
	t.Helper()
	var got strings.Builder
	for got.Len() < len(want) {
		got.WriteString(await(t, "input", p.input))
	}
	if got.String() != want {
		t.Fatalf("received %.80q, want %.80q", got.String(), want)
	}
}

func (p *probe) say(t *testing.T, text string) {
	t.Helper()
	_, err := io.WriteString(p.client, text)
	must(t, err)
}

func tcpPair(t *testing.T) (client, server *net.TCPConn) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer l.Close()
	client, err = net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	must(t, client.SetDeadline(time.Now().Add(patience)))
	server, err = l.AcceptTCP()
	must(t, err)
	return client, server
}

func (r *rig) enroll(client, server *net.TCPConn) *probe {
	p := newProbe(client)
	must(r.t, r.Enroll(server, func(s *Socket) Peer { p.Socket = s; return p }))
	return p
}

func (r *rig) connect() *probe { return r.enroll(tcpPair(r.t)) }

// settle returns once the loop has handled every socket that was ready.
func (r *rig) settle() {
	sentinel := r.connect()
	sentinel.say(r.t, "x")
	sentinel.expect(r.t, "x")
	r.do(func() error { return nil })
}

// gnet closes a connection whose read fails, so the waker's stand-in must never run dry.
func TestNoWakeUpIsLost(t *testing.T) {
	r, turns := start(t), 0
	for range 5000 {
		r.do(func() error { turns++; return nil })
	}
	if turns != 5000 {
		t.Errorf("%d jobs ran", turns)
	}
}

// gnet's own task queue can keep sockets waiting for as long as it has tasks.
func TestABusyLoopStillReads(t *testing.T) {
	r := start(t)
	p := r.connect()
	var again func()
	again = func() {
		r.later = again
		r.Wake()
	}
	r.do(func() error { again(); return nil })
	p.say(t, "heard")
	p.expect(t, "heard")
}

func TestAlarmReplacesTheOneBefore(t *testing.T) {
	r, rang := start(t), make(chan bool, 1)
	for _, after := range []time.Duration{20 * time.Millisecond, 0, -time.Second} {
		due := time.Now().Add(after)
		var check func()
		check = func() {
			if time.Now().Before(due) {
				r.later = check // a spare turn, left by a wake-up
			} else {
				rang <- true
			}
		}
		r.do(func() error {
			r.SetAlarm(time.Hour)
			r.SetAlarm(after)
			r.later = check
			return nil
		})
		await(t, "the alarm", rang)
	}
}

func TestOpenPrecedesInputThatWasWaiting(t *testing.T) {
	client, server := tcpPair(t)
	_, err := io.WriteString(client, "early")
	must(t, err)
	p := start(t).enroll(client, server)
	p.expect(t, "early")
}

func TestStopClosesEverySocketAndTellsNoPeer(t *testing.T) {
	r := start(t)
	open, paused, detached := r.connect(), r.connect(), r.connect()
	r.do(func() error { return paused.Pause(true) })
	must(t, detached.client.CloseWrite())
	await(t, "the end of input", detached.ended)
	r.stop()
	for _, p := range []*probe{open, paused, detached} {
		if _, err := p.client.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("a client read %v", err)
		}
	}
	if open.hasEnded() || paused.hasEnded() {
		t.Error("a peer was told")
	}
}

func (p *probe) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}
