package loop_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// A busy machine can make anything late, so these tests bound times only from
// below. Where time must pass, a second client's timeout is the clock.

// outwait returns once the broker has dropped a silent client that promised
// beats at this interval, which takes twice as long.
func outwait(b *stomptest.Broker, interval time.Duration) {
	b.Connect(fmt.Sprintf("heart-beat:%d,0", interval.Milliseconds())).Refused("timeout")
}

func TestHeartBeatsAreGranted(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ directives, asked, granted string }{
		{"", "0,0", "0,0"},
		{"", "10000,20000", "20000,10000"},
		{"", "0,100", "100,0"},
		{"heart_beat_read 50s;", "50000,0", "0,50000"},
		{"heart_beat_write_max 30s;", "0,60000", "30000,0"},
	} {
		c := stomptest.Start(t, test.directives).Connect("heart-beat:" + test.asked)
		if got := c.Connected.Get("heart-beat"); got != test.granted {
			t.Errorf("%q: asked for %s and got %s, want %s", test.directives, test.asked, got, test.granted)
		}
		c.Close()
	}
}

func TestBrokerBeats(t *testing.T) {
	t.Parallel()
	b, start := stomptest.Start(t, ""), time.Now()
	c := b.Connect("heart-beat:0,100")
	for range 4 {
		c.Beat()
	}
	if took := time.Since(start); took < 150*time.Millisecond {
		t.Errorf("four beats at half of 100ms took only %v", took)
	}
}

func TestSilenceDropsOnlyThoseWhoPromisedBeats(t *testing.T) {
	t.Parallel()
	b, start := stomptest.Start(t, "heart_beat_grace 3;"), time.Now()
	idle := b.Connect()
	checkCause(t, b.Connect("heart-beat:100,0").Refused("timeout"), "heart_beat_grace")
	if took := time.Since(start); took < 300*time.Millisecond {
		t.Errorf("dropped after only %v", took)
	}
	idle.Sync()
}

func TestBeatsKeepAClientAlive(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	beating, silent := b.Connect("heart-beat:1000,0"), b.Connect("heart-beat:1100,0")
	dropped := make(chan stomptest.Frame, 1)
	go func() {
		f, _ := silent.Read()
		dropped <- f
	}()
	for ticks := time.Tick(20 * time.Millisecond); len(dropped) == 0; <-ticks {
		beating.Write("\n")
	}
	checkCause(t, <-dropped, "heart_beat_grace")
	beating.Sync()
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	idle := b.Connect()
	inHeaders, inBody := b.Connect(), b.Connect()
	stomptest.Must(t, b.Reload(stomptest.Config(t, "timeout 200ms;")))

	mute, halfGreeting := b.Dial(), b.Dial()
	_ = halfGreeting.TryWrite("\nCONNECT\nho") // it may have been dropped already
	inHeaders.Write("SEND\ndestin")
	inBody.Write("SEND\ndestination:memq\nreceipt:7\n\nnever fini")
	checkCause(t, inBody.Refused("timeout", "receipt-id:7"), "timeout")
	for _, c := range []*stomptest.Client{mute, halfGreeting, inHeaders} {
		checkCause(t, c.Refused("timeout"), "timeout")
	}
	idle.Subscribe("0", "memq").Send("memq", "alone")
	idle.Message("alone")
}

func TestPausedPublisherIsNotTimedOut(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_pending 64k; pace_timeout 1m;")
	subscriber, publisher := dial().Connect().Subscribe("0", "memtop"), dial().Connect("heart-beat:1000,0")
	const total = 400
	var finished atomic.Bool
	wait := inBackground(t, func() error {
		defer finished.Store(true)
		return sendBulk(publisher, "memtop", total)
	})
	if outwait(b, 1100*time.Millisecond); finished.Load() {
		t.Error("the publisher did not stay paused")
	}
	stomptest.Must(t, readBulk(subscriber, total))
	wait()
}
