package loop_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"xtomp/conf"
	"xtomp/internal/stomptest"
	"xtomp/loop"
)

// startFaulty starts a broker with a fault block for each rule.
func startFaulty(t *testing.T, rules ...string) *stomptest.Broker {
	t.Helper()
	directives := "faults on; record 100;"
	for _, rule := range rules {
		directives += " fault { " + rule + " }"
	}
	return stomptest.Start(t, directives)
}

func expectReset(t *testing.T, c *stomptest.Client) {
	t.Helper()
	if f, err := c.Read(); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("want a reset, got %v (error: %v)", f, err)
	}
}

func TestFaultsMustBeAskedFor(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	_, adding := b.AddFault(conf.Fault{On: "send", Do: "drop"})
	_, reading := b.Frames("", "")
	if !errors.Is(adding, errors.ErrUnsupported) || !errors.Is(reading, errors.ErrUnsupported) {
		t.Errorf("got %v and %v", adding, reading)
	}
	if err := b.Reload(stomptest.Config(t, "faults on;")); err == nil || !strings.Contains(err.Error(), "restart") {
		t.Errorf("turning faults on by a reload gave %v", err)
	}
	startFaulty(t).Log.Await("faults are on")
}

func TestFaultsOnSend(t *testing.T) {
	t.Parallel()
	for effect, want := range map[string]struct{ receipts, bodies string }{
		"drop":                {"a c", "a c"},
		"lose_receipt":        {"a c", "a b c"},
		"duplicate":           {"a b c", "a b b c"},
		"delay; latency 20ms": {"a b c", "a b c"},
		"throttle; rate 2k":   {"a b c", "a b c"},
	} {
		b := startFaulty(t, "on send; after 1; times 1; do "+effect+";")
		subscriber, publisher := b.Connect().Subscribe("0", "memq"), b.Connect()
		for _, body := range []string{"a", "b", "c"} {
			publisher.Write(stomptest.Send("memq", body, "receipt:"+body))
		}
		publisher.CloseWrite()
		for receipt := range strings.FieldsSeq(want.receipts) {
			publisher.Next("RECEIPT", "receipt-id:"+receipt)
		}
		publisher.Closed()
		subscriber.Messages(strings.Fields(want.bodies)...)
	}
}

func TestAFaultThatEndsTheConnectionFollowsEarlierReceipts(t *testing.T) {
	t.Parallel()
	for effect, ending := range map[string]func(*stomptest.Client){
		`error; word "q flup"`: func(c *stomptest.Client) { c.Refused("q flup", "receipt-id:b") },
		"truncate":             (*stomptest.Client).Closed,
		"reset":                func(c *stomptest.Client) { expectReset(t, c) },
	} {
		b := startFaulty(t, "on send; after 1; times 1; do "+effect+";")
		c := b.Connect()
		c.Write(stomptest.Send("memq", "a", "receipt:a"), stomptest.Send("memq", "b", "receipt:b"), stomptest.Send("memq", "c"))
		c.Next("RECEIPT", "receipt-id:a")
		ending(c)
		b.Log.Await("fault 1: on send")
		other := b.Connect()
		other.Send("memq", "d")
		other.Subscribe("0", "memq").Messages("a", "d")
	}
}

func TestNoFaultLosesAQueuesMessage(t *testing.T) {
	t.Parallel()
	endings := map[string]func(*stomptest.Client){
		"error": func(c *stomptest.Client) { c.Refused("general") },
		"reset": func(c *stomptest.Client) { expectReset(t, c) },
		"hang":  func(*stomptest.Client) {},
		"truncate": func(c *stomptest.Client) {
			if f, err := c.Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("want half a frame, got %v (error: %v)", f, err)
			}
		},
		"delay; latency 1h": (*stomptest.Client).Close,
		"throttle; rate 1":  (*stomptest.Client).Reset,
	}
	for effect, ending := range endings {
		for ack, want := range map[string][]string{"auto": {"b", "c"}, "client": {"a", "b", "c"}} {
			t.Run(effect+" "+ack, func(t *testing.T) {
				b := startFaulty(t, "on deliver; user first; after 1; times 1; do "+effect+";")
				b.Connect().SendEach("memq", "a", "b", "c")
				first := b.Connect("login:first")
				first.Write(stomptest.Subscribe("0", "memq", "ack:"+ack))
				first.Message("a")
				ending(first)
				b.Connect().Subscribe("0", "memq").Messages(want...)
			})
		}
	}
}

func TestADroppedDeliveryIsLostOnATopicAndRepeatedOnAQueue(t *testing.T) {
	t.Parallel()
	for _, ack := range []string{"ack:auto", "ack:client"} {
		b := startFaulty(t, "on deliver; destination memtop; times 1; do drop;", "on deliver; destination memq; times 2; do drop;")
		c := b.Connect().Subscribe("0", "memtop", ack).Subscribe("1", "memq", ack)
		c.SendEach("memtop", "lost", "kept")
		c.Send("memq", "job")
		c.Message("kept")
		c.Message("job", "redelivered:true", "delivery-count:3")
	}
}

func TestDuplicatesAndThrottlesKeepFramesWhole(t *testing.T) {
	t.Parallel()
	b := startFaulty(t, "on deliver; do throttle; rate 400k;", "on deliver; after 1; times 1; do duplicate;")
	c, began := b.Connect().Subscribe("0", "memtop"), time.Now()
	stomptest.Must(t, sendBulk(b.Connect(), "memtop", 3))
	got := c.Messages(bulky(0), bulky(1), bulky(1), bulky(2))
	if got[1].Get("message-id") != got[2].Get("message-id") {
		t.Errorf("the duplicate %v differs from %v", got[2], got[1])
	}
	if took, least := time.Since(began), 3*16*time.Second/400; took < least {
		t.Errorf("it took %v, and the rate allows no less than %v", took, least)
	}
}

func TestAHungConnectionIsSilentAndOpen(t *testing.T) {
	t.Parallel()
	b := startFaulty(t, "on subscribe; do hang;")
	c := b.Connect()
	c.Write(stomptest.Subscribe("0", "memq", "receipt:r"))
	b.Log.Await("do hang")
	c.Write(stomptest.Send("memq", "unheard", "receipt:s"))
	stomptest.Must(t, c.Conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	if n, err := c.Conn.Read(make([]byte, 1)); n > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %d bytes (error: %v)", n, err)
	}
	c.CloseWrite()
	c.Closed()
}

func TestFaultsOnConnect(t *testing.T) {
	t.Parallel()
	b := startFaulty(t,
		`on connect; user ann; times 1; do error; word "auth err";`, "on connect; user bob; do truncate;",
		"on connect; user cy; times 1; do drop;", "on connect; user di; do delay; latency 10ms;")
	hello := func(user string) *stomptest.Client {
		c := b.Dial()
		c.Write(stomptest.Encode("CONNECT", "", "login:"+user))
		return c
	}
	hello("ann").Refused("auth err")
	hello("ann").Next("CONNECTED")
	if f, err := hello("bob").Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("want half of CONNECTED, got %v (error: %v)", f, err)
	}
	hello("cy").Connect().Sync()
	early := hello("di")
	early.Write(stomptest.Send("memq", "early", "receipt:r"))
	early.Next("CONNECTED")
	early.Next("RECEIPT")
}

func TestFaultsOnHeartBeats(t *testing.T) {
	t.Parallel()
	b := startFaulty(t, "on heartbeat; times 1; do drop;", "on heartbeat; times 1; do duplicate;", "on heartbeat; do reset;")
	c := b.Connect("heart-beat:0,100")
	c.Beat()
	c.Beat()
	if n, err := c.Conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("read %d bytes more (error: %v)", n, err)
	}
}

func TestAFaultOnAckKnowsTheMessagesDestination(t *testing.T) {
	t.Parallel()
	b := startFaulty(t, "on ack; destination /queue/b; do drop;")
	c := b.Connect().Subscribe("a", "/queue/a", "ack:client-individual").Subscribe("b", "/queue/b", "ack:client-individual")
	for _, name := range []string{"a", "b", "a"} {
		c.Send("/queue/"+name, name)
		c.Write(stomptest.Encode("ACK", "", "id:"+c.Message(name).Get("ack")))
	}
	c.Do("DISCONNECT")
	other := b.Connect().Subscribe("b", "/queue/b")
	other.Message("b", "redelivered:true")
	other.Subscribe("a", "/queue/a").Send("/queue/a", "new")
	other.Message("new")
}

func TestAFaultOnAckFindsItsFrameAmongOthers(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "faults on; fault { on ack; destination /queue/b; do error; }")
	c := b.Connect().Subscribe("a", "/queue/a", individually).Subscribe("b", "/queue/b", individually)
	var acks string
	for _, name := range []string{"a", "a", "b"} {
		c.Send("/queue/"+name, name)
		acks += stomptest.Encode("ACK", "", ackOf(c.Message(name)))
	}
	c.Write(acks)
	c.Refused("general")
}

func TestAFaultKnowsEachDestinationThatASubscriptionGathers(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues+"faults on; record 100; fault { on deliver; destination /topic/b; do duplicate; }")
	leave(b.Connect().Subscribe("0", "/topic/*", durably...))
	publisher := b.Connect()
	for _, name := range []string{"a", "b", "c"} {
		publisher.Send("/topic/"+name, name)
	}
	c := b.Connect().Subscribe("0", "/topic/*", append(durably, individually)...)
	c.Do("ACK", ackOf(c.Messages("a", "b", "b", "c")[3]))
	if acks, err := b.Frames("ACK", "/topic/c"); len(acks) != 1 {
		t.Errorf("found %v (error: %v)", acks, err)
	}
}

func TestAFaultKnowsADestinationByAnyName(t *testing.T) {
	t.Parallel()
	for dialect, names := range map[string][]string{likeActiveMQ: {"a", "/topic/t,/queue/a"}, likeRabbitMQ: {"a", "/amq/queue/a"}} {
		b := stomptest.Start(t, dialect+"faults on; record 100; fault { on send; destination /queue/a; do error; }")
		for _, name := range names {
			refuses(t, b.Connect(), stomptest.Send(name, ""), "general", "fault 1")
		}
		if frames, err := b.Frames("SEND", "/queue/a"); len(frames) != len(names) {
			t.Errorf("found %v (error: %v)", frames, err)
		}
	}
}

func TestADuplicateIsTheFrameThatTheClientSent(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, likeActiveMQ+"faults on; fault { on send; times 1; do duplicate; }").Connect().Subscribe("0", "a")
	c.Send("a", "in an hour", "AMQ_SCHEDULED_DELAY:3600000")
	nothingBefore(c, "a")
}

func TestTheRecordLeavesOutATokenByAnyName(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeActiveMQ+"faults on; record 9; jwt { secret 0123456789abcdef0123456789abcdef; } login a; passcode b;")
	c := b.Connect("login:a", "passcode:b")
	c.Write(stomptest.Send("/xtomp/token,", "hidden"))
	c.Next("ERROR")
	if frames, err := b.Frames("SEND", ""); len(frames) != 1 || len(frames[0].Body) > 0 {
		t.Errorf("recorded %v (error: %v)", frames, err)
	}
}

func TestANewRuleHitsAClientThatWasSpared(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "faults on; fault { on send; destination memq; after 1; do error; }")
	c, other := b.Connect(), b.Connect()
	c.SendEach("memtop", "1", "2")
	other.Write(stomptest.Send("memtop", "1"), stomptest.Send("memtop", "2"), stomptest.Send("memq", "1"), stomptest.Send("memq", "2"))
	other.Refused("general")

	_, err := b.AddFault(conf.Fault{On: "send", Do: "error", Word: "blocked"})
	stomptest.Must(t, err)
	c.Write(stomptest.Send("memtop", "3"))
	c.Refused("blocked")
}

func TestASeedGivesTheSameHits(t *testing.T) {
	t.Parallel()
	survivors := func(seed int) (bodies []string) {
		c := startFaulty(t, fmt.Sprintf("on send; destination memtop; do drop; probability 0.5; seed %d;", seed)).Connect()
		c.Subscribe("0", "memtop").Subscribe("1", "memq")
		for i := range 40 {
			c.Write(stomptest.Send("memtop", fmt.Sprint(i)))
		}
		c.Sync()
		c.Send("memq", "end")
		for f := c.Next("MESSAGE"); f.Body != "end"; f = c.Next("MESSAGE") {
			bodies = append(bodies, f.Body)
		}
		return bodies
	}
	first, again, other := survivors(7), survivors(7), survivors(8)
	if !slices.Equal(first, again) || slices.Equal(first, other) || len(first) < 8 || len(first) > 32 {
		t.Errorf("seed 7 spared %v and then %v, and seed 8 %v", first, again, other)
	}
}

func TestFaultsAreListedRemovedAndReloaded(t *testing.T) {
	t.Parallel()
	const kept = "on send; destination memq; after 5; do delay; latency 1500ms;"
	b := startFaulty(t, kept, "on ack; do drop;")
	added, err := b.AddFault(conf.Fault{On: "send", Do: "throttle", Rate: 1 << 20})
	stomptest.Must(t, err)
	b.Connect().Send("memq", "")
	stomptest.Must(t, b.Reload(stomptest.Config(t, "faults on; fault { "+kept+" }")))

	active, err := b.Faults()
	stomptest.Must(t, err)
	const want = `[{"after":5,"destination":"memq","do":"delay","hits":0,"id":1,"latency":"1500ms","matched":1,"on":"send"},` +
		`{"do":"throttle","hits":1,"id":3,"matched":1,"on":"send","rate":1048576}]`
	if got, _ := json.Marshal(active); string(got) != want {
		t.Errorf("the faults are %s", got)
	}
	stomptest.Must(t, b.RemoveFault(added.ID))
	if err := b.RemoveFault(added.ID); !errors.Is(err, loop.ErrNotFound) {
		t.Errorf("removing it again gave %v", err)
	}
	if _, err := b.AddFault(conf.Fault{On: "send", Do: "delay"}); err == nil || !strings.Contains(err.Error(), "latency") {
		t.Errorf("a delay of no length gave %v", err)
	}
}

func TestTheRecordKeepsTheLastFramesAndNoSecrets(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "faults on; record 3;")
	c := b.Connect("login:ann", "passcode:hidden", "Authorization:Bearer hidden")
	frames, err := b.Frames("CONNECT", "")
	if text := fmt.Sprintf("%s", frames[0].Frame); err != nil || strings.Contains(text, "hidden") || frames[0].User != "ann" {
		t.Errorf("recorded %s for %q (error: %v)", text, frames[0].User, err)
	}
	c.SendEach("/topic/a", "1", "2")
	c.Send("/queue/b", "3")
	c.Send("/topic/c", "\n\n\x00", "content-length:3", `odd\c:a\nb`)
	frames, err = b.Frames("SEND", "/topic/*")
	if err != nil || len(frames) != 2 || string(frames[0].Body) != "2" || string(frames[1].Body) != "\n\n\x00" {
		t.Fatalf("recorded %v (error: %v)", frames, err)
	}
	if value, _ := frames[1].Get("odd:"); string(value) != "a\nb" {
		t.Errorf("a header with escapes came back as %q", value)
	}
}

func TestWhatFaultsHoldIsChargedAndBounded(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "faults on; record 1000; max_memory 8m; fault { on send; destination memq; do delay; latency 1h; }")
	c, idle := b.Connect(), b.MemoryUsed()
	stomptest.Must(t, sendBulk(c, "memtop", 100))
	c.Sync()
	if frames, _ := b.Frames("SEND", ""); len(frames) < 10 || len(frames)*len(padding) > 8<<20/16 {
		t.Errorf("%d large frames are recorded", len(frames))
	}
	stomptest.Must(t, b.ClearFrames())

	go func() { _ = sendBulk(c, "memq", 1000) }() // it fails when the test closes c
	for deadline := time.Now().Add(stomptest.Patience); b.MemoryUsed() < idle+1<<20; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("only %d bytes are charged", b.MemoryUsed())
		}
	}
	b.Connect().Send("memtop", "others are served")
	if used := b.MemoryUsed(); used > idle+2<<20 {
		t.Errorf("%d bytes are held for one client", used)
	}
}
