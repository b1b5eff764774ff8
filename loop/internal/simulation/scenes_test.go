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
	p := plan{loops: 2, maxPending: 1 << 10, maxDestinations: 100}
	w = newWorld(rand.New(rand.NewPCG(1, 0)), p.config(p.maxPending, false), (*world).accept)
	w.plan = p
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

func TestALaggardWhoDisconnectsHoldsNobodyUp(t *testing.T) {
	w, laggard, publisher := lagging(t)
	floodUntilPaused(t, publisher)

	// The DISCONNECT waits for the SEND, which finds its own sender at max_pending.
	laggard.publish("/pace/a", nil)
	laggard.done = true
	laggard.ask(newFrame(frame.Disconnect), true)
	s := laggard.socket
	s.host.on(func() { s.conn.Received(s.input) })
	s.input = nil
	if w.rest(0); publisher.socket.paused {
		t.Error("the publisher is still paused")
	}
}
