package cluster

import (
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
}

const (
	trialTopic = "/topic/trial"
	trialQueue = "/queue/trial"
)

func newTrial(t *testing.T) *trial {
	t.Parallel()
	return &trial{t: t, nats: startNATSCluster(t), receipted: map[string]bool{}, consumed: map[string]bool{}}
}

func (r *trial) addBroker(cables ...*cable) broker {
	b := startBroker(r.t, urls(cables...)+"replicas 3;", topics+queues+local)
	b.await(true)
	r.brokers = append(r.brokers, b)
	return b
}

// addBrokers adds three that may use any server.
func (r *trial) addBrokers() {
	for range 3 {
		r.addBroker(r.nats[0].clients, r.nats[1].clients, r.nats[2].clients)
	}
}

// listen gives a broker a consumer, and a subscriber that fails the test on a
// message that is repeated, out of order, or behind a gap that is not flagged.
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
			if n, _ := strconv.Atoi(f.Body); f.Get("subscription") == "q" {
				r.consumed[f.Body] = c.TryWrite(stomptest.Encode("ACK", "", ack(f))) == nil
			} else if was := r.latest[me]; n <= was || was > 0 && n > was+1 && f.Get("gap") != "true" {
				r.t.Errorf("subscriber %d got %v after %d", me, f, was)
			} else if r.latest[me] = n; f.Get("gap") == "true" {
				r.gaps++
			}
			r.mu.Unlock()
		}
	}()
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
		}
	}
	return true
}

// recover publishes until a burst is receipted and has reached every subscriber.
func (r *trial) recover(b broker) {
	r.t.Helper()
	eventually(r.t, "a burst has reached everyone", func() bool {
		first := r.sent + 1
		if status, _ := b.Link(); !status.Connected || !r.publish(b, nil) {
			return false
		}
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
}

func TestKillingABrokerLosesNothing(t *testing.T) {
	r := newTrial(t)
	cord := newCable(t)
	cord.plug(r.nats[0].Addr().String())
	victim, second, third := r.addBroker(cord), r.addBroker(r.nats[1].clients), r.addBroker(r.nats[2].clients)

	holder := victim.Connect().Subscribe("0", trialQueue, "ack:client", "prefetch-count:20")
	r.recover(victim)
	for range 20 {
		holder.Next("MESSAGE")
	}
	r.listen(second)
	r.listen(third)
	cord.cut() // for good: NATS hears no more from it, as after SIGKILL
	r.recover(second)
	r.finish()
}

func TestKillingANATSNodeLosesNothing(t *testing.T) {
	r := newTrial(t)
	r.addBrokers()
	for _, b := range r.brokers {
		r.listen(b)
	}
	publisher := r.brokers[0]
	r.recover(publisher)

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
	r.addBrokers()
	for _, b := range r.brokers {
		r.listen(b)
	}
	publisher := r.brokers[0]
	r.recover(publisher)
	r.publish(publisher, func() {
		for _, n := range r.nats {
			n.clients.cut()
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
