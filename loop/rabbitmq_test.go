package loop_test

import (
	"slices"
	"testing"

	"xtomp/internal/stomptest"
)

const likeRabbitMQ = "dialect rabbitmq; exchange shop topic; " + topicsAndQueues

func deadLettersTo(queue string) []string {
	return []string{"x-dead-letter-exchange:", "x-dead-letter-routing-key:" + queue}
}

func TestRabbitMQExchanges(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ)
	publisher := b.Connect()
	for _, c := range []struct{ subscription, unheard, heard, shown string }{
		{"/exchange/amq.topic/a.*", "/topic/a", "/exchange/amq.topic/a.b", "/topic/a.b"},
		{"/topic/c.>", "/topic/c.d", "/topic/c.>", "/topic/c.>"},
		{"/exchange/amq.direct/a.*", "/exchange/amq.direct/a.b", "/exchange/amq.direct/a.*", "/exchange/amq.direct/a.*"},
		{"/exchange/amq.fanout/x", "/topic/x", "/exchange/amq.fanout", "/exchange/amq.fanout"},
		{"/exchange/shop/#.paid", "/topic/order.paid", "/exchange/shop/order.paid", "/exchange/shop/order.paid"},
	} {
		subscriber := b.Connect().Subscribe("0", c.subscription)
		publisher.Send(c.unheard, "unheard")
		publisher.Send(c.heard, "heard")
		subscriber.Message("heard", "destination:"+c.shown)
	}
	refuses(t, b.Connect(), stomptest.Send("/exchange/other/a", ""), "not_found", "exchange directive")
}

func TestRabbitMQExistingQueue(t *testing.T) {
	withEachLoopCount(t, likeRabbitMQ, func(t *testing.T, b *stomptest.Broker) {
		c := b.Connect()
		c.Send("/amq/queue/a", "dropped")
		c.Write(transaction("dropped", "/amq/queue/a"))
		c.Do("COMMIT", "transaction:t")
		refuses(t, b.Connect(), stomptest.Subscribe("0", "/amq/queue/a"), "not_found", "/queue/a")
		leave(b.Connect().Subscribe("0", "a"))
		c.Send("/amq/queue/a", "kept")
		c.Subscribe("0", "/amq/queue/a").Message("kept", "destination:/queue/a")
	})
}

func TestRabbitMQArguments(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ)
	c, arguments := b.Connect(), append(deadLettersTo("dead"), "x-max-length:2")
	dead := b.Connect().Subscribe("0", "dead")
	c.Write(stomptest.Send("a", "1", arguments...), stomptest.Send("a", "2", arguments...))
	c.Send("a", "3") // the connection that declared it need not say so again
	dead.Message("1", "x-first-death-queue:a", "x-first-death-reason:maxlen")
	b.Connect().Subscribe("0", "a", arguments...).Messages("2", "3")
	refuses(t, b.Connect(), stomptest.Send("a", ""), "precondition_failed", "/queue/a")
	refuses(t, b.Connect(), stomptest.Subscribe("0", "a", "x-max-length:3"), "precondition_failed", "/queue/a")

	worker := b.Connect().Subscribe("0", "w", append(deadLettersTo("dead"), "x-max-length:1", individually, "prefetch-count:1")...)
	c.SendEach("/amq/queue/w", "oldest", "waiting")
	worker.Do("NACK", ackOf(worker.Message("oldest")))
	worker.Message("waiting")
	dead.Message("oldest", "x-first-death-reason:maxlen")

	c.Send("p", "none", "x-max-priority:5")
	c.Send("p", "five", "x-max-priority:5", "priority:5")
	c.Send("p", "nine", "x-max-priority:5", "priority:9")
	c.Subscribe("0", "/amq/queue/p").Messages("five", "nine", "none")
}

func TestRabbitMQRetryThroughDeadLetters(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ)
	c := b.Connect()
	c.Subscribe("0", "wait", append(deadLettersTo("work"), "x-message-ttl:1")...).Do("UNSUBSCRIBE", "id:0")
	c.Subscribe("0", "work", append(deadLettersTo("wait"), individually)...).Send("/amq/queue/work", "job")
	m := c.Message("job")
	for range 3 {
		c.Do("NACK", ackOf(m), "requeue:FALSE")
		m = c.Message("job", "x-first-death-queue:work", "x-first-death-reason:rejected")
	}

	// With no NACK on its way round, a message that comes back to where it expired is dropped there.
	keyed := b.Connect().Subscribe("0", "/topic/round")
	arguments := []string{"x-message-ttl:0", "x-dead-letter-exchange:amq.topic"}
	leave(b.Connect().Subscribe("0", "/topic/round", append(append(arguments, durably...), "x-queue-name:round")...))
	c.Send("/amq/queue/round", "once")
	keyed.Message("once", "x-first-death-reason:expired")
	for discarded := uint64(0); discarded == 0; {
		totals, err := b.Totals()
		stomptest.Must(t, err)
		discarded = totals.Discarded
	}
}

func TestRabbitMQExclusiveQueue(t *testing.T) {
	withEachLoopCount(t, likeRabbitMQ, func(t *testing.T, b *stomptest.Broker) {
		owner := b.Connect().Subscribe("0", "a", "exclusive:true")
		for _, frame := range []string{stomptest.Send("a", ""), stomptest.Subscribe("0", "a", "exclusive:true"), stomptest.Subscribe("0", "/amq/queue/a")} {
			refuses(t, b.Connect(), frame, "resource_locked", "/queue/a")
		}
		b.Connect().Send("/amq/queue/a", "m")
		owner.Message("m")
		owner.Do("UNSUBSCRIBE", "id:0")
		owner.Send("/amq/queue/a", "ends with it")
		leave(owner)
		holdsOnly(b, "a")
	})
}

func TestRabbitMQTakesPersistentForDurable(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ)
	c := b.Connect()
	c.Send("lasting", "")
	c.Send("lasting", "", "persistent:false") // it has declared the queue already
	refuses(t, b.Connect(), stomptest.Send("lasting", "", "persistent:false"), "resource_locked", "not exclusive")
	c.Send("own", "", "persistent:false")
	refuses(t, b.Connect(), stomptest.Subscribe("0", "own"), "resource_locked", "another connection")
}

func TestRabbitMQRemovesANamedQueueOnlyByItsName(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ)
	c, named := b.Connect(), append([]string{"x-queue-name:a"}, durably...)
	c.Subscribe("0", "/topic/a", named...).Do("UNSUBSCRIBE", append(durably, "id:0")...)
	c.Send("/topic/a", "kept")
	c.Subscribe("0", "/topic/a", named...).Message("kept")
	c.Do("UNSUBSCRIBE", append(named, "id:0")...)
	refuses(t, c, stomptest.Subscribe("0", "/amq/queue/a"), "not_found", "/queue/a")
}

func TestRabbitMQTopicTakesPrefetchAndNack(t *testing.T) {
	withEachLoopCount(t, likeRabbitMQ, func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect().Subscribe("0", "/topic/a", individually, "prefetch-count:1")
		c.SendEach("/topic/a", "1", "2")
		c.Do("NACK", ackOf(c.Message("1", "redelivered:false")))
		c.Do("ACK", ackOf(c.Message("1", "redelivered:true")))
		c.Message("2")
	})
}

func TestRabbitMQNamesAreNoWayRoundTheRules(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ+annAndBob)
	b.Connect(as("ann")...).Subscribe("0", "secret").Subscribe("1", "/topic/secret", "x-queue-name:open.fed")
	for _, frame := range []string{
		stomptest.Send("/amq/queue/secret", ""), stomptest.Send("/exchange/amq.topic/secret", ""), stomptest.Send("/exchange/shop/open", ""),
		stomptest.Subscribe("0", "/amq/queue/secret"), stomptest.Subscribe("0", "/amq/queue/open.fed"),
		stomptest.Subscribe("0", "/topic/open", append(durably, "x-queue-name:secret")...),
		stomptest.Subscribe("0", "/topic/open", "x-queue-name:Consumer.may.only.be.read"),
		stomptest.Send("open", "", deadLettersTo("secret")...),
		stomptest.Subscribe("0", "/topic/#", "x-dead-letter-exchange:"),
	} {
		expectAccess(b.Connect(as("bob")...), frame, false)
	}
	expectAccess(b.Connect(as("bob")...), stomptest.Subscribe("0", "/topic/open.#", "x-dead-letter-exchange:"), true)

	// A client that can only write could otherwise have the queue's messages sent on to itself.
	divert := stomptest.Send("inbox", "", deadLettersTo("open")...)
	expectAccess(b.Connect(as("bob")...), divert, false)
	expectAccess(b.Connect(as("ann")...), divert, true)
	expectAccess(b.Connect(as("bob")...), divert, true)
}

func TestRabbitMQEachFeedMustGiveTheArguments(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ+"read *; write /topic/* /queue/open*;")
	c := b.Connect().Subscribe("0", "/topic/open", "x-queue-name:open.q", "x-dead-letter-exchange:")
	// Its dead letters would keep their key, and so reach /queue/secret.
	refuses(t, c, stomptest.Subscribe("1", "/topic/secret", "x-queue-name:open.q"), "precondition_failed", "/queue/open.q")
}

func TestRabbitMQArgumentsCannotEmptyAQueueThatHasNone(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "dialect rabbitmq; destination { name /queue/*; min_delivery 1; } destination { name /queue/a; min_delivery 1; dead_letter /queue/dead; }")
	c := b.Connect().Subscribe("0", "a", individually)
	c.Send("a", "evidence")
	c.Do("NACK", ackOf(c.Message("evidence")), "requeue:false")
	c.Sync()
	refuses(t, b.Connect(), stomptest.Send("dead", "", "x-max-length:0"), "precondition_failed", "/queue/dead")
	holdsOnly(b, "dead", "evidence")
}

func TestRabbitMQWriterCannotChooseWhatBecomesOfDeadLetters(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ+"read /topic/*; write *; destination { name /queue/a; min_delivery 1; dead_letter /queue/dead; }")
	refuses(t, b.Connect(), stomptest.Send("dead", "", "x-max-length:0"), "blocked", "/queue/dead")
	b.Connect().Send("dead", "with no arguments")
}

func TestRabbitMQDeadLettersEndWithTheRightToRead(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ+"read *; write *;")
	leave(b.Connect().Subscribe("0", "/topic/a", slices.Concat(durably, deadLettersTo("mine"), []string{"x-max-length:0"})...))
	c := b.Connect().Subscribe("0", "mine")
	c.Send("/topic/a", "allowed")
	c.Message("allowed", "x-first-death-exchange:amq.topic")
	stomptest.Must(t, b.Reload(stomptest.Config(t, likeRabbitMQ+"read /queue/*; write *;")))
	c.Send("/topic/a", "no longer allowed")
	c.Sync()
	nothingBefore(c, "mine")
}

func TestRabbitMQRefusals(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ)
	refuses(t, b.Connect(), stomptest.Subscribe("0", "a", onlyRed), "syntax", "selector")
	refuses(t, b.Connect(), stomptest.Subscribe("0", "a", "x-queue-type:stream"), "syntax", "history")
	refuses(t, b.Connect(), stomptest.Send("a", "", "x-overflow:reject-publish"), "syntax", "x-overflow")
	refuses(t, b.Connect(), stomptest.Send("a", "", "x-dead-letter-routing-key:k"), "precondition_failed", "x-dead-letter-exchange")
	refuses(t, b.Connect(), stomptest.Send("/topic/a/b", ""), "destination unknown", "slash")
}

func TestRabbitMQArgumentsNeedTheRightToEveryFilterValue(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, likeRabbitMQ+annAndBob+"destination { name /queue/inbox; min_delivery 1; filter on; filter_header to; filter_user on; }")
	divert := stomptest.Subscribe("0", "/queue/inbox", append(deadLettersTo("mine"), "x-message-ttl:0", "filter:to=ann")...)
	refuses(t, b.Connect(as("ann")...), divert, "blocked", "/queue/inbox")
}

func TestRabbitMQQueueIsNotWidenedByAConsumerWhoNamesIt(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, jwtBlock+likeRabbitMQ)
	narrow := b.Connect("passcode:"+signedJWT(may("/topic/b", "/queue/q"))).Subscribe("0", "/topic/*", "x-queue-name:q")
	wide := b.Connect("passcode:"+signedJWT(nil)).Subscribe("0", "/amq/queue/q")
	wide.Send("/xtomp/token", signedJWT(may("*")))
	wide.Do("UNSUBSCRIBE", "id:0")
	sendToBoth(wide)
	narrow.Message("/topic/b")
}

func TestRabbitMQDeadLetterKeyCannotEndInAStar(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, likeRabbitMQ).Connect()
	refuses(t, c, stomptest.Send("a", "", deadLettersTo("dead*")...), "precondition_failed", "dead*")
}
