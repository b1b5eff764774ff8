package cluster

import (
	"cmp"
	"strconv"
	"sync"
	"testing"

	"xtomp/internal/stomptest"
)

// A trial is three brokers on a NATS cluster of three, with a publisher that
// keeps count of its receipts and subscribers that check what they get.
type trial struct {
	t       *testing.T
	nats    []*natsNode
	brokers []broker
	sent    int

	mu        sync.Mutex
	receipted map[string]bool
	consumed  map[string]bool
	latest    []int // the last topic message at each subscriber
	gaps      int
	published map[int]bool // the topic's receipted messages
	skipped   map[int]bool // those that a subscriber missed with no flag
}

const (
	trialTopic = "/topic/trial"
	trialQueue = "/queue/trial"
)

func newTrial(t *testing.T) *trial {
	t.Parallel()
	return &trial{
		t: t, nats: startNATSCluster(t), receipted: map[string]bool{}, consumed: map[string]bool{},
		published: map[int]bool{}, skipped: map[int]bool{},
	}
}

func (r *trial) addBroker(cables ...*stomptest.Cable) broker {
	b := startBroker(r.t, urls(cables...)+"replicas 3;", topics+queues+local)
	b.await(true)
	r.brokers = append(r.brokers, b)
	return b
}

// warmUp adds three listening brokers that may use any server, and returns one
// whose messages have reached them all.
func (r *trial) warmUp() broker {
	for range 3 {
		r.listen(r.addBroker(r.nats[0].clients, r.nats[1].clients, r.nats[2].clients))
	}
	r.recover(r.brokers[0])
	return r.brokers[0]
}

// listen gives a broker a consumer and a subscriber.
func (r *trial) listen(b broker) {
	c := b.Connect().Subscribe("t", trialTopic).Subscribe("q", trialQueue, "ack:client-individual", "prefetch-count:10")
	r.mu.Lock()
	defer r.mu.Unlock()
	me := len(r.latest)
	r.latest = append(r.latest, 0)
	done := make(chan struct{})
	r.t.Cleanup(func() { c.Close(); <-done })
	go func() {
		defer close(done)
		for f, err := c.Read(); err == nil && f.Command == "MESSAGE"; f, err = c.Read() {
			r.mu.Lock()
			if f.Get("subscription") == "q" {
				r.consumed[f.Body] = c.TryWrite(stomptest.Encode("ACK", "", ack(f))) == nil
			} else {
				r.note(me, f)
			}
			r.mu.Unlock()
		}
	}()
}

func (r *trial) note(subscriber int, f stomptest.Frame) {
	n, _ := strconv.Atoi(f.Body)
	was := r.latest[subscriber]
	switch r.latest[subscriber] = n; {
	case n <= was:
		r.t.Errorf("subscriber %d got %v after %d", subscriber, f, was)
	case f.Get("gap") == "true":
		r.gaps++
	case was > 0:
		for i := was + 1; i < n; i++ {
			r.skipped[i] = true
		}
	}
}

// publish sends a burst to the topic and the queue, calls during while it is
// under way, and reports whether all of it was receipted.
func (r *trial) publish(b broker, during func()) bool {
	const burst = 50
	c := b.Connect()
	defer c.Close()
	c.Write(numbered(trialTopic, r.sent+1, r.sent+burst)...)
	c.Write(numbered(trialQueue, r.sent+1, r.sent+burst)...)
	r.sent += burst
	if during != nil {
		during()
	}
	for i := range 2 * burst {
		f, err := c.Read()
		if must(r.t, err); f.Command != "RECEIPT" {
			if f.Get("message") != "general" {
				r.t.Fatalf("want a receipt or general, got %v", f)
			}
			return false
		}
		if i >= burst {
			r.receipted[f.Get("receipt-id")] = true
		} else {
			r.published[r.sent-burst+1+i] = true
		}
	}
	return true
}

// recover publishes until a burst is receipted and has reached every subscriber.
func (r *trial) recover(b broker) {
	r.t.Helper()
	first := 0 // the end of the first burst that is receipted
	eventually(r.t, "a burst has reached everyone", func() bool {
		if status, _ := b.Link(); !status.Connected || !r.publish(b, nil) {
			return false
		}
		first = cmp.Or(first, r.sent)
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, latest := range r.latest {
			if latest < first {
				return false
			}
		}
		return true
	})
}

func (r *trial) finish() {
	r.t.Helper()
	eventually(r.t, "every receipted message is consumed", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for body := range r.receipted {
			if !r.consumed[body] {
				return false
			}
		}
		return true
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	for n := range r.skipped {
		if r.published[n] {
			r.t.Fatalf("topic message %d was receipted, and missed with no gap flagged", n)
		}
	}
}

func TestKillingABrokerLosesNothing(t *testing.T) {
	r := newTrial(t)
	cord := stomptest.NewCable(t)
	cord.Plug(r.nats[0].Addr().String())
	victim, second, third := r.addBroker(cord), r.addBroker(r.nats[1].clients), r.addBroker(r.nats[2].clients)

	holder := victim.Connect().Subscribe("0", trialQueue, "ack:client", "prefetch-count:20")
	r.recover(victim)
	for range 20 {
		holder.Next("MESSAGE")
	}
	r.listen(second)
	r.listen(third)
	cord.Cut() // for good: NATS hears no more from it, as after SIGKILL
	r.recover(second)
	r.finish()
}

func TestKillingANATSNodeLosesNothing(t *testing.T) {
	r := newTrial(t)
	publisher := r.warmUp()

	// The worst one to lose is the leader of the stream.
	var leader *natsNode
	eventually(t, "the stream has a leader", func() bool {
		for _, n := range r.nats {
			if n.JetStreamIsStreamLeader("$G", namespace("xtomp").stream(trialQueue)) {
				leader = n
			}
		}
		return leader != nil
	})
	r.publish(publisher, leader.kill)
	r.recover(publisher)
	r.finish()
}

func TestLosingNATSForAWhileLosesNothing(t *testing.T) {
	r := newTrial(t)
	publisher := r.warmUp()
	r.publish(publisher, func() {
		for _, n := range r.nats {
			n.clients.Cut()
		}
		for _, n := range r.nats {
			n.kill()
		}
	})
	for _, b := range r.brokers {
		b.await(false)
		if r.publish(b, nil) {
			t.Error("a message was receipted with NATS away")
		}
		c := b.Connect().Subscribe("0", "/local/l")
		c.Send("/local/l", "still here")
		c.Message("still here")
	}

	for _, n := range r.nats {
		n.start()
	}
	awaitJetStream(t, r.nats)
	r.recover(publisher)
	r.finish()
	r.mu.Lock()
	defer r.mu.Unlock()
	if status, _ := publisher.Link(); r.gaps < len(r.brokers) || status.Reconnects == 0 {
		t.Errorf("%d gaps were flagged, and the link is %+v", r.gaps, status)
	}
}
