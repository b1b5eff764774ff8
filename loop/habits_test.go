package loop_test

import (
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

func TestCompatForgivesHabitsOnTheWire(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues)
	c := b.Connect("accept-version:1.0")
	c.Write(stomptest.Subscribe("0", " /queue/a", "ack: client"), "\x00", stomptest.Send(" /queue/a ", "job", "content-length: 3"))
	c.Do("ACK", "message-id: "+c.Message("job").Get("message-id"), "content-length:3")
	leave(c)
	holdsOnly(b, "/queue/a")
}

func TestIgnoredHabitsAreLoggedOnceWithTheirSetting(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, topicsAndQueues)
	for range 3 {
		c := b.Connect()
		c.Send("/queue/a,b", "at once", "AMQ_SCHEDULED_DELAY:60000", "priority:1", "content-type:text/plain", "expires:0")
		c.Subscribe("0", "/queue/a,b", "browser:true").Message("at once")
		leave(c)
	}
	b.Stop()
	for text, setting := range map[string]string{"AMQ_SCHEDULED_DELAY": "compat on", `"priority"`: "priority on", "browser": "compat on", "a,b": "dialect activemq"} {
		if got, _ := b.Log.Await(text)["setting"].(string); !strings.Contains(got, setting) {
			t.Errorf("the setting for %s is %q, want %q", text, got, setting)
		}
	}
	if n := strings.Count(b.Log.String(), "would act on"); n != 4 {
		t.Errorf("%d hints were logged, want 4", n)
	}
}

func TestBrowserTakesNothing(t *testing.T) {
	withEachLoopCount(t, compatTopicsAndQueues, func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect()
		paint(c, "/queue/a", "red", "blue")
		c.Subscribe("0", "/queue/a", "browser:true", onlyRed).Message("red")
		c.Message("", "browser:end", "destination:/queue/a")
		holdsOnly(b, "/queue/a", "red", "blue")
	})
}

func TestScheduledMessageLetsOthersPassAndRepeats(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues)
	for _, destination := range []string{"/topic/a", "/queue/a"} {
		c, start := b.Connect().Subscribe("0", destination), time.Now()
		c.Write(stomptest.Send(destination, "never", "AMQ_SCHEDULED_DELAY:3600000"), stomptest.Send(destination, "prompt"),
			stomptest.Send(destination, "late", "AMQ_SCHEDULED_DELAY:30", "AMQ_SCHEDULED_PERIOD:10", "AMQ_SCHEDULED_REPEAT:2"))
		c.Messages("prompt", "late", "late", "late")
		if took := time.Since(start); took < 50*time.Millisecond {
			t.Errorf("the last repeat came after %v", took)
		}
		nothingBefore(c, destination)
	}
}

func TestGroupStaysWithItsConsumer(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues)
	one, two, publisher := b.Connect().Subscribe("0", "/queue/a"), b.Connect().Subscribe("0", "/queue/a"), b.Connect()
	for _, group := range []string{"A", "A", "B", "A", "B"} {
		publisher.Send("/queue/a", group, "JMSXGroupID:"+group)
	}
	one.Messages("A", "A", "A")
	two.Messages("B", "B")
	leave(one)
	nothingBefore(two, "/queue/a", "JMSXGroupID:A")
}

func TestExclusiveConsumerIsSucceeded(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues)
	const exclusive = "activemq.exclusive:true"
	plain := b.Connect().Subscribe("0", "/queue/a")
	first, second := b.Connect().Subscribe("0", "/queue/a", exclusive, individually), b.Connect().Subscribe("0", "/queue/a", exclusive)
	plain.SendEach("/queue/a", "1", "2")
	first.Messages("1", "2")
	leave(first)
	second.Messages("1", "2")
	leave(second)
	nothingBefore(plain, "/queue/a")
}

func TestNoLocalLeavesOutOwnMessages(t *testing.T) {
	withEachLoopCount(t, compatTopicsAndQueues, func(_ *testing.T, b *stomptest.Broker) {
		for _, s := range [][]string{{"/topic/a", "/topic/a"}, {"/topic/b.c", "/topic/b.*"}, {"/queue/a", "/queue/a"}, {"/topic/d", "/topic/d", "x-queue-name:d"}} {
			c := b.Connect().Subscribe("0", s[1], append(s[2:], "activemq.noLocal:true")...)
			c.Send(s[0], "own")
			b.Connect().Send(s[0], "another's")
			c.Message("another's")
		}
	})
}

func TestTemporaryTopicCopiesToEachSubscription(t *testing.T) {
	withEachLoopCount(t, compatTopicsAndQueues, func(_ *testing.T, b *stomptest.Broker) {
		requester, responder := b.Connect(), b.Connect().Subscribe("0", "/queue/a")
		requester.Send("/queue/a", "", "reply-to:/temp-topic/x")
		back := responder.Message("").Get("reply-to")
		responder.Send(back, "unasked")
		requester.Message("unasked", "subscription:/temp-topic/x")

		requester.Subscribe("1", "/temp-topic/x").Subscribe("2", "/temp-topic/x").Subscribe("3", "/temp-queue/x")
		responder.Send(back, "answer")
		requester.Message("answer", "subscription:1", "destination:/temp-topic/x")
		requester.Message("answer", "subscription:2")
		nothingBefore(requester, "/temp-queue/x")
	})
}

func TestHeadersThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues)
	for frame, cause := range map[string]string{
		stomptest.Subscribe("0", "/topic/a", "browser:true"):                                 "browsing",
		stomptest.Subscribe("0", "/topic/*", "activemq.exclusive:true"):                      "wildcard",
		stomptest.Send("/queue/a", "", "AMQ_SCHEDULED_CRON:* * * * *"):                       "AMQ_SCHEDULED_CRON",
		stomptest.Send("/queue/a", "", "AMQ_SCHEDULED_DELAY:-1"):                             "AMQ_SCHEDULED_DELAY",
		stomptest.Send("/queue/a", "", "AMQ_SCHEDULED_DELAY:1", "AMQ_SCHEDULED_REPEAT:1001"): "over 1000",
		stomptest.Send("/temp-queue/a", "", "AMQ_SCHEDULED_DELAY:1"):                         "temporary",
	} {
		refuses(t, b.Connect(), frame, "syntax", cause)
	}
}

func TestTempQueuesOff(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, compatTopicsAndQueues+"temp_queues off; account { name ann; passcode pw; temp_queues on; } account { name bob; passcode pw; }")
	for _, frame := range []string{
		stomptest.Subscribe("0", "/temp-queue/x"), stomptest.Subscribe("0", "/temp-topic/x"),
		stomptest.Send("/temp-queue/x", ""), stomptest.Send("/topic/a", "", "reply-to:/temp-queue/x"),
	} {
		expectAccess(b.Connect(as("ann")...), frame, true)
		expectAccess(b.Connect(as("bob")...), frame, false)
	}
}

func TestSenderHeaderCannotBeForged(t *testing.T) {
	t.Parallel()
	const directives = compatTopicsAndQueues + "sender_header from;"
	ann := stomptest.Start(t, directives+annAndBob).Connect(as("ann")...).Subscribe("0", "/topic/a")
	ann.Send("/topic/a", "plain")
	ann.Message("plain", "from:ann")
	for _, name := range []string{"From", "from ", "\tfrom", "from\u00a0", "\ufefffrom"} {
		ann.Send("/topic/a", "forged", "from:bob", name+":bob")
		ann.Message("forged", "from:ann", name)
	}

	anonymous := stomptest.Start(t, directives).Connect("login:ann").Subscribe("0", "/topic/a")
	anonymous.Send("/topic/a", "forged", "from:ann")
	anonymous.Message("forged", "from")
}

func TestUnsubscribeWithAnUnknownIDAndADestination(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, topicsAndQueues).Connect().Subscribe("0", "/topic/b")
	c.Do("SUBSCRIBE", "destination:/topic/a")
	c.Do("UNSUBSCRIBE", "id:7", "destination:/topic/a")
	c.Do("UNSUBSCRIBE", "id:7", "destination:/topic/b")
	c.Send("/topic/a", "unheard")
	nothingBefore(c, "/topic/b")
}
