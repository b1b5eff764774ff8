//go:build differential

package differential

import (
	"math/rand/v2"
	"slices"
	"strconv"
)

// pause is the command of a step that only lets time pass.
const pause = "pause"

// newest picks the last message that was delivered. Its NACK leaves those that are held in their first order.
const newest = -1

const inTransaction = "transaction:t"

// A step is one frame from one client, which connects first if need be.
type step struct {
	client, command, body string
	headers               []string
	// An ACK or NACK is for the message that pick selects among those held, or
	// again for the last one. If it is cumulative, it covers the earlier ones.
	pick              int
	again, cumulative bool
}

// An author writes one script. Each consumer has one subscription at a time.
type author struct {
	*rand.Rand
	steps []step
	subs  map[string]*subscription // by client
	// usual are the headers that every SEND has.
	usual []string
	// arguments are those that each queue is usually declared with.
	arguments map[string][]string
}

// A subscription is what an author remembers of a SUBSCRIBE.
type subscription struct {
	ack string
	// queues are those that it takes from. No other subscription may, since
	// brokers differ in whose turn it is.
	queues []string
	// exclusive lets it share them with others that are, since then the oldest gets everything.
	exclusive bool
	// limited says that it has a small prefetch.
	limited bool
	// removal has the headers of the UNSUBSCRIBE that deletes its queue.
	removal []string
}

var consumers = []string{"a", "b", "c", "d"}

func write(f family, seed uint64, length int) []step {
	a := &author{Rand: rand.New(rand.NewPCG(seed, 0)), subs: map[string]*subscription{}, arguments: map[string][]string{}}
	for f.begin(a); len(a.steps) < length; {
		f.next(a)
	}
	return a.steps
}

func (a *author) oneOf(choices ...string) string { return choices[a.IntN(len(choices))] }

// sometimes returns, with a chance of one in n, one of the headers.
func (a *author) sometimes(n int, headers ...string) []string {
	if a.IntN(n) > 0 {
		return nil
	}
	return []string{a.oneOf(headers...)}
}

func (a *author) do(client, command string, headers ...[]string) {
	st := step{client: client, command: command, headers: slices.Concat(headers...)}
	if command == "SEND" {
		st.body = "m" + strconv.Itoa(len(a.steps))
	}
	a.steps = append(a.steps, st)
}

// extras are headers that applications commonly add to a SEND.
func (a *author) extras() []string {
	return a.sometimes(2, "content-type:text/plain", "correlation-id:c1", "type:order", "reply-to:/queue/$.replies", "note:", "JMSXGroupID:g")
}

func list(headers ...string) []string { return headers }

// subscribe does nothing if another subscription takes from the same queue.
func (a *author) subscribe(client, destination string, s subscription, headers ...[]string) {
	for _, other := range a.subs {
		if (!s.exclusive || !other.exclusive) && slices.ContainsFunc(other.queues, func(q string) bool { return slices.Contains(s.queues, q) }) {
			return
		}
	}
	a.subs[client] = &s
	a.do(client, "SUBSCRIBE", list("id:"+client, "destination:"+destination, "ack:"+s.ack), slices.Concat(headers...))
}

func (a *author) ackMode() string { return a.oneOf("auto", "client", "client-individual") }

func (a *author) settle(client, command string, cumulative bool, headers ...string) {
	a.steps = append(a.steps, step{client: client, command: command, headers: headers, pick: a.IntN(8), cumulative: cumulative})
}

// ackAgain is an error, which ends the connection unless there was no ACK before it.
func (a *author) ackAgain(client string) {
	a.steps = append(a.steps, step{client: client, command: "ACK", again: true})
	a.disconnect(client)
}

func (a *author) disconnect(client string) {
	delete(a.subs, client)
	a.do(client, "DISCONNECT")
}

func (a *author) unsubscribe(client string, headers ...string) {
	delete(a.subs, client)
	a.do(client, "UNSUBSCRIBE", list("id:"+client), headers)
}

// transact sends twice in a transaction, which it then commits or aborts.
func (a *author) transact(send func(client string, headers ...string)) {
	a.do("p", "BEGIN", list(inTransaction))
	send("p", inTransaction)
	send("p", inTransaction)
	a.do("p", a.oneOf("COMMIT", "COMMIT", "ABORT"), list(inTransaction))
}

// ackInTransaction acknowledges a message in a transaction, which it then commits or aborts.
func (a *author) ackInTransaction(client string, cumulative bool) {
	a.do(client, "BEGIN", list(inTransaction))
	a.settle(client, "ACK", cumulative, inTransaction)
	a.do(client, a.oneOf("COMMIT", "ABORT"), list(inTransaction))
}
