package loop_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// A running broker can be a little over a limit, and a restored message can cost a
// little more than it did. Neither may keep a broker from loading its own file.
func TestFullBrokerStartsAgainWithTheSameConfiguration(t *testing.T) {
	sendToDurables := func(b *stomptest.Broker, durables, messages int) {
		for i := range durables {
			c := b.Connect(fmt.Sprint("client-id:", i))
			c.Subscribe("0", "/topic/a", "activemq.subscriptionName:audit").Do("UNSUBSCRIBE", "id:0")
		}
		c := b.Connect()
		for range messages {
			c.Send("/topic/a", strings.Repeat("x", 800))
		}
	}
	for name, tc := range map[string]struct {
		directives string
		fill       func(*stomptest.Broker)
	}{
		"a durable subscription at max_bytes": {
			"destination { name /topic/*; max_bytes 256k; }",
			func(b *stomptest.Broker) { sendToDurables(b, 1, 300) },
		},
		"durable subscriptions at max_memory": {
			"max_memory 4m; destination { name /topic/*; }",
			func(b *stomptest.Broker) { sendToDurables(b, 70, 70) },
		},
		"a schedule that repeats, at max_messages": {
			"destination { name /queue/*; min_delivery 1; max_messages 1; }",
			func(b *stomptest.Broker) {
				c := b.Connect().Subscribe("0", "/queue/a", "ack:client")
				c.Write(stomptest.Send("/queue/a", "tick", "AMQ_SCHEDULED_DELAY:1", "AMQ_SCHEDULED_PERIOD:3600000", "AMQ_SCHEDULED_REPEAT:1"))
				c.Message("tick")
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			b := s.start(2, "compat on;"+tc.directives)
			tc.fill(b)
			s.stop(b)
			saved := b.Log.Await("saved the state")["messages"]
			b = s.start(3, "compat on;"+tc.directives)
			if loaded := b.Log.Await("loaded the state")["messages"]; loaded != saved || saved == 0.0 {
				t.Errorf("%v messages were saved, and %v loaded", saved, loaded)
			}
		})
	}
}

func TestLimitThatAReloadLoweredDoesNotStopTheNextStart(t *testing.T) {
	const lowered = "destination { name /queue/*; min_delivery 1; max_messages 2; } destination { name /prices; last_value_header symbol; max_messages 2; }"
	s := newSite(t)
	b := s.start(2, strings.ReplaceAll(lowered, "max_messages 2", "max_messages 3"))
	for _, body := range []string{"a", "b", "c"} {
		b.Connect().Send("/queue/jobs", body)
		b.Connect().Send("/prices", body, "symbol:"+body)
	}
	stomptest.Must(t, b.Reload(s.config(2, lowered)))
	s.stop(b)

	s.refuses(strings.ReplaceAll(lowered, "max_messages 2", "max_messages 1"), "max_messages")
	s.start(2, lowered).Connect().Subscribe("0", "/queue/jobs").Messages("a", "b", "c")
}

func TestHistoryCannotBeLoadedPastMaxMemory(t *testing.T) {
	const topic = "destination { name /topic/*; history 100; }"
	s := newSite(t)
	b := s.start(2, topic)
	for range 20 {
		b.Connect().Send("/topic/a", strings.Repeat("x", 100<<10))
	}
	s.stop(b)
	s.refuses("max_memory 1m;"+topic, "max_memory")
}

func TestHistoryThatExpiresDuringAStopLeavesAGap(t *testing.T) {
	const topic = "destination { name /topic/*; history 100; }"
	s := newSite(t)
	b := s.start(2, topic)
	c, expiry := b.Connect(), time.Now().Add(200*time.Millisecond)
	c.Send("/topic/a", "read", fmt.Sprint("expires:", expiry.UnixMilli()))
	c.Send("/topic/a", "missed", fmt.Sprint("expires:", expiry.UnixMilli()))
	c.Send("/topic/a", "kept")
	s.stop(b)
	time.Sleep(time.Until(expiry) + 10*time.Millisecond)

	s.start(2, topic).Connect().Subscribe("0", "/topic/a", "since:0", "epoch:"+c.Connected.Get("epoch")).Message("kept", "gap:true")
}
