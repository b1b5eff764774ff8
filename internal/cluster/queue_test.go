package cluster

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"xtomp/internal/stomptest"
)

func TestQueueKeepsOrderAndIsEmptiedByDelivery(t *testing.T) {
	a, b, n := pair(t, queues)
	const count = 3000
	publisher := a.Connect()
	publisher.Write(numbered("/queue/q", 1, count)...)
	for i := 1; i <= count; i++ {
		publisher.Next("RECEIPT", "receipt-id:"+strconv.Itoa(i))
	}
	large := strings.Repeat("x", 600<<10) // more than a consumer's window
	publisher.SendEach("/queue/q", large, large, "last")
	a.Stop()

	consumer := b.Connect().Subscribe("0", "/queue/q")
	for i := 1; i <= count; i++ {
		consumer.Message(strconv.Itoa(i), "redelivered")
	}
	consumer.Messages(large, large, "last")
	_, js := n.admin()
	eventually(t, "the stream is empty", func() bool { return depth(t, js, "/queue/q") == 0 })
	consumer.Do("DISCONNECT")
	eventually(t, "the node has freed its memory", func() bool {
		totals, err := b.Totals()
		return err == nil && totals.Memory == 0
	})
}

func TestAQueuesMessagesCountAsAcceptedWhereTheyWereSent(t *testing.T) {
	a, b, _ := pair(t, queues)
	a.Connect().SendEach("/queue/q", "1", "2")
	b.Connect().Subscribe("0", "/queue/q").Messages("1", "2")
	sent, err := a.Totals()
	stomptest.Must(t, err)
	fetched, err := b.Totals()
	stomptest.Must(t, err)
	if sent.Accepted != 2 || fetched.Accepted != 0 {
		t.Errorf("the publisher's node accepted %d, and the consumer's %d", sent.Accepted, fetched.Accepted)
	}
}

func TestANodeTakesOnlyWhatItsConsumersHaveRoomFor(t *testing.T) {
	a, b, n := pair(t, queues)
	a.Connect().SendEach("/queue/q", "1", "2", "3", "4", "5")
	first := a.Connect().Subscribe("0", "/queue/q", "ack:client", "prefetch-count:2")
	held := first.Messages("1", "2")
	second := b.Connect().Subscribe("0", "/queue/q", "ack:client-individual", "prefetch-count:2")
	second.Message("3", "redelivered")
	fourth := second.Message("4")

	first.Do("ACK", ack(held[1])) // and the one before it
	first.Message("5")
	second.Do("ACK", ack(fourth))
	_, js := n.admin()
	if left := depth(t, js, "/queue/q"); left != 2 {
		t.Errorf("after the receipts for three ACKs, %d of 5 messages are left", left)
	}
}

func TestUnacknowledgedMessagesGoToAnotherNode(t *testing.T) {
	for name, leave := range map[string]func(broker, *stomptest.Client){
		"unsubscribe": func(_ broker, c *stomptest.Client) { c.Do("UNSUBSCRIBE", "id:0") },
		"reset":       func(_ broker, c *stomptest.Client) { c.Reset() },
		"stop":        func(b broker, _ *stomptest.Client) { b.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startNATS(t)
			// With this wait, only handing them back can bring them in time.
			a := serveMember(t, stomptest.Config(t, "cluster {"+urls(n.clients)+"}"+queues), time.Hour)
			a.await(true)
			first := a.Connect().Subscribe("0", "/queue/q", "ack:client")
			a.Connect().SendEach("/queue/q", "1", "2", "3")
			first.Messages("1", "2", "3")
			second := n.broker(queues).Connect().Subscribe("0", "/queue/q")
			leave(a, first)
			for _, body := range []string{"1", "2", "3"} {
				second.Message(body, "redelivered:true", "delivery-count:2")
			}
		})
	}
}

func TestANodeWithoutConsumersTakesNothing(t *testing.T) {
	a, b, _ := pair(t, queues)
	gone, publisher := a.Connect().Subscribe("0", "/queue/q"), b.Connect()
	publisher.Send("/queue/q", "1")
	gone.Message("1")
	gone.Do("DISCONNECT")
	publisher.Send("/queue/q", "2")
	b.Connect().Subscribe("0", "/queue/q").Message("2", "redelivered")
}

func TestAConsumerMayTakeLongerThanTheAckWait(t *testing.T) {
	a, b, _ := pair(t, queues)
	slow := a.Connect().Subscribe("0", "/queue/q", "ack:client", "prefetch-count:1")
	a.Connect().Send("/queue/q", "long job")
	slow.Message("long job")
	idle := b.Connect().Subscribe("0", "/queue/q")
	time.Sleep(testAckWait * 3 / 2) // the passing of time is what is tested
	a.Connect().Send("/queue/q", "next job")
	idle.Message("next job", "redelivered")
}

func TestDeadLetters(t *testing.T) {
	a, b, n := pair(t, `
		destination { name work; min_delivery 1; shared on; max_deliveries 3; dead_letter dead; }
		destination { name brief; min_delivery 1; shared on; expiry 1ms; dead_letter here; }
		destination { name here; min_delivery 1; max_deliveries 1; dead_letter dead; }
		destination { name dead; min_delivery 1; shared on; dead_letter work; }`)
	publisher, mourner := a.Connect(), a.Connect().Subscribe("0", "dead", "ack:client-individual")
	worker := b.Connect().Subscribe("0", "work", "ack:client-individual", "prefetch-count:1")

	publisher.Send("work", "poison")
	worker.Do("NACK", ack(worker.Message("poison", "redelivered")))
	worker.Do("NACK", ack(worker.Message("poison", "delivery-count:2")))
	worker.Do("NACK", ack(worker.Message("poison", "delivery-count:3")))
	mourner.Do("ACK", ack(mourner.Message("poison", "original-destination:work", "dead-reason:max-deliveries")))

	publisher.Send("work", "unwanted")
	worker.Do("NACK", ack(worker.Message("unwanted")), "requeue:false")
	// A dead letter is not passed on a second time, whichever node gives up on it.
	mourner.Do("NACK", ack(mourner.Message("unwanted", "dead-reason:rejected")), "requeue:false")

	publisher.Send("work", "stale", "expires:1")
	mourner.Do("ACK", ack(mourner.Message("stale", "dead-reason:expired")))
	publisher.Send("work", "fresh", "expiration:600000")
	worker.Do("ACK", ack(worker.Message("fresh")))

	// From a shared queue to a local one, and from there to a shared one.
	publisher.Send("brief", "too late")
	time.Sleep(5 * time.Millisecond)
	b.Connect().Subscribe("0", "brief")
	near := b.Connect().Subscribe("0", "here", "ack:client")
	near.Do("ACK", ack(near.Message("too late", "dead-reason:expired")))
	near.Send("here", "local poison")
	near.Do("NACK", ack(near.Message("local poison")))
	mourner.Do("ACK", ack(mourner.Message("local poison", "original-destination:here")))

	_, js := n.admin()
	eventually(t, "the streams are empty", func() bool { return depth(t, js, "work")+depth(t, js, "brief")+depth(t, js, "dead") == 0 })
}

func TestAFullQueueRefusesAndNothingBehindTakesEffect(t *testing.T) {
	a, b, n := pair(t, queues+"destination { name small; min_delivery 1; shared on; max_messages 5; }")
	worker := a.Connect().Subscribe("0", "/queue/in", "ack:client")
	worker.Send("/queue/in", "input")
	input := worker.Message("input")
	worker.Write(append(numbered("small", 1, 200), stomptest.Encode("ACK", "", ack(input)))...)
	for i := 1; i <= 5; i++ {
		worker.Next("RECEIPT", "receipt-id:"+strconv.Itoa(i))
	}
	worker.Refused("q flup", "receipt-id:6")
	b.Connect().Subscribe("0", "/queue/in").Message("input", "redelivered:true")

	lone := b.Connect()
	lone.Write(stomptest.Send("small", "one more"))
	lone.Refused("q flup")

	// With a consumer making room meanwhile, what is stored is still a prefix.
	consumer, publisher := b.Connect().Subscribe("0", "small"), a.Connect()
	consumer.Messages("1", "2", "3", "4", "5")
	publisher.Write(append(numbered("small", 1, 500), stomptest.Encode("DISCONNECT", ""))...)
	for f, _ := publisher.Read(); f.Command == "RECEIPT"; f, _ = publisher.Read() {
		consumer.Message(f.Get("receipt-id"))
	}
	_, js := n.admin()
	eventually(t, "there is room", func() bool { return depth(t, js, "small") == 0 })
	b.Connect().Send("small", "end")
	consumer.Message("end")
}

func TestALowerMaxMessagesDeletesNothing(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	queue := func(most string) string {
		return "destination { name q; min_delivery 1; shared on; max_messages " + most + "; }"
	}
	n.broker(queue("3")).Connect().SendEach("q", "1", "2", "3")
	n.broker(queue("5")).Connect().SendEach("q", "4")
	c := n.broker(queue("2")).Connect()
	c.Send("q", "5")
	c.Subscribe("0", "q").Messages("1", "2", "3", "4", "5")
}

func TestQueueFiltersAndDedup(t *testing.T) {
	a, b, _ := pair(t, "destination { name q; min_delivery 1; shared on; filter on; filter_header to; dedup_window 1h; }")
	send := func(to, id string) string { return stomptest.Send("q", id, "to:"+to, "dedup-id:"+id) }
	first, second := a.Connect(), b.Connect()
	first.Write(send("x.*", "1"), send("", "2"), send("x.*", "1"), send("x.*", "3"), send(strings.Repeat("é", 4000), "long"))
	first.Sync()
	second.Write(send("x.*", "1"), send("x.*", "4"), send("", "5"), send("x.*", "3"))
	second.Sync()
	second.Send("q", "end", "to:x.*")
	b.Connect().Subscribe("0", "q", "filter:to=x.*").Messages("1", "3", "4", "end")
	a.Connect().Subscribe("0", "q", "filter:to=").Messages("2", "5")
}

func TestADeletedStreamIsMadeAgain(t *testing.T) {
	a, b, n := pair(t, queues)
	consumer, publisher := b.Connect().Subscribe("0", "/queue/q"), a.Connect()
	publisher.Send("/queue/q", "before")
	consumer.Message("before")
	_, js := n.admin()
	must(t, js.DeleteStream(t.Context(), namespace("xtomp").stream("/queue/q")))
	publisher.Send("/queue/q", "after")
	consumer.Message("after")
}

func TestAnAckFromBeforeAStreamWasLostRemovesNothing(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	a, b := startBroker(t, urls(n.clients)+"storage memory;", queues), startBroker(t, urls(n.clients)+"storage memory;", queues)
	a.await(true)
	first := a.Connect()
	first.Send("/queue/q", "old")
	old := first.Subscribe("0", "/queue/q", "ack:client", "prefetch-count:1").Message("old")
	n.restart(func() {}, a, b)

	second := b.Connect()
	second.Send("/queue/q", "new")
	second.Subscribe("0", "/queue/q", "ack:client").Message("new")
	first.Do("ACK", ack(old))
	first.Do("DISCONNECT")
	second.Do("DISCONNECT")
	b.Connect().Subscribe("0", "/queue/q").Message("new")
}

func TestALocalQueuesDeadLettersWaitForNATS(t *testing.T) {
	t.Parallel()
	n := startNATS(t)
	b := n.broker(queues + "destination { name jobs; min_delivery 1; dead_letter /queue/dead; }")
	c := b.Connect()
	c.SendEach("jobs", "1", "2")
	held := c.Subscribe("0", "jobs", "ack:client").Messages("1", "2")
	n.restart(func() { c.Do("NACK", ack(held[1]), "requeue:false") }, b)
	c.Subscribe("1", "/queue/dead").Messages("1", "2")
}

func TestTheLargestMessageStillFitsAsADeadLetter(t *testing.T) {
	t.Parallel()
	b := startNATS(t, func(o *server.Options) { o.MaxPayload = 4096 }).
		broker(queues + "destination { name jobs; min_delivery 1; shared on; dead_letter /queue/dead; }")
	body := strings.Repeat("x", 4096)
	for {
		c := b.Connect()
		c.Write(stomptest.Send("jobs", body, "receipt:r"))
		answer, err := c.Read()
		must(t, err)
		if c.Close(); answer.Get("message") != "msg flup" {
			break
		}
		body = body[10:]
	}
	c := b.Connect().Subscribe("0", "jobs", "ack:client")
	c.Write(stomptest.Encode("NACK", "", ack(c.Message(body)), "requeue:false"))
	b.Connect().Subscribe("0", "/queue/dead").Message(body)
}

func TestEveryNodeShowsTheWholeDepth(t *testing.T) {
	a, b, _ := pair(t, queues)
	a.Connect().SendEach("/queue/q.1", "1", "2", "3")
	a.Connect().Subscribe("0", "/queue/q.1", "ack:client", "prefetch-count:1").Message("1")
	for _, node := range []broker{a, b} {
		eventually(t, "the depth is JetStream's", func() bool {
			queue, err := node.Destination("/queue/q.1")
			return err == nil && queue.Depth == 3
		})
	}
}
