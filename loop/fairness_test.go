package loop_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

func TestRatesPauseAndLoseNothing(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x", 100)
	for _, limits := range []string{
		"max_frame_rate 200; account { name ann; passcode p; }",
		"max_byte_rate 25k; account { name ann; passcode p; }",
		"max_frame_rate 100000; account { name ann; passcode p; max_frame_rate 200; }",
	} {
		t.Run(limits, func(t *testing.T) {
			t.Parallel()
			b := stomptest.Start(t, limits)
			reader := b.Connect("login:ann", "passcode:p").Subscribe("0", "memtop")
			began, publisher := time.Now(), b.Connect("login:ann", "passcode:p")
			for i := range 300 {
				publisher.Write(stomptest.Send("memtop", strconv.Itoa(i)+body))
			}
			publisher.CloseWrite()
			for i := range 300 {
				reader.Message(strconv.Itoa(i) + body)
			}
			if took := time.Since(began); took < 450*time.Millisecond {
				t.Errorf("a second and a half's worth took %v, with a burst of one second", took)
			}
		})
	}
}

func TestAPublishersOtherTopicsDoNotWaitForATrickle(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_pending 8m; pace_timeout 300ms; destination { name /topic/*; }")
	slow := dial().Connect().Subscribe("0", "/topic/slow")
	healthy, publisher := b.Connect().Subscribe("0", "/topic/good"), b.Connect()
	go func() {
		for buf := make([]byte, 64<<10); ; time.Sleep(50 * time.Millisecond) {
			if _, err := slow.Conn.Read(buf); err != nil {
				return
			}
		}
	}()
	const rounds = 1500
	wait := inBackground(t, func() (err error) {
		for i := 0; i < rounds && err == nil; i++ {
			err = publisher.TryWrite(stomptest.Send("/topic/slow", bulky(i)), stomptest.Send("/topic/good", "x"))
		}
		return err
	})
	for range rounds {
		healthy.Message("x")
	}
	wait()
	b.Log.Await("slow consumer")
}

func TestAHoarderPaysBeforeOthersAreRefused(t *testing.T) {
	t.Parallel()
	const config = "compat on; max_memory 8m; destination { name /queue/*; min_delivery 1; }"
	const hoarded, others = 220, 220 // each is over a quarter, and together they are over three quarters
	for name, hoard := range map[string]func(*stomptest.Client){
		"in a transaction": func(c *stomptest.Client) {
			c.Do("BEGIN", "transaction:t")
			for i := range hoarded {
				c.Send("/queue/never", bulky(i), "transaction:t")
			}
		},
		"in a temporary queue": func(c *stomptest.Client) {
			c.Subscribe("0", "/temp-queue/replies", "ack:client", "prefetch-count:1")
			for i := range hoarded {
				c.Send("/temp-queue/replies", bulky(i))
			}
			c.Message(bulky(0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := stomptest.Start(t, config)
			hoarder, other := b.Connect(), b.Connect()
			hoard(hoarder)
			for i := range others {
				other.Send("/queue/orders", bulky(i))
			}
			hoarder.Refused("q flup")
		})
	}
}

func TestBatchIntervalHoldsMessagesAndNotReceipts(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string][]string{"": {"2", "3", "4"}, "slow_consumer conflate;": {"4"}} {
		b := stomptest.Start(t, "destination { name /topic/*; batch_interval 1000h;"+policy+"}")
		reader, publisher := b.Connect().Subscribe("0", "/topic/a"), b.Connect()
		publisher.Send("/topic/a", "1")
		reader.Message("1")
		delivered := func() uint64 {
			totals, err := b.Totals()
			stomptest.Must(t, err)
			return totals.Delivered
		}
		before := delivered()
		publisher.SendEach("/topic/a", "2", "3", "4")
		if now := delivered(); now != before {
			t.Errorf("%d messages did not wait", now-before)
		}
		reader.CloseWrite()
		reader.Messages(want...)
		reader.Closed()
	}
}

func TestBatchIntervalEnds(t *testing.T) {
	t.Parallel()
	for _, policy := range []string{"", "slow_consumer conflate; last_value_header k;"} {
		b := stomptest.Start(t, "destination { name /topic/*; batch_interval 30ms;"+policy+"}")
		reader, publisher := b.Connect().Subscribe("0", "/topic/a"), b.Connect()
		for _, key := range []string{"a", "b", "c"} {
			publisher.Send("/topic/a", key, "k:"+key)
		}
		reader.Messages("a", "b", "c")
	}
}
