package loop_test

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"xtomp/internal/stomptest"
)

// spread returns topics and queues that have different owners.
func spread() []string { return append(series("/topic/", 12), series("/queue/", 12)...) }

// receiptedSends returns a SEND to each destination, with its name for a receipt.
func receiptedSends(destinations []string, body string) (frames string) {
	for _, name := range destinations {
		frames += stomptest.Send(name, body, "receipt:"+name)
	}
	return frames
}

func expectReceipts(c *stomptest.Client, ids []string) {
	for _, id := range ids {
		c.Next("RECEIPT", "receipt-id:"+id)
	}
}

func TestReceiptsComeInFrameOrder(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		var frames, ids []string
		receipt := func() string {
			ids = append(ids, strconv.Itoa(len(ids)))
			return "receipt:" + ids[len(ids)-1]
		}
		for _, name := range spread() {
			frames = append(frames, stomptest.Send(name, "", receipt()), stomptest.Encode("ACK", "", "id:x", receipt()),
				stomptest.Subscribe("0", name+"-quiet", receipt()), stomptest.Send(name, ""), stomptest.Encode("UNSUBSCRIBE", "", "id:0", receipt()))
		}
		c := b.Connect()
		c.Write(frames...)
		expectReceipts(c, ids)
	})
}

func TestReceiptCoversEarlierFrames(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		first, second, queues := b.Connect(), b.Connect(), series("/queue/", 12)
		for _, name := range queues {
			first.Write(stomptest.Send(name, "first"))
		}
		first.Sync()
		for _, name := range slices.Backward(queues) {
			second.Send(name, "second")
		}
		for _, name := range queues {
			holdsOnly(b, name, "first", "second")
		}
	})
}

func TestSubscribeReceiptCatchesEveryLaterSend(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		publisher := b.Connect()
		for _, name := range spread() {
			c := b.Connect().Subscribe("0", name)
			publisher.Write(stomptest.Send(name, name))
			c.Message(name)
		}
	})
}

func TestNoMessageFollowsUnsubscribeReceipt(t *testing.T) {
	withEachLoopCount(t, "", func(t *testing.T, b *stomptest.Broker) {
		publisher := b.Connect()
		for _, name := range spread() {
			c := b.Connect().Subscribe("0", name)
			publisher.Write(strings.Repeat(stomptest.Send(name, "racing"), 60))
			c.Message("racing")
			c.Write(stomptest.Encode("UNSUBSCRIBE", "", "id:0", "receipt:ended"))
			for f, err := c.Read(); f.Command != "RECEIPT"; f, err = c.Read() {
				stomptest.Must(t, err)
			}
			publisher.Sync()
			c.Write(stomptest.Encode("DISCONNECT", "", "receipt:last"))
			c.Next("RECEIPT", "receipt-id:last")
			c.Closed()
		}
	})
}

func TestReplyCannotBeatItsSubscription(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		responder, requester := b.Connect().Subscribe("0", "/topic/ask"), b.Connect()
		for _, name := range series("/topic/answer", 24) {
			requester.Write(stomptest.Subscribe(name, name), stomptest.Send("/topic/ask", name))
			responder.Write(stomptest.Send(responder.Next("MESSAGE").Body, "answer"))
			requester.Message("answer", "subscription:"+name)
		}
	})
}

func TestRefusedOutputLeavesInputUnacknowledged(t *testing.T) {
	const directives = topicsAndQueues + "destination { name /full/*; min_delivery 1; max_messages 1; }"
	withEachLoopCount(t, directives, func(_ *testing.T, b *stomptest.Broker) {
		for i, output := range series("/full/", 12) {
			input := fmt.Sprint("/queue/", i)
			worker := b.Connect().Subscribe("0", input, individually)
			worker.SendEach(input, "done", "refused")
			jobs := worker.Messages("done", "refused")
			worker.Write(stomptest.Send(output, "fits"), stomptest.Encode("ACK", "", ackOf(jobs[0])),
				stomptest.Send(output, "does not"), stomptest.Encode("ACK", "", ackOf(jobs[1]), "receipt:never"))
			worker.Refused("q flup", "receipt-id")
			holdsOnly(b, input, "refused")
		}
	})
}

func TestHalfCloseStillGetsReceipts(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		c := b.Dial()
		c.Write("CONNECT\n\n\x00", receiptedSends(spread(), "kept"), "SEND\ndestination:/queue/0\n\nunfinished")
		c.CloseWrite()
		c.Next("CONNECTED")
		expectReceipts(c, spread())
		c.Closed()
		holdsOnly(b, "/queue/0", "kept")
	})
}

func TestFramesOutliveTheirSender(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		for _, name := range spread() {
			subscriber, c := b.Connect().Subscribe("0", name), b.Dial()
			c.Write("CONNECT\n\n\x00", stomptest.Subscribe("0", "/topic/quiet"), stomptest.Send(name, "a", "receipt:unread"), stomptest.Send(name, "b"))
			c.Close()
			subscriber.Messages("a", "b")
		}
	})
}

func TestResetWhilePausedLosesNothingReceived(t *testing.T) {
	withEachLoopCount(t, "max_pending 64k; pace_timeout 1m;", func(t *testing.T, b *stomptest.Broker) {
		subscriber, publisher := b.Connect().Subscribe("0", "memtop"), b.Connect()
		whole, _ := sendUntilPaused(t, publisher, "memtop")

		// A reset discards what the publisher's own kernel still holds.
		raw, err := publisher.Conn.(*net.TCPConn).SyscallConn()
		stomptest.Must(t, err)
		var unsent int
		stomptest.Must(t, raw.Control(func(fd uintptr) { unsent, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }))
		stomptest.Must(t, err)
		publisher.Reset()
		stomptest.Must(t, readBulk(subscriber, whole-unsent/len(stomptest.Send("memtop", bulky(0)))-1))
	})
}

func TestFramesAroundAFaultyOne(t *testing.T) {
	const directives = topicsAndQueues + "destination { name /two/*; min_delivery 1; max_messages 2; }"
	withEachLoopCount(t, directives, func(_ *testing.T, b *stomptest.Broker) {
		for _, full := range series("/two/", 6) {
			c := b.Connect()
			c.SendEach(full, "a", "b")
			c.Write(receiptedSends(spread(), full), stomptest.Send(full, "refused", "receipt:faulty"),
				stomptest.Send("/topic/0", "", "receipt:later"), stomptest.Send(full, "later", "receipt:later"), "NONSENSE\n\n\x00")
			expectReceipts(c, spread())
			c.Refused("q flup", "receipt-id:faulty")
			holdsOnly(b, full, "a", "b")
		}
		c := b.Connect()
		c.Write(receiptedSends(spread(), "last"), "NONSENSE\n\n\x00", stomptest.Send("/queue/0", "later", "receipt:later"))
		expectReceipts(c, spread())
		c.Refused("syntax", "receipt-id")
		holdsOnly(b, "/queue/0", append(series("/two/", 6), "last")...)
	})
}

func TestSubscribersSeeOneOrder(t *testing.T) {
	withEachLoopCount(t, "", func(t *testing.T, b *stomptest.Broker) {
		const publishers, each = 4, 200
		var subscribers []*stomptest.Client
		for range 8 {
			subscribers = append(subscribers, b.Connect().Subscribe("0", "memtop"))
		}
		for _, who := range series("from:", publishers) {
			c := b.Connect()
			defer inBackground(t, func() (err error) {
				for i := 0; i < each && err == nil; i++ {
					err = c.TryWrite(stomptest.Send("memtop", strconv.Itoa(i), who))
				}
				return err
			})()
		}
		next, lastID := map[string]int{}, -1
		for range publishers * each {
			f := subscribers[0].Next("MESSAGE")
			if f.Body != strconv.Itoa(next[f.Get("from")]) || messageID(t, f) <= lastID {
				t.Fatalf("after id %d and the counts %v came %v", lastID, next, f)
			}
			next[f.Get("from")]++
			lastID = messageID(t, f)
			for _, other := range subscribers[1:] {
				other.Message(f.Body, f.Headers...)
			}
		}
	})
}

func TestOrderHoldsAcrossATopicFamily(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		family := append(series("/topic/order.", 12), "/topic/order", "/topic/order.new.eu")
		byName, byPattern := b.Connect(), b.Connect().Subscribe("0", "/topic/order.#")
		for _, name := range family {
			byName.Subscribe(name, name)
		}
		var frames []string
		bodies := series("", 300)
		for i, body := range bodies {
			frames = append(frames, stomptest.Send(family[i%len(family)], body))
		}
		b.Connect().Write(frames...)
		byName.Messages(bodies...)
		byPattern.Messages(bodies...)
	})
}

func TestMessageIDsAreUniqueAcrossDestinations(t *testing.T) {
	withEachLoopCount(t, "", func(t *testing.T, b *stomptest.Broker) {
		c, seen := b.Connect(), map[int]bool{}
		for _, name := range spread() {
			c.Subscribe(name, name)
		}
		b.Connect().Write(strings.Repeat(receiptedSends(spread(), ""), 10))
		for range 10 * len(spread()) {
			seen[messageID(t, c.Message(""))] = true
		}
		if len(seen) != 10*len(spread()) {
			t.Errorf("%d messages had %d ids", 10*len(spread()), len(seen))
		}
	})
}
