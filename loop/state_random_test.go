package loop_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
)

// Each kind of destination, and each as a place for dead letters.
const everyKind = `
	destination { name /queue/*; min_delivery 1; dead_letter /queue/sorted; max_deliveries 2; dedup_window 1h; max_messages 8; }
	destination { name /queue/sorted; min_delivery 1; filter on; filter_header kind; dead_letter /topic/sorted; }
	destination { name /queue/ranked; min_delivery 1; priority on; dead_letter /topic/held; }
	destination { name /topic/*; history 3; dead_letter /queue/dead; max_messages 4; max_connections 3; }
	destination { name /topic/sorted; history 3; last_value on; filter on; filter_header kind; dead_letter /topic/values; }
	destination { name /topic/held; min_delivery 2; filter on; filter_header kind; }
	destination { name /topic/values; last_value_header kind; presence on; dead_letter /queue/ranked; }
	destination { name /xtomp/stat; } max_destinations 20;`

// oddNames and oddHeaders are what a careless or hostile client draws its frames from.
var (
	oddNames = strings.Split("/queue/a|/queue/a|/queue/b|/queue/sorted|/queue/ranked|/topic/a|/topic/a.b|/topic/sorted|/topic/held|/topic/values|"+
		"/topic/*|/topic/>|/topic/a.#|/queue/*|/queue/\xff|/queue/a b|a|/temp-queue/a|/temp-topic/a|/xtomp/stat|/xtomp/presence/topic/values|"+
		"/topic/VirtualTopic.a|/queue/Consumer.a.VirtualTopic.a|/queue/Consumer.a.VirtualTopic.>|/queue/a,/topic/a|"+
		"/exchange/amq.fanout|/exchange/amq.direct/a|/amq/queue/a", "|")
	oddHeaders = map[string][]string{
		"SEND": {
			"kind:a", "kind:", "kind:\xff", "priority:9", "dedup-id:1", "persistent:true", "JMSXGroupID:a", "reply-to:/temp-queue/a",
			"expires:9223372036854775807", "expiration:9000000000000", "AMQ_SCHEDULED_DELAY:9000000000000",
			"AMQ_SCHEDULED_PERIOD:3600000\nAMQ_SCHEDULED_REPEAT:2", "x-max-priority:3", "x-max-length:1",
		},
		"SUBSCRIBE": {
			"activemq.subscriptionName:a", "activemq.subscriptionName:b.> ", "activemq.subscriptionName:", "durable:true\nauto-delete:false",
			"x-queue-name:a\ndurable:true\nauto-delete:false", "x-queue-name:sorted\ndurable:true\nauto-delete:false",
			"x-queue-name:c \ndurable:true\nauto-delete:false", "x-queue-name:#\ndurable:true\nauto-delete:false",
			"filter:kind=a", "filter:kind=", "selector:kind = 'it''s' OR priority > 1e3", "selector:", "activemq.noLocal:true",
			"x-max-priority:3", "x-max-length:1", "x-dead-letter-exchange:amq.topic", "x-dead-letter-exchange:\nx-dead-letter-routing-key:sorted",
			"x-dead-letter-exchange:amq.topic\nx-dead-letter-routing-key:a ",
		},
	}
)

// If a client could store something that the next start refuses, it could keep the broker down.
func TestNothingThatClientsStoreStopsTheNextStart(t *testing.T) {
	for _, mode := range []string{"", "compat on;", "dialect activemq;", "dialect rabbitmq;"} {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(mode, seed), func(t *testing.T) {
				s, random := newSite(t), rand.New(rand.NewPCG(seed, 0))
				b := s.start(3, mode+everyKind)
				for range 100 {
					actAtRandom(b.Connect("client-id:"+fmt.Sprint(random.Uint32())), random)
				}
				s.stop(b)
				saved := b.Log.Await("saved the state")["messages"]
				b = s.start(2, mode+everyKind)
				if loaded := b.Log.Await("loaded the state")["messages"]; loaded != saved {
					t.Errorf("%v messages were saved, and %v loaded", saved, loaded)
				}
			})
		}
	}
}

// actAtRandom sends a few frames, until one is refused, and rejects some of the messages that come.
func actAtRandom(c *stomptest.Client, random *rand.Rand) {
	defer c.Close()
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	for id := range 4 {
		command := pick([]string{"SEND", "SUBSCRIBE"})
		headers := []string{"destination:" + pick(oddNames), "receipt:r", fmt.Sprint("id:", id), "ack:client-individual"}
		for range random.IntN(3) {
			headers = append(headers, pick(oddHeaders[command]))
		}
		if c.TryWrite(stomptest.Encode(command, "", headers...)) != nil {
			return
		}
		f, err := c.Read()
		for ; err == nil && f.Command == "MESSAGE"; f, err = c.Read() {
			if ack := f.Get("ack"); ack != "" && id%2 == 0 {
				_ = c.TryWrite(stomptest.Encode("NACK", "", "id:"+ack, "requeue:false")) // the next read fails too
			}
		}
		if f.Command != "RECEIPT" {
			return
		}
	}
}
