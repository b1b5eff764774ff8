package loop_test

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// publishSeen sends each body to a topic and returns its since header.
func publishSeen(b *stomptest.Broker, topic string, bodies ...string) map[string]string {
	c, since := b.Connect().Subscribe("0", topic), map[string]string{}
	for _, body := range bodies {
		c.Send(topic, body)
		since[body] = "since:" + c.Message(body).Get("message-id")
	}
	c.Do("DISCONNECT")
	return since
}

func TestHistory(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, since, header, want string
		gap                       bool
	}{
		{name: "nothing unless asked"},
		{name: "since", since: "c", want: "d e"},
		{name: "since the newest", since: "e"},
		{name: "since the last evicted", since: "b", want: "c d e"},
		{name: "since an earlier one", since: "a", want: "c d e", gap: true},
		{name: "last", header: "last:2", want: "d e"},
		{name: "last none", header: "last:0"},
		{name: "last of more than there are", header: "last:9", want: "c d e"},
		{name: "last cuts since short", since: "b", header: "last:2", want: "d e", gap: true},
		{name: "last covers since", since: "c", header: "last:2", want: "d e"},
		{name: "another epoch", since: "e", header: "epoch:1", want: "c d e", gap: true},
		{name: "another epoch beats last", header: "epoch:1 last:1", want: "c d e", gap: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := stomptest.Start(t, "destination { name /topic/*; history 3; }")
			since := publishSeen(b, "/topic/a", "a", "b", "c", "d", "e")
			c := b.Connect()
			c.Subscribe("0", "/topic/a", strings.Fields(test.header+" "+since[test.since]+" epoch:"+c.Connected.Get("epoch"))...)
			c.Send("/topic/a", "live")
			for i, body := range strings.Fields(test.want + " live") {
				if i == 0 && test.gap {
					c.Message(body, "gap:true")
				} else {
					c.Message(body, "gap")
				}
			}
		})
	}
}

func TestEpochDiffersBetweenBrokers(t *testing.T) {
	t.Parallel()
	first, second := stomptest.Start(t, "").Connect().Connected, stomptest.Start(t, "").Connect().Connected
	if first.Get("epoch") == second.Get("epoch") {
		t.Errorf("%v and %v", first, second)
	}
}

func TestSinceAndLastMustBeNumbers(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "destination { name t; history 3; }")
	for _, header := range []string{"since:yesterday", "since:", "last:-1", "last: 1"} {
		c := b.Connect()
		c.Write(stomptest.Subscribe("0", "t", header))
		checkCause(t, c.Refused("syntax"), header[:4])
	}
}

func TestForgottenTopicReportsAGap(t *testing.T) {
	withEachLoopCount(t, "destination { name /topic/*; history 9; expiry 20ms; }", func(_ *testing.T, b *stomptest.Broker) {
		since := publishSeen(b, "/topic/a", "seen", "missed")
		outwait(b, 50*time.Millisecond)
		c := b.Connect().Subscribe("0", "/topic/a", since["seen"])
		c.SendEach("/topic/a", "live", "next")
		c.Message("live", "gap:true")
		c.Message("next", "gap")
	})
}

func TestReplayRespectsFilters(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "destination { name t; history 9; filter on; filter_header to; }").Connect()
	for i, to := range []string{"ann", "ann", "bob", "ann", "bob"} {
		c.Send("t", strconv.Itoa(i), "to:"+to)
	}
	c.Subscribe("0", "t", "filter:to=ann", "last:2").Send("t", "live", "to:ann")
	c.Messages("1", "3", "live")
}

func TestReplayGoesAtTheSocketsPace(t *testing.T) {
	t.Parallel()
	b, dial := startWithUnix(t, "max_pending 64k; destination { name t; history 200; slow_consumer disconnect; }")
	publisher := b.Connect()
	stomptest.Must(t, sendBulk(publisher, "t", 200))
	publisher.Sync()
	c := dial().Connect()
	c.Write(stomptest.Subscribe("0", "t", "last:200"))
	stomptest.Must(t, readBulk(c, 1))
	publisher.Send("t", bulky(200))
	for i := 1; i <= 200; i++ {
		c.Message(bulky(i))
	}
}

func TestHistoryGivesWayBeforeASendIsRefused(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "max_memory 8m; destination { name t; history 1000; } destination { name q; min_delivery 1; }")
	since, c := publishSeen(b, "t", "seen"), b.Connect()
	for _, destination := range []string{"t", "q"} {
		stomptest.Must(t, sendBulk(c, destination, 280))
		c.Sync()
	}
	c.Subscribe("0", "t", since["seen"]).Send("t", "live")
	c.Next("MESSAGE", "gap:true")
}

// Subscribers drop out and resume at random while a publisher runs flat out.
// Each must get every message once and in order, or be told of the gap.
func TestResumingUnderLoad(t *testing.T) {
	t.Parallel()
	for _, history := range []int{200, 1_000_000} {
		t.Run(fmt.Sprint("history=", history), func(t *testing.T) {
			withEachLoopCount(t, fmt.Sprintf("destination { name t; history %d; }", history), func(t *testing.T, b *stomptest.Broker) {
				const total, subscribers = 2500, 4
				since, publisher := publishSeen(b, "t", "0")["0"], b.Connect()
				var waits []func()
				for seed := range uint64(subscribers) {
					r := resumer{random: rand.New(rand.NewPCG(seed, 1)), since: since, mayMiss: history < total}
					waits = append(waits, inBackground(t, func() (err error) {
						for err == nil && r.seen < total {
							err = r.visit(t, b.Addr(), total)
						}
						return err
					}))
				}
				for i := 1; i <= total; i++ {
					publisher.Write(stomptest.Send("t", strconv.Itoa(i)))
				}
				for _, wait := range waits {
					wait()
				}
			})
		})
	}
}

type resumer struct {
	random  *rand.Rand
	since   string
	seen    int
	mayMiss bool
}

// visit connects, reads a few messages and hangs up.
func (r *resumer) visit(t *testing.T, address string, total int) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	c := stomptest.Wrap(t, conn)
	defer c.Close()
	if err = c.TryWrite("CONNECT\n\n\x00", stomptest.Subscribe("0", "t", r.since)); err == nil {
		_, err = c.Read()
	}
	for i, stay := 0, 1+r.random.IntN(400); err == nil && i < stay && r.seen < total; i++ {
		var f stomptest.Frame
		f, err = c.Read()
		n, _ := strconv.Atoi(f.Body)
		missed, told := n > r.seen+1, f.Get("gap") == "true"
		if n <= r.seen || missed != told || told && (i > 0 || !r.mayMiss) {
			return fmt.Errorf("after message %d, number %d of this visit was %v (error: %w)", r.seen, i, f, err)
		}
		r.seen, r.since = n, "since:"+f.Get("message-id")
	}
	return err
}

func TestDedup(t *testing.T) {
	const directives = `destination { name /topic/*; dedup_window 1h; } destination { name off; }
		destination { name /queue/*; min_delivery 1; dedup_window 1h; }`
	withEachLoopCount(t, directives, func(_ *testing.T, b *stomptest.Broker) {
		for _, name := range []string{"/topic/a", "/topic/b", "/queue/a", "off"} {
			c, retrying := b.Connect().Subscribe("0", name), b.Connect()
			c.Send(name, "first", "dedup-id:1")
			retrying.Send(name, "repeat", "dedup-id:1")
			retrying.Write(stomptest.Send(name, "second", "dedup-id:2"), stomptest.Send(name, "repeat", "dedup-id:2"))
			retrying.SendEach(name, "no id", "no id")
			if name == "off" {
				c.Messages("first", "repeat", "second", "repeat", "no id", "no id")
			} else {
				c.Messages("first", "second", "no id", "no id")
			}
		}
	})
}

func TestDedupWindowEnds(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "destination { name q; min_delivery 1; dedup_window 20ms; }")
	b.Connect().Send("q", "first", "dedup-id:1")
	outwait(b, 50*time.Millisecond)
	b.Connect().Send("q", "second", "dedup-id:1")
	holdsOnly(b, "q", "first", "second")
}

func TestOnlyAnAcceptedSendUsesUpItsDedupID(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on; destination { name q; min_delivery 1; max_messages 1; dedup_window 1h; }")
	c := b.Connect()
	c.Write(transaction(""), stomptest.Send("q", "aborted", inTx, "dedup-id:2"), stomptest.Encode("ABORT", "", inTx))
	c.Send("q", "first", "dedup-id:1")
	c.Send("q", "a repeat needs no room", "dedup-id:1")
	c.Write(stomptest.Send("q", "refused", "dedup-id:2"))
	c.Refused("q flup")

	c = b.Connect().Subscribe("0", "q", individually)
	c.Do("ACK", ackOf(c.Message("first")))
	c.Send("q", "retried", "dedup-id:2")
	c.Message("retried")
}

func TestDedupInsideATransaction(t *testing.T) {
	withEachLoopCount(t, "compat on; destination { name q; min_delivery 1; dedup_window 1h; }", func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect()
		for range 2 {
			c.Write(transaction(""), stomptest.Send("q", "once", inTx, "dedup-id:1"), stomptest.Send("q", "repeat", inTx, "dedup-id:1"))
			c.Do("COMMIT", inTx)
		}
		holdsOnly(b, "q", "once")
	})
}

func TestResumingEmptiesAHeldTopic(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "destination { name /held; no_subscribers buffer; history 1; }")
	b.Connect().SendEach("/held", "a", "b", "c")
	b.Connect().Subscribe("0", "/held", "last:9").Messages("a", "b", "c")

	next := b.Connect().Subscribe("0", "/held")
	next.Send("/held", "live")
	next.Message("live")
}
