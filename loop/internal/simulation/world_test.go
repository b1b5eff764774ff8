package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"xtomp/conf"
	"xtomp/dest"
	"xtomp/internal/uplink"
	"xtomp/internal/work"
	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/route"
)

// A world is one broker, its clients, and all that can happen between them.
type world struct {
	*rand.Rand
	model
	plan plan

	now     time.Duration
	group   *dispatch.Group
	hosts   []*host  // in a cluster the last has no clients
	link    *link    // idle unless the broker is in a cluster
	logins  []func() // password checks that are waiting for a worker
	clients []*client
	events  []*event
	ready   []*event

	stormy      bool // clients act, and the network misbehaves
	started     int  // when the present broker started
	compressing bool // some client has asked for that
	stopping    bool
	audit       func(*world, *dest.Message)

	story  func(format string, args ...any) // nil unless somebody is listening
	digest uint64                           // of everything that has happened
	fault  string                           // the first rule that was broken
}

// An event is something that can happen whenever it is possible.
type event struct {
	possible func() bool
	happen   func()
	weight   int
	client   *client // whose end is its end
}

// newWorld starts a broker. audit hears of the messages that it accepts.
func newWorld(random *rand.Rand, p plan, cfg *conf.Config, audit func(*world, *dest.Message)) *world {
	w := &world{Rand: random, model: newModel(), plan: p, audit: audit}
	w.link = &link{w: w, watches: map[string]watch{}}
	w.add(nil, func() bool { return len(w.logins) > 0 }, func() { takeAt(&w.logins, 0)() })
	if p.clustered {
		w.link.join()
	}
	w.start(cfg)
	return w
}

// start makes the broker, in place of any that has stopped.
func (w *world) start(cfg *conf.Config) {
	var hosts []dispatch.Host
	var cluster uplink.Link
	loops := cfg.Loops
	if cfg.Cluster != nil {
		cluster, loops = w.link, loops+1
	}
	w.hosts, w.started = nil, w.tick()
	for i := range loops {
		h := &host{w: w, index: i}
		w.hosts, hosts = append(w.hosts, h), append(hosts, h)
		w.add(nil, h.due, h.turn)
	}
	w.group = dispatch.NewGroup(route.NewSettings(cfg), hosts, dispatch.Hooks{
		Closed:   func(report dispatch.Close) { report.Remote.(*socket).client.closed(report) },
		Panicked: func(value any, stack []byte) { w.failf("the broker panicked: %v\n%s", value, stack) },
		Link:     cluster,
		ReplyKey: "key",
		Offload: func(job func()) bool {
			w.logins = append(w.logins, job)
			return true
		},
		Audit: func(msgs []dest.Message) {
			for i := range msgs {
				w.audit(w, &msgs[i])
			}
		},
	})
	for i, d := range w.group.Loops() {
		w.hosts[i].d, d.Owner().Work.Magnify = d, w.plan.magnify
	}
	if cluster != nil {
		w.link.node, _ = w.group.Node()
	}
}

func (w *world) add(c *client, possible func() bool, happen func()) {
	w.events = append(w.events, &event{possible: possible, happen: happen, weight: 16, client: c})
}

// step lets one thing happen, and reports whether anything could.
func (w *world) step() bool {
	total := 0
	w.ready = w.ready[:0]
	for _, e := range w.events {
		if e.possible() {
			w.ready, total = append(w.ready, e), total+e.weight
		}
	}
	if total == 0 || w.fault != "" {
		return false
	}
	n := w.IntN(total)
	w.mix(total)
	for _, e := range w.ready {
		if n -= e.weight; n < 0 {
			e.happen()
			break
		}
	}
	return true
}

// changeWeather makes some events far likelier than others. Races hide where
// one loop falls a long way behind, which an even choice would never allow.
func (w *world) changeWeather() {
	w.events = slices.DeleteFunc(w.events, func(e *event) bool { return e.client != nil && e.client.socket.closed })
	for _, e := range w.events {
		e.weight = pick(w, 1, 16, 16, 64)
	}
}

// rest runs until nothing more can happen within so long.
func (w *world) rest(within time.Duration) {
	const mostSteps = 2_000_000
	until := w.now + within
	for range mostSteps {
		if w.step() {
			continue
		}
		next := w.link.due(until + 1)
		for _, h := range w.hosts {
			if h.alarm != 0 && !h.stopped {
				next = min(next, h.alarm)
			}
		}
		if w.now = min(next, until); next > until || w.fault != "" {
			return
		}
	}
	w.failf("livelock: still busy after %d steps", mostSteps)
}

func (w *world) failf(format string, args ...any) {
	if w.fault == "" {
		w.fault = fmt.Sprintf(format, args...)
		w.tell("FAULT %s", w.fault)
	}
}

func (w *world) tell(format string, args ...any) {
	if w.story != nil {
		w.story("%9v %s", w.now, fmt.Sprintf(format, args...))
	}
}

func (w *world) mix(n int) { w.digest = (w.digest ^ uint64(n)) * 1099511628211 }

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

func pick[T any](from interface{ IntN(int) int }, choices ...T) T {
	return choices[from.IntN(len(choices))]
}

// A host is a [dispatch.Host] that gives no turn it was not asked for.
type host struct {
	w       *world
	index   int
	d       *dispatch.Dispatcher
	woken   bool
	alarm   time.Duration // 0 if it is not set
	stopped bool
	busy    bool // its dispatcher is on the stack
}

var beginning = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func (h *host) Now() time.Time { return beginning.Add(h.w.now) }

func (h *host) SetAlarm(after time.Duration) { h.alarm = h.w.now + max(after, 1) }

// Wake sometimes turns the loop at once, in the middle of whatever the waking
// loop is doing, as another core would.
func (h *host) Wake() {
	if h.woken = true; h.w.stormy && !h.busy && !h.stopped && h.w.oneIn(8) {
		h.turn()
	}
}

// Visit sometimes declines, as a loop that is about to turn would.
func (h *host) Visit(run func()) bool {
	if h.busy || h.stopped || !h.w.stormy || h.w.oneIn(2) {
		return false
	}
	h.w.tell("loop %d is visited", h.index)
	h.on(run)
	return true
}

func (h *host) due() bool { return !h.stopped && (h.woken || h.alarm != 0 && h.alarm <= h.w.now) }

func (h *host) turn() {
	if h.woken = false; h.alarm <= h.w.now {
		h.alarm = 0
	}
	h.w.tell("loop %d turns", h.index)
	h.on(h.d.Turn)
}

// on runs a function on the loop, which must not hold it for long. A turn has a
// few slices, and each may be overrun by one step that cannot be divided.
func (h *host) on(f func()) {
	const phases = 6
	largestStep := 5000
	if h.w.compressing || h.index == h.w.plan.loops { // the cluster's loop stores all that one pull brought
		largestStep = work.Slice / 4
	}
	meter := h.d.Owner().Work
	before := meter.Spent()
	h.busy = true
	f()
	h.busy = false
	if spent, budget := meter.Spent()-before, phases*(work.Slice+largestStep<<meter.Magnify); spent > budget {
		h.w.failf("loop %d spent %d of effort at a stretch, and its budget is %d", h.index, spent, budget)
	}
}
