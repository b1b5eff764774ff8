package loop_test

import (
	"testing"

	"xtomp/internal/stomptest"
)

const (
	compatTopicsAndQueues = "compat on; " + topicsAndQueues
	namedDurable          = "activemq.subscriptionName:s"
)

var durably = []string{"durable:true", "auto-delete:false"}

func leave(c *stomptest.Client) {
	c.Do("DISCONNECT")
	c.Closed()
}

// nothingBefore shows that a subscriber has no message waiting, by sending it one.
func nothingBefore(c *stomptest.Client, destination string, headers ...string) {
	c.Send(destination, "nothing before", headers...)
	c.Message("nothing before")
}

func TestDurableSubscriptionCollectsAndRedelivers(t *testing.T) {
	withEachLoopCount(t, compatTopicsAndQueues, func(_ *testing.T, b *stomptest.Broker) {
		publisher := b.Connect()
		for _, headers := range [][]string{{namedDurable}, durably} {
			attach := func() *stomptest.Client {
				return b.Connect("client-id:c").Subscribe("0", "/topic/*.a", append(headers, individually)...)
			}
			first := attach()
			publisher.SendEach("/topic/x.a", "done", "unacknowledged")
			first.Do("ACK", ackOf(first.Message("done")))
			first.Message("unacknowledged")
			leave(first)
			publisher.Send("/topic/y.a", "while away")

			second := attach()
			second.Message("unacknowledged", "redelivered:true", "destination:/topic/x.a")
			second.Message("while away", "redelivered", "destination:/topic/y.a")
			leave(second)
		}
	})
}

func TestDurableSubscriptionIsRemovedOrStartedAfresh(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues)
	c := b.Connect("client-id:c")
	for _, again := range [][]string{{"/topic/a", onlyRed}, {"/topic/*"}} {
		c.Subscribe("0", "/topic/a", namedDurable).Do("UNSUBSCRIBE", "id:0")
		paint(c, "/topic/a", "red")
		nothingBefore(c.Subscribe("0", again[0], append(again[1:], namedDurable)...), "/topic/a", "colour:red")
		c.Do("UNSUBSCRIBE", "id:0")
	}
	c.Send("/topic/a", "removed")
	c.Do("UNSUBSCRIBE", "id:0", namedDurable)
	nothingBefore(c.Subscribe("0", "/topic/*", namedDurable), "/topic/a")
	c.Write(stomptest.Encode("UNSUBSCRIBE", "", "id:0", namedDurable))
	c.Refused("blocked")

	c = b.Connect().Subscribe("0", "/topic/b", durably...)
	c.Do("UNSUBSCRIBE", append(durably, "id:0")...)
	c.Send("/topic/b", "removed")
	c.Subscribe("0", "/topic/b", durably...).Do("UNSUBSCRIBE", "destination:/topic/b")
	c.Send("/topic/b", "removed while detached")
	c.Do("UNSUBSCRIBE", append(durably, "id:0", "destination:/topic/b")...)
	nothingBefore(c.Subscribe("0", "/topic/b", durably...), "/topic/b")
}

func TestNamedQueueIsSharedAndEndsWithItsLastSubscriber(t *testing.T) {
	withEachLoopCount(t, compatTopicsAndQueues, func(_ *testing.T, b *stomptest.Broker) {
		const named = "x-queue-name:workers"
		one, two, publisher := b.Connect().Subscribe("0", "/topic/a", named), b.Connect().Subscribe("1", "/topic/*", named), b.Connect()
		publisher.SendEach("/topic/a", "1", "2", "3", "4")
		one.Messages("1", "3")
		two.Messages("2", "4")
		leave(one)
		leave(two)
		publisher.Send("/topic/a", "unheard")
		nothingBefore(publisher.Subscribe("0", "/topic/a", named), "/topic/a")
	})
}

func TestFullSubscriptionQueueLosesItsOldest(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "compat on; destination { name t; max_messages 2; dead_letter dead; } destination { name dead; min_delivery 1; }")
	dead := b.Connect().Subscribe("0", "dead")
	leave(b.Connect().Subscribe("0", "t", durably...))
	b.Connect().SendEach("t", "1", "2", "3", "4")
	dead.Messages("1", "2")
	back := b.Connect().Subscribe("0", "t", durably...)
	back.Message("3", "dropped:2")
	back.Message("4", "dropped")
}

const annAndBob = `account { name ann; passcode pw; }
	account { name bob; passcode pw; read /topic/open* /queue/open* /queue/Consumer.*; write /topic/open* /queue/open* /queue/inbox; }`

func TestSubscriptionQueueIsNoWayRoundTheRules(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues+annAndBob)
	ann := b.Connect(as("ann")...)
	ann.Subscribe("0", "/topic/secret", "x-queue-name:q").Subscribe("1", "/topic/open", durably...)
	for _, frame := range []string{
		stomptest.Subscribe("0", "/topic/secret", durably...),
		stomptest.Subscribe("0", "/topic/open", "x-queue-name:q"),
		stomptest.Subscribe("1", "/topic/open", durably...),
		stomptest.Encode("UNSUBSCRIBE", "", append(durably, "id:1", "destination:/topic/open")...),
	} {
		expectAccess(b.Connect(as("bob")...), frame, false)
	}
	expectAccess(b.Connect(as("ann")...), stomptest.Subscribe("0", "/xtomp/subscription/name/q"), false)
	expectAccess(b.Connect(as("ann")...), stomptest.Send("/xtomp/subscription/name/q", ""), false)

	ann.Subscribe("2", "/topic/open.*", "x-queue-name:narrow").Subscribe("3", "/topic/*", "x-queue-name:wide")
	expectAccess(b.Connect(as("bob")...), stomptest.Subscribe("0", "/topic/open.*", "x-queue-name:narrow"), true)
	expectAccess(b.Connect(as("bob")...), stomptest.Subscribe("0", "/topic/*", "x-queue-name:wide"), false)

	bob := b.Connect(as("bob")...).Subscribe("0", "/topic/#", durably...)
	ann.Send("/topic/secret", "not for bob")
	nothingBefore(bob, "/topic/open.b")
}

func TestReloadRevokesASubscriptionQueue(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues+"read /topic/*; write *;")
	kept, revoked := b.Connect().Subscribe("0", "/topic/a", durably...), b.Connect().Subscribe("0", "/topic/b", durably...)
	stomptest.Must(t, b.Reload(stomptest.Config(t, compatTopicsAndQueues+"read /topic/a; write *;")))
	revoked.Refused("blocked")
	nothingBefore(kept, "/topic/a")
}

func TestSubscriptionQueuesThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	const blocks = topicsAndQueues + "destination { name held; min_delivery 2; }"
	b := stomptest.Start(t, "compat on;"+blocks)
	for frame, cause := range map[string]string{
		stomptest.Subscribe("0", "held", durably...):                       "held topic",
		stomptest.Subscribe("0", "/topic/a", namedDurable):                 "client-id",
		stomptest.Subscribe("0", "/queue/a", namedDurable):                 "needs a topic",
		stomptest.Subscribe("0", "/topic/a", append(durably, "last:1")...): "since and last",
		stomptest.Subscribe("0", "/topic/a", "durable:yes"):                "neither true nor false",
	} {
		refuses(t, b.Connect(), frame, "syntax", cause)
	}

	b = stomptest.Start(t, blocks)
	stomptest.Must(t, b.Reload(stomptest.Config(t, "compat on;"+blocks)))
	refuses(t, b.Connect(), stomptest.Subscribe("0", "/topic/a", durably...), "syntax", "restart")
}

func TestASharedWildcardOutlastsTheAccountOfItsMaker(t *testing.T) {
	t.Parallel()
	const queue, bob = "/queue/Consumer.A.VirtualTopic.*", "account { name bob; passcode pw; }"
	b := stomptest.Start(t, likeActiveMQ+bob+"account { name ann; passcode pw; }")
	leave(b.Connect(as("ann")...).Subscribe("0", queue))
	c := b.Connect(as("bob")...).Subscribe("0", queue)
	stomptest.Must(t, b.Reload(stomptest.Config(t, likeActiveMQ+bob)))
	c.Send("/topic/VirtualTopic.x", "still")
	c.Message("still")
}

func TestADurableWildcardGetsNamesThatADialectRespells(t *testing.T) {
	t.Parallel()
	const rules = "read /topic/a.* /exchange/amq.fanout/*; write *;"
	for _, tc := range []struct{ directives, pattern, name, durable string }{
		{likeRabbitMQ, "/exchange/amq.fanout", "/exchange/amq.fanout", "durable:true"},
		{likeRabbitMQ, "/topic/a.*", "/topic/a.#", "durable:true"},
		{likeActiveMQ, "/topic/a.*", "/topic/a.#", namedDurable},
	} {
		c := stomptest.Start(t, tc.directives+rules).Connect("client-id:c").Subscribe("0", tc.pattern, tc.durable, "auto-delete:false")
		c.Send(tc.name, "hello")
		c.Message("hello", "destination:"+tc.name)
	}
}

func TestFilterUserReachesSubscriptionQueuesAtAReload(t *testing.T) {
	t.Parallel()
	const inbox = "account { name ann; passcode pw; }" + compatTopicsAndQueues + "destination { name /inbox; filter on; filter_header to;"
	named := append([]string{"x-queue-name:q"}, durably...)
	b := stomptest.Start(t, inbox+"}")
	c := b.Connect(as("ann")...).Subscribe("0", "/inbox", append(named, "filter:to=bob")...)
	mine := append([]string{"x-queue-name:mine"}, durably...)
	leave(b.Connect(as("ann")...).Subscribe("0", "/topic/*", mine...))
	own := b.Connect(as("ann")...).Subscribe("0", "/inbox", append(mine, "filter:to=ann")...)
	stomptest.Must(t, b.Reload(stomptest.Config(t, inbox+"filter_user on; }")))
	c.Refused("blocked")
	refuses(t, b.Connect(as("ann")...), stomptest.Subscribe("0", "/topic/a", named...), "blocked", "/inbox")
	own.Send("/inbox", "mine", "to:ann")
	own.Message("mine")
}

func TestAFeedOutlastsALoweredMaxConnections(t *testing.T) {
	t.Parallel()
	const topic = jwtBlock + "compat on; destination { name /topic/a; max_connections "
	b := stomptest.Start(t, topic+"2; }")
	publisher := b.Connect("passcode:"+signedJWT(nil)).Subscribe("0", "/topic/a")
	leave(b.Connect("passcode:"+signedJWT(nil)).Subscribe("0", "/topic/a", durably...))
	stomptest.Must(t, b.Reload(stomptest.Config(t, topic+"1; }")))
	c := b.Connect("passcode:"+signedJWT(nil)).Subscribe("0", "/topic/a", durably...)
	publisher.Send("/topic/a", "still")
	c.Message("still")
}
