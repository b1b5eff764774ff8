package loop_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// lockstep publishes message i and has the healthy subscriber read it, so that
// this one keeps up however busy the machine is.
func lockstep(publisher, healthy *stomptest.Client, destination string, i int) {
	publisher.Write(stomptest.Send(destination, bulky(i)))
	healthy.Message(bulky(i))
}

func TestStalledSubscriberIsCut(t *testing.T) {
	t.Parallel()
	const total = 100
	for _, test := range []struct{ name, server, topic, subscription, names string }{
		{"by default, after pacing", "pace_timeout 100ms;", "", "/topic/a", "pace_timeout"},
		{"when told to disconnect", "pace_timeout 1m;", "slow_consumer disconnect;", "/topic/a", "max_pending"},
		{"at once if it has a wildcard", "pace_timeout 1m;", "", "/topic/*", "max_pending"},
		{"after pacing, wildcard or not", "pace_timeout 100ms;", "slow_consumer pace;", "/topic/*", "pace_timeout"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b, dial := startWithUnix(t, "max_pending 256k;"+test.server+"destination { name /topic/*;"+test.topic+"}")
			stalled := dial().Connect().Subscribe("0", test.subscription)
			publisher, healthy := b.Connect(), b.Connect().Subscribe("0", "/topic/a")
			for i := range total {
				lockstep(publisher, healthy, "/topic/a", i)
			}
			b.Log.Await("slow consumer")
			if _, cause := bulkUntilError(t, stalled, "slow consumer"); !strings.Contains(cause, test.names) {
				t.Errorf("%q does not mention %s", cause, test.names)
			}
		})
	}
}

func TestStalledWebClientIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "listen 127.0.0.1:0 web; max_pending 256k; pace_timeout 1m;")
	stalled := stomptest.Dial(t, b.Addrs()[1].String()).Connect().Subscribe("0", "memtop")
	publisher, healthy := b.Connect(), b.Connect().Subscribe("0", "memtop")
	for i := 0; i < 8192 && !strings.Contains(b.Log.String(), "slow consumer"); i++ {
		lockstep(publisher, healthy, "memtop", i)
	}
	bulkUntilError(t, stalled, "slow consumer")
}

func TestTricklingSubscriberIsCut(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_pending 256k; pace_timeout 300ms;")
	trickler := dial().Connect().Subscribe("0", "memtop")
	last := make(chan stomptest.Frame, 1)
	go func() {
		for ticks := time.Tick(10 * time.Millisecond); ; <-ticks {
			if f, _ := trickler.Read(); f.Command != "MESSAGE" {
				last <- f
				return
			}
		}
	}()
	publisher, healthy := b.Connect(), b.Connect().Subscribe("0", "memtop")
	for i, start := 0, time.Now(); len(last) == 0; i++ {
		if lockstep(publisher, healthy, "memtop", i); time.Since(start) > stomptest.Patience {
			t.Fatal("a trickling subscriber is holding up a healthy one for ever")
		}
	}
	if f := <-last; f.Get("message") != "slow consumer" {
		t.Errorf("the trickler's last frame was %v", f)
	}
}

func TestNothingIsLostWhenEveryoneIsBehind(t *testing.T) {
	t.Parallel()
	const total = 800 // at one a tick, longer than pace_timeout
	b, dial := startWithUnix(t, "max_pending 1m;")
	first, second := dial().Connect().Subscribe("0", "memtop"), dial().Connect().Subscribe("0", "memtop")
	publisher := b.Connect()
	wait := inBackground(t, func() error { return sendBulk(publisher, "memtop", total) })
	ticks := time.Tick(4 * time.Millisecond)
	for i := range total {
		<-ticks
		first.Message(bulky(i))
		second.Message(bulky(i))
	}
	wait()
}

func TestPacingStopsOnlyThatTopicsPublishers(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_pending 64k; pace_timeout 1m;")
	stalled := dial().Connect().Subscribe("0", "/topic/slow")
	publisher := dial().Connect().Subscribe("0", "/topic/other")
	_, rest := sendUntilPaused(t, publisher, "/topic/slow")

	b.Connect().Send("/topic/other", "a paused client is still written to")
	publisher.Message("a paused client is still written to")
	stalled.Close()
	publisher.Write(rest)
	publisher.Sync()
}

func TestDropSkipsWholeMessagesAndCountsThem(t *testing.T) {
	t.Parallel()
	const total = 200
	b, dial := startWithUnix(t, "max_pending 256k; destination { name t; slow_consumer drop; }")
	slow := dial().Connect().Subscribe("0", "t")
	publisher, healthy := b.Connect(), b.Connect().Subscribe("0", "t")
	sent := 0
	for ; sent < total; sent++ {
		lockstep(publisher, healthy, "t", sent)
	}
	skipped := 0
	for next := 0; next < total; next++ {
		f := slow.Next("MESSAGE")
		dropped, _ := strconv.Atoi(f.Get("dropped"))
		if next, skipped = next+dropped, skipped+dropped; f.Body != bulky(next) {
			t.Fatalf("want message %d, got %v", next, f)
		}
		lockstep(publisher, healthy, "t", sent) // so that there is a next one to tell it
		sent++
	}
	if skipped == 0 {
		t.Error("nothing was dropped")
	}
}

func TestWorkerThatFeedsItsOwnQueueIsNeverPaused(t *testing.T) {
	t.Parallel()
	_, dial := startWithUnix(t, "max_pending 64k; pace_timeout 1m;")
	worker := dial().Connect().Subscribe("0", "memq", individually)
	stomptest.Must(t, sendBulk(worker, "memq", 200))
	stomptest.Must(t, readBulk(worker, 200))
}

func TestStoredMessagesStopAtTheirShareOfMemory(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "max_memory 8m;")
	publisher, stored := b.Connect(), 0
	for ; ; stored++ {
		publisher.Write(stomptest.Send("memq", bulky(stored), "receipt:r"))
		f, err := publisher.Read()
		if stomptest.Must(t, err); f.Get("message") == "q flup" {
			checkCause(t, f, "max_memory")
			break
		} else if stored*len(padding) > 6<<20 {
			t.Fatalf("%d messages of 16k are more than three quarters of 8m", stored)
		}
	}
	if stored*len(padding) < 4<<20 {
		t.Errorf("only %d messages of 16k fit in 8m", stored)
	}

	consumer := b.Connect().Subscribe("0", "memq", individually, "prefetch-count:4")
	for i := range stored {
		consumer.Write(stomptest.Encode("ACK", "", ackOf(consumer.Message(bulky(i)))))
	}
	consumer.Send("memq", bulky(stored))
	consumer.Message(bulky(stored))
}

func TestMaxMemoryCutsTheLargestBacklogWhateverItsPolicy(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_memory 2m; destination { name t; slow_consumer drop; }")
	stalled := dial().Connect().Subscribe("0", "t")
	publisher, healthy := b.Connect(), b.Connect().Subscribe("0", "t")
	for i := range 250 {
		lockstep(publisher, healthy, "t", i)
	}
	if _, cause := bulkUntilError(t, stalled, "slow consumer"); !strings.Contains(cause, "max_memory") {
		t.Errorf("the cause is %q", cause)
	}
}

func TestMaxMemoryCutsWhoeverPilesUpBookkeeping(t *testing.T) {
	for name, frame := range map[string]func(n string) string{
		"transactions": func(n string) string {
			return stomptest.Encode("BEGIN", "", "transaction:"+n+strings.Repeat("x", 200))
		},
		"wildcards": func(n string) string { return stomptest.Subscribe(n, "/topic/*."+n+strings.Repeat(".a", 120)) },
	} {
		t.Run(name, func(t *testing.T) {
			withEachLoopCount(t, "compat on; max_memory 2m;", func(t *testing.T, b *stomptest.Broker) {
				modest, greedy := b.Connect().Subscribe("0", "memq"), b.Connect()
				for _, n := range series("", 5000) {
					_ = greedy.TryWrite(frame(n)) // it may have been cut already
				}
				checkCause(t, greedy.Refused("q flup"), "max_memory")
				modest.Sync()
			})
		})
	}
}

func TestMaxMemoryNamesTheReceiptOfTheFrameThatItCuts(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "max_memory 1m; destination { name t; max_message_size 3m; }").Connect()
	c.Write("SEND\nreceipt:r\ndestination:t\n\n", strings.Repeat("x", 2<<20))
	c.Refused("q flup", "receipt-id:r")
}

func TestMaxMemoryCutsAnUnfinishedFrame(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "max_memory 4m; destination { name t; max_message_size 3m; }")
	modest := b.Connect()
	modest.Write("SEND\nreceipt:r\ndestination:t\n\nsmall")
	for range 3 {
		b.Connect().Write("SEND\ndestination:t\n\n", strings.Repeat(padding, 120))
	}
	b.Log.Await("max_memory")
	modest.Write("\x00")
	modest.Next("RECEIPT")
}

func TestUnreadReceiptsPauseTheirClient(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_pending 64k;")
	c := dial().Connect()
	id := func(i int) string { return fmt.Sprintf("%0200d", i) }
	sent := 0
	for ; ; sent++ {
		stomptest.Must(t, c.Conn.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		// A unix socket takes so small a write whole or not at all.
		if _, err := io.WriteString(c.Conn, stomptest.Send("memtop", "", "receipt:"+id(sent))); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if stomptest.Must(t, err); sent > 100_000 {
			t.Fatal("the broker keeps receipts without bound")
		}
	}
	b.Connect().Sync()
	for i := range sent {
		c.Next("RECEIPT", "receipt-id:"+id(i))
	}
	c.Sync()
}

func TestCutConsumerGivesBackItsMessages(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_pending 64k; destination { name t; slow_consumer disconnect; } destination { name q; min_delivery 1; }")
	stalled := dial().Connect().Subscribe("0", "q", individually).Subscribe("1", "t")
	stalled.Send("q", "held")
	stalled.Message("held")
	next := b.Connect().Subscribe("0", "q")
	stomptest.Must(t, sendBulk(next, "t", 100))
	next.Message("held", "redelivered:true") // without the stalled client reading its ERROR
}
