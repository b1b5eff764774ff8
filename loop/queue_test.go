package loop_test

import (
	"net"
	"slices"
	"testing"

	"xtomp/internal/stomptest"
	"xtomp/loop/internal/reactor"
)

func TestConsumersTakeTurns(t *testing.T) {
	withEachLoopCount(t, "", func(t *testing.T, b *stomptest.Broker) {
		var consumers []*stomptest.Client
		for range 3 {
			consumers = append(consumers, b.Connect().Subscribe("0", "memq"))
		}
		b.Connect().SendEach("memq", series("", 9)...)
		seen := map[string]bool{}
		for _, c := range consumers {
			for range 3 {
				seen[c.Next("MESSAGE").Body] = true
			}
		}
		if len(seen) != 9 {
			t.Errorf("the consumers got %v", seen)
		}
	})
}

func TestPrefetch(t *testing.T) {
	t.Parallel()
	for header, held := range map[string]int{"unrelated:1": 3, "prefetch-count:1": 1, "activemq.prefetchSize:2": 2} {
		t.Run(header, func(t *testing.T) {
			b, bodies := stomptest.Start(t, "destination { name q; min_delivery 1; prefetch 3; }"), series("", 6)
			c := b.Connect()
			c.SendEach("q", bodies...)
			got := c.Subscribe("0", "q", individually, header).Messages(bodies[:held]...)
			c.Do("ACK", ackOf(got[0]))
			c.Message(bodies[held])
			holdsOnly(b, "q", bodies[held+1:]...)
		})
	}
}

func TestMessagesReturnToTheFrontInOrder(t *testing.T) {
	t.Parallel()
	for name, giveUp := range map[string]func(*stomptest.Client){
		"UNSUBSCRIBE": func(c *stomptest.Client) { c.Do("UNSUBSCRIBE", "id:0") },
		"DISCONNECT":  func(c *stomptest.Client) { c.Do("DISCONNECT"); c.Closed() },
		"half-close":  func(c *stomptest.Client) { c.CloseWrite(); c.Closed() },
		"error":       func(c *stomptest.Client) { c.Write("NONSENSE\n\n\x00"); c.Refused("syntax") },
	} {
		t.Run(name, func(t *testing.T) {
			withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
				b.Connect().SendEach("memq", "a", "b", "waiting")
				c := b.Connect().Subscribe("0", "memq", "ack:client", "prefetch-count:2")
				held := []stomptest.Frame{c.Message("a", "redelivered"), c.Message("b", "redelivered")}
				giveUp(c)
				next := b.Connect().Subscribe("0", "memq")
				for _, f := range held {
					next.Message(f.Body, "redelivered:true", "delivery-count:2", "message-id:"+f.Get("message-id"))
				}
				next.Message("waiting", "redelivered")
			})
		})
	}
}

func TestResetReturnsMessages(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect().Subscribe("0", "memq", individually)
		c.SendEach("memq", "a", "b")
		c.Messages("a", "b")
		next := b.Connect().Subscribe("0", "memq")
		c.Reset()
		next.Messages("a", "b")
	})
}

func TestCumulativeAckGoesByDeliveryOrder(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		first := b.Connect().Subscribe("0", "memq", individually, "prefetch-count:1")
		first.SendEach("memq", "old", "new")
		first.Message("old")
		second := b.Connect().Subscribe("0", "memq", "ack:client")
		newer := second.Message("new")
		first.Do("UNSUBSCRIBE", "id:0")
		second.Message("old")

		second.Do("ACK", ackOf(newer)) // a higher id, but an earlier delivery
		second.Do("UNSUBSCRIBE", "id:0")
		holdsOnly(b, "memq", "old")
	})
}

func TestCumulativeNackCoversOneSubscription(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Connect().Subscribe("0", "memq", "ack:client").Subscribe("1", "/queue/other", "ack:client")
	c.Send("/queue/other", "untouched")
	c.Message("untouched")
	c.SendEach("memq", "a", "b", "c")
	got := c.Messages("a", "b", "c")
	c.Do("NACK", "message-id:"+got[1].Get("message-id")) // as older clients name it
	c.Send("memq", "d")
	c.Messages("a", "b", "d")
}

func TestAckOfAnothersMessageIsIgnored(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	holder := b.Connect().Subscribe("0", "memq", individually)
	holder.Send("memq", "mine")
	id := ackOf(holder.Message("mine"))
	other := b.Connect().Subscribe("0", "memq", individually)
	other.Do("ACK", id)
	holder.Do("UNSUBSCRIBE", "id:0")
	other.Message("mine")
}

func TestMaxMessagesCountsTheUnacknowledged(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "destination { name q; min_delivery 1; max_messages 2; }")
	c := b.Connect().Subscribe("0", "q", individually)
	c.SendEach("q", "a", "b")
	got := c.Messages("a", "b")
	late := b.Connect()
	late.Write(stomptest.Send("q", "refused"))
	late.Refused("q flup")
	c.Do("ACK", ackOf(got[0]))
	b.Connect().Send("q", "c")
	c.Message("c")
}

func TestAutoAckConsumerGetsOnlyWhatItsSocketTakes(t *testing.T) {
	if reactor.Kind == "plain" {
		t.Skip("a plain socket has a buffer of its own, which is lost with it as a TCP socket's is")
	}
	t.Parallel()
	const total = 100
	b, dial := startWithUnix(t, "")
	publisher := b.Connect()
	stomptest.Must(t, sendBulk(publisher, "memq", total))
	publisher.Sync()

	stalled := dial().Connect().Subscribe("0", "memq")
	stalled.Message(bulky(0))
	got, other := map[string]bool{bulky(0): true}, b.Connect().Subscribe("0", "memq")
	for !got[bulky(total-1)] {
		got[other.Next("MESSAGE").Body] = true
	}

	// What was written stays readable, and further writes fail.
	stomptest.Must(t, stalled.Conn.(*net.UnixConn).CloseRead())
	for f, err := stalled.Read(); err == nil; f, err = stalled.Read() {
		got[f.Body] = true
	}
	stalled.Close()
	for len(got) < total {
		got[other.Next("MESSAGE").Body] = true
	}
}

func TestTemplatePrecedence(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, `destination { name /a/*; } destination { name /a/b/*; min_delivery 1; } destination { name /a/b/c; }`).Connect()
	for name, isQueue := range map[string]bool{"/a/x": false, "/a/b/x": true, "/a/b/c": false, "/a/b/cd": true} {
		c.Send(name, "before")
		c.Subscribe(name, name).Send(name, "after")
		if isQueue {
			c.Message("before")
		}
		c.Message("after")
	}
}

func TestHeldTopic(t *testing.T) {
	const directives = `destination { name twice; min_delivery 2; max_messages 2; } destination { name once; no_subscribers buffer; }`
	withEachLoopCount(t, directives, func(_ *testing.T, b *stomptest.Broker) {
		publisher := b.Connect()
		publisher.SendEach("twice", "a", "b")
		late := b.Connect()
		late.Write(stomptest.Send("twice", "refused"))
		late.Refused("q flup")

		first := b.Connect().Subscribe("0", "twice")
		first.Messages("a", "b")
		second := b.Connect().Subscribe("0", "twice")
		second.Messages("a", "b")
		third := b.Connect().Subscribe("0", "twice")
		publisher.Send("twice", "broadcast")
		for _, c := range []*stomptest.Client{first, second, third} {
			c.Message("broadcast")
		}

		publisher.Send("once", "kept")
		holdsOnly(b, "once", "kept")
		holdsOnly(b, "once")
	})
}

func TestQueueThatDropsWhileNobodyListens(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "destination { name q; min_delivery 1; no_subscribers drop; }")
	b.Connect().Send("q", "unheard")
	holdsOnly(b, "q")
}

func TestFilter(t *testing.T) {
	const directives = `destination { name topic; filter on; filter_header to; }
		destination { name queue; min_delivery 1; filter required; filter_header to; }`
	withEachLoopCount(t, directives, func(t *testing.T, b *stomptest.Broker) {
		for _, name := range []string{"topic", "queue"} {
			values := []string{"ann", "ann ", "Ann", "a=b", `a\cb`}
			var subscribers []*stomptest.Client
			for _, value := range values {
				subscribers = append(subscribers, b.Connect().Subscribe("0", name, "filter:to="+value))
			}
			publisher := b.Connect()
			for _, value := range slices.Concat([]string{"nobody"}, values, values) {
				publisher.Send(name, value, "to:"+value, "to:ann")
			}
			for i, c := range subscribers {
				c.Messages(values[i], values[i])
			}

			for _, frame := range []string{stomptest.Send(name, ""), stomptest.Subscribe("0", name), stomptest.Subscribe("0", name, "filter:from=ann")} {
				c := b.Connect()
				c.Write(frame)
				checkCause(t, c.Refused("syntax"), "filter")
			}
		}
	})
}
