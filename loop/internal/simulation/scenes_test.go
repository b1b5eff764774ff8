package simulation

import (
	"math/rand/v2"
	"testing"
	"time"

	"xtomp/frame"
)

// These are scenes that seeds reach too seldom to be relied on.

// lagging returns a world where a subscriber who does not read is on a topic
// that paces its publishers.
func lagging(t *testing.T) (w *world, laggard, publisher *client) {
	p := plan{loops: 1, maxPending: 1 << 10, maxDestinations: 100, names: []string{"/topic/a"}}
	w = newWorld(rand.New(rand.NewPCG(1, 0)), p, p.config(p.maxPending, false), (*world).accept)
	t.Cleanup(func() {
		w.listen()
		w.hangUp()
		if w.checkNothingKept(); w.fault != "" {
			t.Error(w.fault)
		}
	})
	laggard, publisher = w.connect(1<<10, false, "0,0"), w.connect(1<<20, false, "0,0")
	laggard.subscribe("/pace/a", "", "auto")
	w.rest(0)
	laggard.socket.deaf = true
	return w, laggard, publisher
}

// floodUntilPaused publishes with no time passing, so that nobody is cut.
func floodUntilPaused(t *testing.T, c *client) {
	for i := 0; !c.socket.paused; i++ {
		if i == 100_000 {
			t.Fatal("the publisher was never paused")
		}
		c.publish("/pace/a", nil)
		c.w.rest(0)
	}
}

func TestALaggardWhoUnsubscribesHoldsNobodyUp(t *testing.T) {
	w, laggard, publisher := lagging(t)
	floodUntilPaused(t, publisher)
	before := w.group.Memory.Used()

	laggard.unsubscribe()
	w.rest(0)
	if after := w.group.Memory.Used(); publisher.socket.paused || after > before/2 {
		t.Errorf("the publisher is paused: %v; of %d bytes %d are still kept", publisher.socket.paused, before, after)
	}
	if w.rest(time.Second); !laggard.alive() {
		t.Errorf("the laggard was cut with %q", laggard.reason)
	}
}

func TestAStopWaitsForTheMessagesOfAClientThatIsLeaving(t *testing.T) {
	for seed := range uint64(1000) {
		p := plan{loops: 3, maxPending: 1 << 20, maxDestinations: 100, shutdown: true}
		w := newWorld(rand.New(rand.NewPCG(seed, 0)), p, p.config(p.maxPending, false), (*world).accept)
		subscriber, publisher := w.connect(1<<20, false, "0,0"), w.connect(1<<20, false, "0,0")
		subscriber.subscribe("/topic/a", "", "auto")
		subscriber.ask(newFrame(frame.Ack, "id", "none"), true)
		w.rest(0)

		publisher.publish("/topic/a", nil)
		publisher.disconnect()
		w.changeWeather()
		if w.stop(); w.fault != "" {
			t.Fatalf("seed %d: %s", seed, w.fault)
		}
	}
}

func TestALaggardWhoDisconnectsHoldsNobodyUp(t *testing.T) {
	w, laggard, publisher := lagging(t)
	floodUntilPaused(t, publisher)

	// The DISCONNECT waits for the SEND, which finds its own sender at max_pending.
	laggard.publish("/pace/a", nil)
	laggard.disconnect()
	laggard.socket.deliverAll()
	publisher.subscribe("/pace/a", "", "auto")
	for range 3000 {
		publisher.publish("/pace/a", nil)
		w.rest(0)
	}
	if publisher.socket.paused {
		t.Error("the publisher is paused")
	}
}

func TestABrokerThatStoresMoreThanItsBudgetRests(t *testing.T) {
	p := plan{loops: 3, maxPending: 1 << 20, maxDestinations: 100}
	w := newWorld(rand.New(rand.NewPCG(1, 0)), p, p.config(p.maxPending, false), (*world).accept)
	publisher := w.connect(1<<20, false, "0,0")
	for range 1000 {
		publisher.publish("/queue/a", nil)
	}
	w.rest(time.Second)
	w.group.Memory.SetLimit(w.group.Memory.Used() / 2)
	w.hosts[0].Wake()
	w.rest(time.Minute)

	turns := 0
	w.story = func(string, ...any) { turns++ }
	if w.rest(10 * time.Minute); turns > 1000 || w.fault != "" || !publisher.alive() {
		t.Errorf("%d turns in ten idle minutes; the client ended for %q; %s", turns, publisher.reason, w.fault)
	}
}

// Some of these ACKs use up a turn just as they are settled, so the consumer has its room only in the next.
func TestASharedQueueGoesOnAfterALargeAck(t *testing.T) {
	for prefetch := 1; prefetch <= 100; prefetch++ {
		p := plan{loops: 1, maxPending: 1 << 20, maxDestinations: 100, clustered: true, magnify: 10}
		w := newWorld(rand.New(rand.NewPCG(1, 0)), p, p.config(p.maxPending, false), (*world).accept)
		for range prefetch + 1 {
			m := w.remoteMessage("/jobs/a")
			w.link.store(m, m.remote())
		}
		c := w.connect(1<<20, false, "0,0")
		s := c.newSubscription("/jobs/a", "client")
		s.prefetch = prefetch
		s.send()
		w.rest(time.Second)
		if w.checkServed(); w.fault != "" {
			t.Fatalf("with a prefetch of %d: %s", prefetch, w.fault)
		}
	}
}
