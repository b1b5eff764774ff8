package load

import (
	"bytes"
	"fmt"
	"net"
	"sync"
	"testing"

	"xtomp/bench/internal/wire"
	"xtomp/frame"
)

// An archive is a broker that keeps every message, and replays to each
// subscription what its last or since header asks for. One with neither takes
// all that nobody has taken, now and later, as from a queue.
type archive struct {
	mu     sync.Mutex
	bodies [][]byte
	taken  int
	taker  net.Conn
	acks   map[string]int
	heard  bytes.Buffer // all that clients have sent
}

func startArchive(t *testing.T) (*archive, string) {
	a, l := &archive{acks: map[string]int{}}, listen(t)
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go a.serve(c)
		}
	}()
	return a, l.Addr().String()
}

func (a *archive) serve(c net.Conn) {
	defer c.Close()
	var parser frame.Parser
	buf := make([]byte, 4096)
	for n, err := c.Read(buf); err == nil; n, err = c.Read(buf) {
		a.mu.Lock()
		a.heard.Write(buf[:n])
		a.mu.Unlock()
		for in := buf[:n]; len(in) > 0; {
			f, used, fault := parser.Next(in)
			if in = in[used:]; fault != nil {
				return
			} else if f != nil {
				a.handle(c, f)
			}
		}
	}
}

func (a *archive) handle(c net.Conn, f *frame.Frame) {
	a.mu.Lock()
	defer a.mu.Unlock()
	number := func(name string) (int, bool) {
		value, _ := f.Get(name)
		n, ok := frame.Number(value)
		return int(n), ok
	}
	if _, asked := f.Get("receipt"); asked || f.Command == frame.Connect {
		fmt.Fprint(c, "RECEIPT\n\n\x00")
	}
	switch f.Command {
	case frame.Send:
		a.bodies = append(a.bodies, bytes.Clone(f.Body))
	case frame.Ack:
		id, _ := f.Get("id")
		a.acks[string(id)]++
	case frame.Subscribe:
		if last, ok := number("last"); ok {
			a.replay(c, len(a.bodies)-last)
		} else if since, ok := number("since"); ok {
			a.replay(c, since+1)
		} else {
			a.taker = c
		}
	}
	if a.taker != nil {
		a.replay(a.taker, a.taken)
		a.taken = len(a.bodies)
	}
}

func (a *archive) replay(c net.Conn, from int) {
	for id := from; id < len(a.bodies); id++ {
		fmt.Fprintf(c, "MESSAGE\nmessage-id:%d\nack:%[1]d\ncontent-length:%d\n\n%s\x00", id, len(a.bodies[id]), a.bodies[id])
	}
}

func TestResumeGetsTheHistoryToEveryone(t *testing.T) {
	for _, since := range []bool{false, true} {
		_, address := startArchive(t)
		s := small(t, Resume)
		s.Messages, s.Since = 150, since
		if r := Run(t.Context(), s, target(address, wire.STOMP{}, patient)); r.Failure() != "" || r.Delivered != 3*150 || r.Rate <= 0 {
			t.Errorf("with since %v, got %+v", since, r)
		}
	}
}

func TestDepthDrainsWhatItFilled(t *testing.T) {
	a, address := startArchive(t)
	s := small(t, Depth)
	s.Messages = 150
	r := Run(t.Context(), s, target(address, wire.STOMP{}, patient))
	if r.Failure() != "" || r.Delivered != 150 || len(r.Phases) != 3 {
		t.Errorf("got %+v", r)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	for id := range s.Messages {
		if n := a.acks[fmt.Sprint(id)]; n != 1 {
			t.Errorf("message %d was acknowledged %d times", id, n)
		}
	}
}
