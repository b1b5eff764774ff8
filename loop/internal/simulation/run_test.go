package simulation

import (
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/route"
)

// run plays one seed from start to end.
func run(seed uint64, story func(string, ...any)) *world {
	// The broker recycles batches through sync.Pools, and their sizes count
	// toward max_memory. A pool is predictable only if it starts empty, on one
	// processor, with no collection under way.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	runtime.GC()
	runtime.GC()

	random := rand.New(rand.NewPCG(seed, 0))
	p := newPlan(random)
	w := newWorld(random, p, p.config(p.maxPending, false), (*world).accept)
	w.story = story
	w.tell("%+v", p)

	w.storm(p.steps)
	if p.restart {
		w.restart()
		w.storm(p.steps / 2)
	}
	if p.shutdown {
		w.stop()
	} else {
		w.calm()
		w.emptyOut()
		w.emptyFeeds()
		w.hangUp()
		w.checkLeases()
		w.checkNothingLost()
		w.checkNothingKept()
	}
	for _, c := range w.clients {
		c.checkEnd()
		c.checkCommits()
	}
	w.checkRepeats()
	return w
}

// storm lets clients come, act and go, while time passes and settings change.
func (w *world) storm(steps int) {
	const longest = 15 * time.Second
	w.stormy = true
	defer func() { w.stormy = false }()
	for i := range steps {
		if i%100 == 0 {
			w.changeWeather()
		}
		if w.oneIn(10) && len(w.living()) < w.plan.clients {
			w.arrive()
		}
		if w.oneIn(10) && w.now < longest {
			w.now += pick(w, time.Microsecond, time.Millisecond, 5*time.Millisecond, 40*time.Millisecond) * time.Duration(w.IntN(6))
		}
		if w.oneIn(500) {
			w.reload()
		}
		w.step()
	}
}

func (w *world) living() []*client {
	return slices.DeleteFunc(slices.Clone(w.clients), func(c *client) bool { return !c.alive() })
}

func (w *world) reload() {
	w.tell("reload")
	settings := route.NewSettings(w.plan.config(w.plan.maxPending/pick(w, 1, 2), w.oneIn(2)))
	for _, h := range w.hosts {
		h.d.Post(func(d *dispatch.Dispatcher) { d.Configure(settings, func() {}) })
	}
}

// calm checks that everything finishes once clients ask for nothing new:
// first while some still do not read, and then when all do.
func (w *world) calm() {
	w.tell("calm")
	for _, c := range w.clients {
		if s := c.socket; !s.deaf {
			s.widen()
		}
	}
	patience := 10 * time.Second
	if w.plan.rated {
		patience = 3 * time.Minute
	}
	w.probe(patience)
	w.listen()
	w.probe(6 * patience)
	w.checkHolders()
	w.checkSchedules()
	for _, s := range w.subs {
		if s.alive() {
			s.checkCaughtUp()
			s.checkMembers()
			if s.feed != nil {
				s.feed.checkDrops()
			}
			if s.browse != nil {
				s.checkBrowsed()
			}
		}
	}
	for _, c := range w.clients {
		if c.done && !c.socket.closed {
			c.failf("has left, and is still open")
		}
	}
	w.checkLeases()
	w.checkServed()
	w.checkReplies()
	w.checkRepeats()
	w.checkQueueOrder()
}

func (w *world) listen() {
	for _, c := range w.clients {
		c.socket.deaf = false
		c.socket.widen()
	}
}

// probe checks that each client who reads is still served.
func (w *world) probe(within time.Duration) {
	w.rest(within / 2)
	probes := map[*client]*request{}
	for _, c := range w.living() {
		probes[c] = c.ask(newFrame("UNSUBSCRIBE", "id", "none"), true)
	}
	w.rest(within / 2)
	for _, c := range w.living() {
		if s := c.socket; !s.deaf && (!probes[c].confirmed || s.paused) {
			c.failf("is in a deadlock: paused %v, %d of %d frames confirmed", s.paused, c.confirmed, len(c.requests))
		}
	}
}

// emptyOut takes all that queues and held topics have, one at a time, so that
// no limit stands in the way.
func (w *world) emptyOut() {
	w.tell("emptying")
	w.hangUp()
	w.checkHolders()
	var c *client
	for _, name := range append(slices.Clone(w.plan.names), deadLetters) {
		if !has(name, "min_delivery") || len(w.log(name)) == 0 {
			continue
		}
		filters := []string{""}
		if has(name, "filter on") {
			filters = colours
		}
		for _, colour := range slices.Repeat(filters, holdFor) {
			if c == nil || !c.alive() {
				c = w.connect(1<<20, false, "0,0")
			}
			c.subscribe(name, colour, "auto")
			w.rest(10 * time.Second)
			if isShared(name) { // a full broker keeps room for only so many pull consumers
				c.disconnect()
				w.rest(time.Second)
			}
		}
		for _, m := range w.log(name) {
			if !isQueue(name) {
				w.checkHeld(m)
			}
		}
		c.done, c.socket.finished = true, true
		w.rest(time.Second)
	}
}

// hangUp closes every client, and waits until every timer has run out.
func (w *world) hangUp() {
	for _, c := range w.clients {
		c.done, c.socket.finished = true, true
	}
	w.rest(2 * time.Hour)
}

// checkHolders checks, when all is quiet, that every charged byte is on the
// account of a connection or a destination that still exists.
func (w *world) checkHolders() {
	held := 0
	for _, h := range w.hosts {
		held += h.d.Charged()
	}
	if used := w.group.Memory.Used(); used != int64(held) {
		w.failf("%d bytes are charged, and their holders know of %d", used, held)
	}
}

func (w *world) checkNothingKept() {
	w.rest(longestIdle)
	w.checkLinkIdle()
	g := w.group
	if g.Memory.Used() != 0 || g.Destinations.Used() != 0 || g.Sessions.Used() != 0 || g.Sockets.Used() != 0 {
		w.failf("an empty broker counts %d bytes, %d destinations, %d sessions and %d sockets",
			g.Memory.Used(), g.Destinations.Used(), g.Sessions.Used(), g.Sockets.Used())
	}
	for _, h := range w.hosts {
		if n := h.d.Counts(); n.Depth != 0 || n.Topics != 0 || n.Queues != 0 || n.Connections != 0 || h.alarm != 0 {
			w.failf("loop %d of an empty broker has %+v, and an alarm at %v", h.index, n, h.alarm)
		}
	}
}
