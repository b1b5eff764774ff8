package loop_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

const withDeadLetters = `
	destination { name /queue/*; min_delivery 1; dead_letter dead; max_deliveries 3; }
	destination { name brief; min_delivery 1; dead_letter dead; expiry 20ms; }
	destination { name dead; min_delivery 1; dead_letter deader; max_messages 2; }
	destination { name deader; min_delivery 1; }`

func TestExpiry(t *testing.T) {
	withEachLoopCount(t, withDeadLetters, func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect().Subscribe("0", "dead")
		in := func(d time.Duration) string { return fmt.Sprint("expires:", time.Now().Add(d).UnixMilli()) }
		c.Send("/queue/a", "never", "expires:0")
		c.Send("/queue/a", "in an hour", in(time.Hour))
		c.Send("/queue/a", "also in an hour", "expiration:3600000")
		for header, destination := range map[string]string{
			"expires:1": "/queue/a", in(20 * time.Millisecond): "/queue/a", "expiration:20": "/queue/a", "by:expiry": "brief",
		} {
			c.Send(destination, header, header, "kept:yes")
			c.Message(header, "destination:dead", "original-destination:"+destination, "dead-reason:expired", "kept:yes")
		}
		holdsOnly(b, "/queue/a", "never", "in an hour", "also in an hour")
	})
}

func TestExpiryDoesNotDependOnTheWayToTheOwner(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		consumer, publisher := b.Connect(), b.Connect()
		for _, name := range series("/queue/", 12) {
			consumer.Subscribe(name, name)
			publisher.Write(strings.Repeat(stomptest.Send(name, "stale", "expires:1"), 300), stomptest.Send(name, "fleeting", "expiration:0"))
			consumer.Message("fleeting")
		}
	})
}

func TestMaxDeliveries(t *testing.T) {
	withEachLoopCount(t, withDeadLetters, func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect().Subscribe("0", "/queue/a", individually).Subscribe("1", "dead")
		c.Send("/queue/a", "poison")
		c.Do("NACK", ackOf(c.Message("poison", "delivery-count")))
		c.Message("poison", "delivery-count:2")
		c.Do("UNSUBSCRIBE", "id:0")
		c.Subscribe("0", "/queue/a", individually).Do("NACK", ackOf(c.Message("poison", "delivery-count:3")))
		c.Message("poison", "destination:dead", "original-destination:/queue/a", "dead-reason:max-deliveries")
		c.Do("UNSUBSCRIBE", "id:0")
		holdsOnly(b, "/queue/a")
	})
}

func TestDeadLettersThatHaveNowhereToGo(t *testing.T) {
	t.Parallel()
	cfg := stomptest.Config(t, withDeadLetters)
	cfg.Loops = 1 // so that a letter arrives before what is sent after its NACK's receipt
	b := stomptest.Serve(t, cfg)
	c := b.Connect().Subscribe("0", "/queue/a", individually)
	for _, body := range []string{"a", "b", "no room"} {
		c.Send("/queue/a", body)
		c.Do("NACK", ackOf(c.Message(body)), "requeue:false")
	}
	c.Subscribe("1", "dead", individually)
	for _, body := range []string{"a", "b"} {
		c.Do("NACK", ackOf(c.Message(body, "dead-reason:rejected")), "requeue:false")
	}
	c.Do("DISCONNECT")
	holdsOnly(b, "dead")
	holdsOnly(b, "deader")
}

func TestBackOff(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Connect().Subscribe("0", "memq", individually, "prefetch-count:1")
	c.SendEach("memq", "poison", "good")
	c.Do("NACK", ackOf(c.Message("poison")))
	c.Do("NACK", ackOf(c.Message("poison", "redelivered:true")))
	c.Do("ACK", ackOf(c.Message("good")))
	poison := c.Message("poison")
	for wait := 20 * time.Millisecond; wait <= 80*time.Millisecond; wait *= 2 {
		start := time.Now()
		c.Do("NACK", ackOf(poison))
		if poison = c.Message("poison"); time.Since(start) < wait*3/4 {
			t.Errorf("it came back after %v, want %v", time.Since(start), wait)
		}
	}
}
