package loop_test

import (
	"testing"

	"xtomp/internal/stomptest"
)

const (
	likeActiveMQ = "dialect activemq; " + topicsAndQueues
	persistent   = "persistent:true"
)

func TestActiveMQNames(t *testing.T) {
	withEachLoopCount(t, likeActiveMQ, func(_ *testing.T, b *stomptest.Broker) {
		publisher := b.Connect()
		publisher.Send("jobs.old", "waiting")
		queues, topics := b.Connect().Subscribe("0", "/queue/jobs.*"), b.Connect().Subscribe("0", "/topic/a.>,/topic/b.#")
		queues.Message("waiting", "destination:/queue/jobs.old")

		publisher.Send("/topic/b.c,jobs.too.deep", "unheard")
		publisher.Send("/topic/a,jobs.new,/topic/b.#", "each")
		queues.Message("each", "destination:/queue/jobs.new", "original-destination:/topic/a,jobs.new,/topic/b.#")
		topics.Message("each", "destination:/topic/a")
		topics.Message("each", "destination:/topic/b.#")
		holdsOnly(b, "jobs.too.deep", "unheard")
	})
}

func TestActiveMQCompositeConsumerAcknowledgesEachPart(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeActiveMQ)
	c := b.Connect().Subscribe("0", "/topic/t,a,b", individually)
	c.Send("a", "kept")
	c.Message("kept")
	c.Send("b", "done")
	c.Do("ACK", ackOf(c.Message("done")))
	c.Do("UNSUBSCRIBE", "id:0")
	holdsOnly(b, "a", "kept")
	holdsOnly(b, "b")
}

func TestActiveMQVirtualTopic(t *testing.T) {
	withEachLoopCount(t, likeActiveMQ+"destination { name /queue/Consumer.*; min_delivery 1; priority on; }", func(_ *testing.T, b *stomptest.Broker) {
		const topic, queue = "/topic/VirtualTopic.a", "/queue/Consumer.X.VirtualTopic.a"
		publisher, all := b.Connect(), b.Connect()
		publisher.Send(topic, "too early")
		leave(b.Connect().Subscribe("0", queue))
		all.Subscribe("0", "/queue/Consumer.Y.VirtualTopic.>")
		publisher.Send(topic, "m")
		all.Message("m", "original-destination:"+topic)
		publisher.Send(topic, "urgent", "priority:9")
		back := b.Connect().Subscribe("0", queue)
		back.Message("urgent", "destination:"+queue, "original-destination:"+topic)
		back.Message("m")
	})
}

func TestActiveMQStampsAndExpires(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, likeActiveMQ).Connect().Subscribe("0", "/topic/a")
	c.Send("/topic/a", "stale", "expires:5")
	c.Send("/topic/a", "plain", "expiration:not its header")
	if c.Message("plain", "priority:4", "expires:0").Get("timestamp") == "" {
		t.Error("the message has no timestamp")
	}
	c.Send("/topic/a", "own", "priority:12", "timestamp:7", "AMQ_SCHEDULED_DELAY:1")
	if c.Message("own", "priority:9", "timestamp:7", "AMQ_SCHEDULED_DELAY").Get("scheduledJobId") == "" {
		t.Error("the message has no scheduledJobId")
	}
}

func TestActiveMQDeadLetters(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeActiveMQ)
	dead, c := b.Connect().Subscribe("0", "ActiveMQ.DLQ"), b.Connect().Subscribe("0", "a", "ack:client")
	c.Send("a", "earlier", persistent)
	c.Send("a", "dropped")
	c.Send("a", "buried", persistent)
	for _, m := range c.Messages("earlier", "dropped", "buried")[1:] {
		c.Do("NACK", ackOf(m), "requeue:true")
	}
	dead.Message("buried", "original-destination:/queue/a")
	c.Send("a", "expired", persistent, "expires:5")
	dead.Message("expired", "expires:0", "originalExpiration:5")
	leave(c)
	holdsOnly(b, "a", "earlier")
}

func TestActiveMQReceiptComesBeforeTheBacklog(t *testing.T) {
	withEachLoopCount(t, likeActiveMQ, func(_ *testing.T, b *stomptest.Broker) {
		for _, queue := range series("q", 8) {
			c := b.Connect()
			c.Send(queue, "waiting")
			c.Write(stomptest.Subscribe("0", queue, "receipt:r"))
			c.Next("RECEIPT")
			c.Message("waiting")
		}
	})
}

func TestDialectRefusesAnAckThatIsNotOwed(t *testing.T) {
	t.Parallel()
	for dialect, word := range map[string]string{likeActiveMQ: "syntax", likeRabbitMQ: "precondition_failed"} {
		b := stomptest.Start(t, dialect)
		refuses(t, b.Connect(), stomptest.Encode("ACK", "", "id:1"), word, "owes no ACK")
		for _, second := range [][]string{nil, {"transaction:t"}} {
			c := b.Connect().Subscribe("0", "a", individually)
			c.Send("a", "job")
			id := ackOf(c.Message("job"))
			c.Do("ACK", id)
			c.Do("BEGIN", "transaction:t")
			refuses(t, c, stomptest.Encode("NACK", "", append(second, id)...), word, "owes no ACK")
		}
	}

	c := stomptest.Start(t, likeActiveMQ).Connect().Subscribe("0", "a", individually)
	c.Send("a", "job")
	late := ackOf(c.Message("job"))
	c.Do("UNSUBSCRIBE", "id:0")
	c.Do("ACK", late)
}

func TestActiveMQNamesAreNoWayRoundTheRules(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeActiveMQ+annAndBob)
	ann := b.Connect(as("ann")...)
	leave(b.Connect(as("ann")...).Subscribe("0", "Consumer.A.VirtualTopic.secret"))
	ann.Send("/topic/VirtualTopic.secret,secret", "not for bob")
	for _, frame := range []string{
		stomptest.Send("secret", ""), stomptest.Send("open,secret", "refused whole"), stomptest.Subscribe("0", "open,secret"),
		stomptest.Subscribe("0", "Consumer.A.VirtualTopic.secret"), stomptest.Subscribe("0", "Consumer.B.VirtualTopic.secret"),
	} {
		expectAccess(b.Connect(as("bob")...), frame, false)
	}
	bob := b.Connect(as("bob")...).Subscribe("0", "/queue/>").Subscribe("1", "Consumer.C.VirtualTopic.>")
	ann.Send("/topic/VirtualTopic.secret", "not for bob")
	nothingBefore(bob, "open")
}

func TestActiveMQKeepsOldClientsToTheirVersion(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeActiveMQ)
	old := func(id string) *stomptest.Client { return b.Connect("accept-version:1.0", "client-id:"+id) }
	refuses(t, old("a"), stomptest.Encode("NACK", "", "message-id:1"), "syntax", "1.1")
	refuses(t, old("b"), stomptest.Subscribe("0", "a", "browser:true"), "syntax", "1.1")
	refuses(t, old("c"), stomptest.Encode("UNSUBSCRIBE", "", "id:0", namedDurable), "syntax", "client-id")
	c := old("s").Subscribe("0", "/topic/a", namedDurable)
	c.Do("UNSUBSCRIBE", "id:0")
	c.Do("UNSUBSCRIBE", "id:0", namedDurable)
}

func TestActiveMQRefusals(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeActiveMQ)
	refuses(t, b.Connect(), stomptest.Subscribe("0", "/topic/ActiveMQ.Advisory.Connection"), "destination unknown", "presence")
	refuses(t, b.Connect(), stomptest.Subscribe("0", "a?consumer.exclusive=true"), "destination unknown", "headers")
	refuses(t, b.Connect(), stomptest.Send("a", "", "transformation:jms-map-json"), "syntax", "transformation")
	refuses(t, b.Connect(), stomptest.Send("a", "", "priority:high"), "syntax", "priority")
	refuses(t, b.Connect(), stomptest.Subscribe("0", "a.*", "browser:true"), "syntax", "wildcard")
	for _, text := range []string{"NOT a = 1", "b AND NOT NOT (a) IS NULL", "NOT (NOT a LIKE 'x')"} {
		refuses(t, b.Connect(), stomptest.Subscribe("0", "a", "selector:"+text), "syntax", "parentheses")
	}
	b.Connect().Subscribe("0", "a", "selector:NOT (a = 1) AND NOT b AND c NOT IN ('x')")
}

func TestActiveMQCompositeTakesARepeatedNameOnce(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, likeActiveMQ).Connect().Subscribe("0", "/topic/a,/topic/a")
	c.SendEach("/topic/a,/topic/a", "1", "2")
	c.Messages("1", "2")
}
