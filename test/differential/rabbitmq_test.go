//go:build differential

package differential

import (
	"slices"
	"strings"

	"xtomp/internal/stomptest"
)

var rabbitMQ = family{
	directives: "dialect rabbitmq;",
	opaque:     list("x-first-death-queue"),
	excused: func(m stomptest.Frame, header string) bool {
		return slices.Contains(list("receipt", "transaction", "original-destination", "x-death-path", "dropped"), header) ||
			header == "persistent" && m.Get(header) == "false"
	},
	words: []string{"not_found", "precondition_failed", "resource_locked"},
	begin: func(a *author) {
		a.do("dead", "SUBSCRIBE", list("id:0", "destination:/queue/$.dead"))
		for _, queue := range list(queueA, queueB, "named") {
			a.arguments[queue] = a.queueArguments()
		}
	},
	next: (*author).rabbitMQStep,
}

var durably = list("durable:true", "auto-delete:false")

func (a *author) queueArguments() []string {
	arguments := a.sometimes(1, "x-max-length:0", "x-max-length:1", "x-max-length:2", "x-message-ttl:0", "x-message-ttl:60000", "x-max-priority:5")
	if a.IntN(3) == 0 {
		arguments = nil
	}
	switch a.IntN(4) {
	case 0, 1:
		return append(arguments, "x-dead-letter-exchange:", "x-dead-letter-routing-key:$.dead")
	case 2:
		return append(arguments, "x-dead-letter-exchange:amq.direct")
	}
	return arguments
}

func (a *author) rabbitMQStep() {
	client := a.oneOf(consumers...)
	s := a.subs[client]
	switch n := a.IntN(40); {
	case n < 14:
		a.rabbitMQSend("p")
	case n < 15:
		a.transact(func(client string, headers ...string) {
			a.do(client, "SEND", list("destination:"+a.oneOf("/topic/$", "/amq"+queueA)), headers)
		})
	case n < 16:
		a.rabbitMQMistake()
	case s == nil:
		a.rabbitMQSubscribe(client)
	case n < 18:
		a.ackInTransaction(client, s.ack == "client")
	case n < 23:
		a.settle(client, "ACK", s.ack == "client")
	case n < 26:
		a.settle(client, "NACK", s.ack == "client", "requeue:false")
	case n < 30:
		a.steps = append(a.steps, step{client: client, command: "NACK", pick: newest, cumulative: s.ack == "client"})
	case n < 31:
		a.ackAgain(client)
	case n < 33 && s.removal != nil:
		a.unsubscribe(client, s.removal...)
		a.disconnect(client)
	case n < 35 && s.ack == "auto":
		a.unsubscribe(client)
	case n < 37:
		a.disconnect(client)
	}
}

func (a *author) rabbitMQSend(client string) {
	to := a.oneOf(queueA, queueA, queueB, "/amq"+queueA, "/amq/queue/$.named", "/amq/queue/$.passing", "/topic/$", "/topic/$", "/topic/$.a",
		"/exchange/amq.topic/$.a.b", "/exchange/amq.direct/$.a", "/topic/$.*")
	a.do(client, "SEND", list("destination:"+to), a.arguments[to], a.extras(), a.sometimes(4, "persistent:true", "persistent:false"),
		a.sometimes(2, "priority:0", "priority:3", "priority:9"), a.sometimes(10, "expiration:60000"))
}

// rabbitMQMistake has a newcomer do what may be refused.
func (a *author) rabbitMQMistake() {
	const newcomer = "x"
	switch a.IntN(3) {
	case 0:
		a.do(newcomer, "SEND", list("destination:/exchange/$/key"))
	case 1:
		a.do(newcomer, "SUBSCRIBE", list("id:0", "destination:/amq/queue/$.missing"))
	default:
		a.do("p", "SEND", list("destination:"+queueA), a.arguments[queueA])
		a.do(newcomer, "SEND", list("destination:"+queueA, "x-max-length:77"))
	}
}

func (a *author) rabbitMQSubscribe(client string) {
	s := subscription{ack: a.ackMode()}
	prefetch := a.sometimes(3, "prefetch-count:1", "prefetch-count:2")
	if s.ack == "auto" {
		prefetch = nil // RabbitMQ would keep it for the connection's next subscription
	}
	topic := a.oneOf("/topic/$", "/topic/$.*", "/topic/$.#", "/topic/$.#.b", "/exchange/amq.topic/$.a", "/exchange/amq.direct/$.a")
	switch a.IntN(10) {
	case 0, 1, 2:
		s.queues = list(a.oneOf(queueA, queueB))
		a.subscribe(client, s.queues[0], s, a.arguments[s.queues[0]], prefetch)
	case 3:
		s.queues = list("named")
		a.subscribe(client, topic, s, list("x-queue-name:$.named"), a.arguments["named"], prefetch)
	case 4:
		s.queues = list("lasting")
		if strings.HasPrefix(topic, "/topic/") {
			s.removal = slices.Concat(durably, a.sometimes(2, "x-queue-name:$.lasting"))
		}
		a.subscribe(client, topic, s, durably, list("x-queue-name:$.lasting"), prefetch)
	case 5:
		s.queues, s.ack = list("passing"), "client-individual" // so that it ends only with its connection
		a.subscribe(client, "/queue/$.passing", s, list(a.oneOf("exclusive:true", "auto-delete:true", "durable:false")), prefetch)
	case 6, 7:
		s.removal = durably
		a.subscribe(client, a.oneOf("/topic/$", "/topic/$", "/topic/$.*"), s, durably, prefetch)
	default:
		a.subscribe(client, topic, s, prefetch)
	}
}
