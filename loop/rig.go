package loop

import (
	"net"
	"slices"
	"sync/atomic"
	"time"

	"xtomp/internal/startup"
	"xtomp/internal/timers"
	"xtomp/loop/internal/dispatch"
)

// A rig is the [startup.Rig] of a broker with faults on and one loop.
type rig struct {
	b    *Broker
	skew atomic.Int64 // how far the clock is ahead
}

// A skewedHost is a host with the rig's clock.
type skewedHost struct {
	dispatch.Host
	rig *rig
}

func (h skewedHost) Now() time.Time { return h.Host.Now().Add(time.Duration(h.rig.skew.Load())) }

// attachRig moves the clocks of a broker that is starting, if its options ask for a rig.
func (b *Broker) attachRig(o startup.Options, hosts []dispatch.Host) {
	if o.Rig == nil {
		return
	}
	r := &rig{b: b}
	r.skew.Store(int64(o.Skew))
	for i, host := range hosts {
		hosts[i] = skewedHost{host, r}
	}
	*o.Rig = r
}

func (r *rig) Dial() (net.Conn, error) { return r.b.dial(&arrival{unscreened: true}, "") }

func (r *rig) Recorded() <-chan struct{} { return r.b.faults.Recorder.Grew() }

// Advance stops at each moment when something is due, since that can start a wait
// which ends within the jump too. The stops are bounded, as some chains never end.
func (r *rig) Advance(by time.Duration) {
	const mostStops = 10_000
	r.Settle() // so that what has been sent is older than the jump
	for stops := 0; by > 0; stops++ {
		step := by
		r.run(func(d *dispatch.Dispatcher) {
			if due := timers.Earliest(d.Due(), r.b.faults.Due(d)); due != 0 && stops < mostStops {
				step = min(step, max(0, due-d.Clock()))
			}
			r.skew.Add(int64(step))
			d.Skipped(step)
		})
		by -= step
		r.b.faults.Wake()
		r.Settle()
	}
}

func (r *rig) ResetAll() {
	r.b.faults.ResetAll()
	r.Settle()
}

// Settle gives up after a while, since clients can keep a loop busy for ever.
func (r *rig) Settle() {
	if r.b.hold() != nil {
		return
	}
	defer r.b.running.RUnlock()
	busy := func(d *dispatch.Dispatcher) bool { return d.Busy() || r.b.faults.Unread(d) }
	for range 1000 {
		answers := askLoops(r.b, busy)
		if !slices.Contains(answers, true) {
			return
		}
	}
}

func (r *rig) run(do func(*dispatch.Dispatcher)) {
	if r.b.hold() == nil {
		defer r.b.running.RUnlock()
		r.b.tellLoops(do)
	}
}
