package load

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/goleak"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/wire"
	"xtomp/internal/bare"
	"xtomp/internal/client"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient is a timeout that only a hang can reach, and hasty one that a test waits out.
const patient, hasty = time.Minute, time.Second

func target(address string, p wire.Protocol, timeout time.Duration) Target {
	e := []link.Endpoint{{Address: client.Address{Scheme: "tcp", Host: address}}}
	return Target{Protocol: p, Publish: e, Subscribe: e, Greetings: []wire.Greeting{{}}, Timeout: timeout, PIDs: []int{os.Getpid()}, Threads: 2}
}

func small(t *testing.T, kind string) Scenario {
	s, err := NewScenario(kind)
	if err != nil {
		t.Fatal(err)
	}
	s.Publishers, s.Subscribers = min(s.Publishers, 3), min(s.Subscribers, 3)
	s.Topics, s.Stalled = min(s.Topics, 20), min(s.Stalled, 2)
	s.Warmup, s.Duration = 0, 100*time.Millisecond
	return s
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func startNATS(t *testing.T, o server.Options) string {
	o.Host, o.Port, o.NoSigs = "127.0.0.1", server.RANDOM_PORT, true
	s, err := server.NewServer(&o)
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(patient) {
		t.Fatal("NATS did not start")
	}
	return s.Addr().String()
}

func TestScenariosOnNATS(t *testing.T) {
	nats := target(startNATS(t, server.Options{}), wire.NATS{}, patient)
	for name, c := range map[string]struct {
		kind   string
		adjust func(*Scenario)
		copies uint64
	}{
		"fanout":        {Fanout, func(s *Scenario) { s.Publishers, s.DistinctIDs = 2, true }, 3},
		"fixed rate":    {Fanout, func(s *Scenario) { s.Rate = 1000 }, 3},
		"one in flight": {Fanout, func(s *Scenario) { s.Subscribers, s.Window = 1, 1 }, 1},
		"flat out":      {Fanout, func(s *Scenario) { s.FlatOut, s.Duration = true, 20*time.Millisecond }, 3},
		"large":         {Fanout, func(s *Scenario) { s.Size = 600_000 }, 3},
		"quiet":         {Fanout, func(s *Scenario) { s.Subscribers, s.QuietRate = 1, 1000 }, 1},
		"fanin":         {Fanin, nil, 1},
		"topics":        {Topics, func(s *Scenario) { s.Publishers = 2 }, 1},
		"queue":         {Queue, nil, 1},
		"request":       {Request, nil, 1},
		"idle":          {Idle, nil, 3},
		"churn":         {Churn, nil, 0},
		"stalled":       {Stalled, nil, 3},
	} {
		t.Run(name, func(t *testing.T) {
			s := small(t, c.kind)
			if c.adjust != nil {
				c.adjust(&s)
			}
			r := Run(t.Context(), s, nats)
			if r.Failure() != "" || r.Delivered != r.Sent*c.copies || r.Measured <= 0 || r.Cost.Peak <= 0 {
				t.Errorf("got %+v", r)
			}
		})
	}
}

// tamper relays between clients and a broker, and passes each subscriber's
// frames through edit, numbered from the first MESSAGE.
func tamper(t *testing.T, broker string, edit func(n int, frame []byte) []byte) string {
	l := listen(t)
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", broker)
			if err != nil {
				near.Close()
				return
			}
			go func() {
				defer far.Close()
				_, _ = far.(*net.TCPConn).ReadFrom(near)
			}()
			go func() {
				defer near.Close()
				frames := bufio.NewReader(far)
				for n := -2; ; n++ { // CONNECTED and RECEIPT come first
					frame, err := frames.ReadBytes(0)
					if err != nil {
						return
					}
					_, _ = near.Write(edit(n, frame))
				}
			}()
		}
	}()
	return l.Addr().String()
}

func TestBrokenPromisesAreFound(t *testing.T) {
	var held []byte
	for name, c := range map[string]struct {
		// first and second are what is sent in place of the first two messages.
		first, second func(frame []byte) []byte
		want          Faults
		wantError     string
	}{
		"none":   {},
		"loss":   {first: func([]byte) []byte { return nil }, want: Faults{Lost: 1}},
		"repeat": {second: func(f []byte) []byte { return append(f, f...) }, want: Faults{Repeated: 1}},
		"swap": {
			first:  func(f []byte) []byte { held = f; return nil },
			second: func(f []byte) []byte { return append(f, held...) },
			want:   Faults{Reordered: 1},
		},
		"damage": {
			second: func(f []byte) []byte { return append(bytes.Replace(f, []byte("xyzabc"), []byte("xyzABC"), 1), f...) },
			want:   Faults{Damaged: 1},
		},
		"cut": {
			second:    func([]byte) []byte { return []byte("ERROR\nmessage:slow consumer\n\n\x00") },
			wantError: `subscriber 1: the broker sent ERROR "slow consumer"`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			loop := listen(t)
			go func() { _ = bare.Serve(loop) }()
			relay := tamper(t, loop.Addr().String(), func(n int, frame []byte) []byte {
				if edit := map[int]func([]byte) []byte{0: c.first, 1: c.second}[n]; edit != nil {
					return edit(frame)
				}
				return frame
			})
			timeout := patient
			if c.want.Lost > 0 {
				timeout = 2 * hasty
			}
			s := small(t, Fanout)
			s.Subscribers, s.Duration = 1, time.Second
			r := Run(t.Context(), s, target(relay, wire.Bare{}, timeout))
			if r.Faults != c.want || !strings.HasPrefix(r.Error, c.wantError) || (r.Error == "") != (c.wantError == "") {
				t.Errorf("got %v and error %q, want %v and %q", r.Faults, r.Error, c.want, c.wantError)
			}
			if failed := r.Failure() != ""; failed != (name != "none") {
				t.Errorf("failed: %v", failed)
			}
		})
	}
}

func TestTroubleIsNamedAndNeverHangs(t *testing.T) {
	guarded := startNATS(t, server.Options{Username: "user", Password: "right"})
	closed := listen(t)
	closed.Close()
	gone := target(guarded, wire.NATS{}, patient)
	intruder := gone
	intruder.Greetings = []wire.Greeting{{Login: "user", Passcode: "wrong"}}
	gone.PIDs = []int{1 << 27}
	for _, c := range []struct {
		target     Target
		kind, want string
	}{
		{target: target(closed.Addr().String(), wire.STOMP{}, patient), want: "cannot reach tcp://127.0.0.1"},
		{target: target(listen(t).Addr().String(), wire.STOMP{}, hasty/4), want: "did not answer within 250ms"},
		{target: intruder, want: "Authorization Violation"},
		{target: target(guarded, wire.STOMP{}, patient), want: "not STOMP"},
		{target: target(guarded, wire.NATS{}, patient), kind: Depth, want: "stores nothing"},
		{target: gone, want: "cannot measure process"},
	} {
		if r := Run(t.Context(), small(t, cmp.Or(c.kind, Fanout)), c.target); !strings.Contains(r.Error, c.want) {
			t.Errorf("got %q, want %q", r.Error, c.want)
		}
	}
}

func TestInterruptEndsARun(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	nats := target(startNATS(t, server.Options{}), wire.NATS{}, patient)
	nats.Progress = func(Sample) { interrupt() }
	s := small(t, Fanout)
	s.Duration = time.Hour
	if r := Run(ctx, s, nats); r.Error != "interrupted" || r.Faults != (Faults{}) {
		t.Errorf("got %q with %v", r.Error, r.Faults)
	}
}
