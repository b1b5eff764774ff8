package looptest_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/goleak"

	"xtomp/conf"
	"xtomp/internal/stomptest"
	"xtomp/loop/looptest"
)

// These are the two goroutines that docs/embedding.md names.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m,
		goleak.IgnoreAnyFunction("github.com/panjf2000/ants/v2.(*poolCommon).purgeStaleWorkers"),
		goleak.IgnoreAnyFunction("github.com/panjf2000/ants/v2.(*poolCommon).ticktock"))
}

// A standIn is the test of an example. Where a test would fail, it panics.
type standIn struct {
	testing.TB
	cleanups []func()
}

var t = new(standIn)

func (*standIn) Helper()                           {}
func (*standIn) Logf(string, ...any)               {}
func (*standIn) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*standIn) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (s *standIn) Cleanup(f func())                { s.cleanups = append(s.cleanups, f) }

func (s *standIn) end() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	s.cleanups = nil
}

func connect(addr string) *stomptest.Client { return stomptest.Dial(t, addr).Connect() }

// failure returns the message with which a test would have failed.
func failure(test func(testing.TB)) (message string) {
	s := new(standIn)
	defer s.end()
	defer func() { message = fmt.Sprint(recover()) }()
	test(s)
	return ""
}

func TestFailuresNameTheirCause(t *testing.T) {
	for want, test := range map[string]func(testing.TB){
		`did you mean "compat"`: func(t testing.TB) { looptest.Start(t, "compot on;") },
		"destination unknown":   func(t testing.TB) { looptest.Start(t).Publish("/nowhere", "") },
		"msg flup":              func(t testing.TB) { looptest.Start(t).Publish("/queue/a", strings.Repeat("x", 2<<20)) },
		`"name:value"`:          func(t testing.TB) { looptest.Start(t).Publish("/queue/a", "", "priority", "7") },
		"is a topic":            func(t testing.TB) { looptest.Start(t).Queued("/topic/a") },
		"send no MESSAGE":       func(t testing.TB) { looptest.Start(t).Await("MESSAGE", "", 1) },
		"needs latency":         func(t testing.TB) { looptest.Start(t).AddFault(conf.Fault{On: "send", Do: "delay"}) },
		`"destination":"/queue/jbos" "receipt":"confirm-1"] "a job"`: func(t testing.TB) {
			b := looptest.Start(t)
			stomptest.Dial(t, b.Addr).Connect().Send("/queue/jbos", "a job")
			b.Patience = time.Millisecond
			b.Await("SEND", "/queue/jobs", 1)
		},
	} {
		if got := failure(test); !strings.Contains(got, want) {
			t.Errorf("want %s in: %s", want, got)
		}
	}
}

func TestPublishPassesLoginsAndFaults(t *testing.T) {
	for _, directives := range []string{"", "dialect rabbitmq;", "login a; passcode b;", "secret s;", "account { name a; passcode b; read /x; }"} {
		b := looptest.Start(t, directives, "fault { on send; do reset; } fault { on connect; do error; }")
		b.Advance(time.Hour)
		b.Publish("/queue/a", "a\x00b")
		if queued, frames := b.Queued("/queue/a"), b.Frames("", ""); !slices.Equal(queued, []string{"a\x00b"}) || len(frames) > 0 {
			t.Errorf("with %q, %q is queued and %v recorded", directives, queued, frames)
		}
	}
}

// Were the delays to add up, two messages would be due only after two hours.
func TestDelaysOverlapInBothDirections(t *testing.T) {
	for _, on := range []string{"send", "deliver"} {
		b := looptest.Start(t, "fault { on "+on+"; do delay; latency 1h; }")
		subscriber := stomptest.Dial(t, b.Addr).Connect("heart-beat:60000,0").Subscribe("0", "/topic/a")
		c := stomptest.Dial(t, b.Addr).Connect()
		b.Advance(0)
		for _, body := range []string{"1", "2", "3"} {
			// Only its charge shows that a delayed frame has arrived.
			before := b.Loop().MemoryUsed()
			c.Write(stomptest.Send("/topic/a", body))
			for deadline := time.Now().Add(stomptest.Patience); b.Loop().MemoryUsed() <= before; b.Advance(0) {
				if time.Now().After(deadline) {
					t.Fatalf("on %s, message %s is not charged", on, body)
				}
			}
		}
		if b.Advance(59 * time.Minute); on == "send" && len(b.Frames("SEND", "")) > 0 {
			t.Error("the frames were not held")
		}
		b.Advance(61*time.Minute - time.Second)
		subscriber.Messages("1", "2", "3")
		subscriber.Sync() // its silence of two hours is not held against it
	}
}

func TestAdvanceEndsABackOff(t *testing.T) {
	b := looptest.Start(t)
	b.Publish("/queue/a", "poison")
	c := stomptest.Dial(t, b.Addr).Connect().Subscribe("0", "/queue/a", "ack:client")
	for range 40 { // which would take over two minutes
		c.Do("NACK", "id:"+c.Message("poison").Get("ack"))
		b.Advance(5 * time.Second)
	}
	c.Message("poison", "delivery-count:41")
}

func TestAdvanceLetsOneWaitLeadToAnother(t *testing.T) {
	b := looptest.Start(t, "compat on; fault { on deliver; do delay; latency 10m; }")
	c := stomptest.Dial(t, b.Addr).Connect().Subscribe("0", "/queue/a")
	b.Publish("/queue/a", "tick", "AMQ_SCHEDULED_PERIOD:600000", "AMQ_SCHEDULED_REPEAT:2")
	b.Advance(41 * time.Minute)
	c.Messages("tick", "tick", "tick")
}

func TestQueuedIsEmptyForAQueueThatWasNeverUsed(t *testing.T) {
	if queued := looptest.Start(t).Queued("/queue/a"); len(queued) > 0 {
		t.Errorf("it holds %q", queued)
	}
}

func TestFaultsCarryOnOverARestart(t *testing.T) {
	b := looptest.Start(t, "fault { on connect; after 1; times 2; do error; }")
	refused := func() {
		c := stomptest.Dial(t, b.Addr)
		c.Write("CONNECT\n\n\x00")
		c.Refused("general")
	}
	stomptest.Dial(t, b.Addr).Connect().Close()
	refused()
	b.Restart()
	refused()
	b.Restart()
	stomptest.Dial(t, b.Addr).Connect()
	b.Await("connect", "", 4)
}

func TestAWebSocketIsDroppedWithNoCloseFrame(t *testing.T) {
	b := looptest.Start(t, "fault { on deliver; do duplicate; }")
	ws, _, err := websocket.Dial(t.Context(), b.URL, nil)
	stomptest.Must(t, err)
	c := stomptest.Wrap(t, websocket.NetConn(t.Context(), ws, websocket.MessageText)).Connect().Subscribe("0", "/topic/a")
	b.Publish("/topic/a", "twice")
	c.Messages("twice", "twice")
	b.DropConnections()
	if f, err := c.Read(); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("want a reset, got %v (error: %v)", f, err)
	}
}
