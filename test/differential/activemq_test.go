//go:build differential

package differential

import (
	"slices"
	"strings"

	"xtomp/internal/stomptest"
)

var activeMQ = family{
	directives: "dialect activemq; destination { name /topic/*; } destination { name /queue/*; min_delivery 1; priority on; }",
	opaque:     list("timestamp", "scheduledJobId", "original-destination"),
	excused: func(m stomptest.Frame, header string) bool {
		return header == "JMSXGroupID" || header == "dlqDeliveryFailureCause" ||
			header == "redelivered" && strings.HasPrefix(m.Get("destination"), "/topic/")
	},
	begin: func(a *author) {
		a.do("dead", "SUBSCRIBE", list("id:0", "destination:/queue/ActiveMQ.DLQ", "selector:script = '$'"))
		a.usual = a.sometimes(2, "persistent:true")
		if a.IntN(3) == 0 { // while the queues are empty
			both := subscription{ack: a.ackMode(), queues: list(queueA, queueB)}
			a.subscribe("a", a.oneOf("/queue/$.*", "/queue/$.>", queueA+","+queueB), both, a.sometimes(3, a.selector()))
		}
	},
	next: (*author).activeMQStep,
}

const (
	queueA, queueB = "/queue/$.a", "/queue/$.b"
	virtualTopic   = "/topic/VirtualTopic.$"
	virtualQueue   = "/queue/Consumer.A.VirtualTopic.$"
)

func (a *author) activeMQStep() {
	client := a.oneOf(consumers...)
	s := a.subs[client]
	switch n := a.IntN(40); {
	case n < 14:
		a.activeMQSend(a.oneOf("p", client))
	case n < 15:
		a.transact(a.activeMQSend)
	case n < 16:
		a.do("p", "SEND", list("destination:"+a.oneOf(queueA, "/topic/$"), "AMQ_SCHEDULED_DELAY:400"), a.usual)
		a.do("", pause)
	case s == nil:
		a.activeMQSubscribe(client)
	case n < 18 && s.queues != nil && !s.limited:
		a.ackInTransaction(client, s.ack == "client")
	case n < 24:
		a.settle(client, "ACK", s.ack == "client")
	case n < 29 && s.queues != nil && s.removal == nil: // so that no message dies twice
		a.settle(client, "NACK", false)
	case n < 30 && s.queues != nil:
		a.ackAgain(client)
	case n < 33:
		a.disconnect(client)
	case n < 37:
		if a.unsubscribe(client); s.removal != nil && a.IntN(2) == 0 {
			a.unsubscribe(client, s.removal...)
		}
	}
}

func (a *author) activeMQSend(client string, headers ...string) {
	to := a.oneOf(queueA, queueA, "$.a", queueB, "/topic/$", "/topic/$", "/topic/$.a", "/topic/$.a.b", virtualTopic, queueB+",/topic/$.a")
	expires := "expires:99999999999999"
	if mayBecomeDead := strings.Contains(to, "/topic/") || len(headers) > 0; a.usual == nil || !mayBecomeDead {
		expires = a.oneOf(expires, "expires:5")
	}
	priority := a.sometimes(3, "priority:0", "priority:7", "priority:12")
	if slices.Contains(headers, inTransaction) {
		priority = nil
	}
	a.do(client, "SEND", list("destination:"+to, "script:$"), headers, a.usual,
		a.sometimes(2, "colour:red", "colour:blue"), a.sometimes(2, "n:1", "n:2", "n:3", "n:-1", "n:2.5"), a.extras(),
		priority, a.sometimes(8, expires))
}

func (a *author) activeMQSubscribe(client string) {
	s := subscription{ack: a.ackMode()}
	selector := a.sometimes(3, a.selector())
	topic := a.oneOf("/topic/$", "/topic/$", "/topic/$.*", "/topic/$.>", virtualTopic)
	switch a.IntN(10) {
	case 0:
		s.queues, s.exclusive = list(queueB), true
		a.subscribe(client, queueB, s, list("activemq.exclusive:true"))
	case 1, 2, 3:
		s.queues = list(a.oneOf(queueA, queueB, virtualQueue))
		prefetch := a.sometimes(3, "activemq.prefetchSize:1", "activemq.prefetchSize:2")
		s.limited = prefetch != nil
		a.subscribe(client, s.queues[0], s, selector, prefetch)
	case 4:
		queue := a.oneOf(queueA, queueB)
		if a.subscribe(client, queue, subscription{ack: "auto", queues: list(queue)}, list("browser:true"), selector); a.subs[client] != nil {
			a.unsubscribe(client)
		}
	case 5, 6:
		a.subscribe(client, topic, subscription{ack: "auto"}, selector, a.sometimes(3, "activemq.noLocal:true"))
	default:
		s.queues, s.removal = list("durable "+client), list("activemq.subscriptionName:s")
		a.subscribe(client, a.oneOf("/topic/$", topic), s, s.removal, a.sometimes(6, a.selector()))
	}
}
