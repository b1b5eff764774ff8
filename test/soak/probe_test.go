//go:build soak

package soak

import (
	"fmt"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// waits are the times that healthy clients waited for a message of their own, in microseconds.
type waits struct {
	sync.Mutex
	*hdrhistogram.Histogram
}

// startProbes starts clients that share no destination with anybody, so that
// all they can wait for is a loop. There are enough to meet every loop.
func (r *run) startProbes() *waits {
	const probes, size = 8, 64
	flow, w := r.newFlow("probes"), &waits{Histogram: hdrhistogram.New(1, time.Hour.Microseconds(), 3)}
	for i := range probes {
		topic, n := fmt.Sprintf("/probe/%d", i), 0
		p, err := connect(r.alive, r.broker.tcp, subscribe(topic, ""))
		r.check(flow.name, err)
		r.send(flow, 10*time.Millisecond, func() error {
			n++
			start := time.Now()
			if err := p.say(message(topic, "", n, size)); err != nil {
				return err
			}
			if err := p.expect(n, size); err != nil {
				return err
			}
			waited := time.Since(start)
			flow.checked.Add(1)
			w.Lock()
			defer w.Unlock()
			return w.RecordValue(waited.Microseconds())
		})
	}
	return w
}

func (r *run) checkWaits(w *waits) {
	at := func(percentile float64) time.Duration {
		return time.Duration(w.ValueAtPercentile(percentile)) * time.Microsecond
	}
	r.t.Logf("a healthy client waited %v at the median, %v at p99, %v at p99.9 and %v at worst", at(50), at(99), at(99.9), at(100))
	if *worstWait > 0 && at(100) > *worstWait {
		r.t.Errorf("that is more than the %v of -worst-wait", *worstWait)
	}
}

// startBeaters starts clients that beat on time and do nothing else. However
// late the broker is, it may not blame them.
func (r *run) startBeaters() {
	flow := r.newFlow("heart-beats")
	for i := range 100 {
		p, err := connectAs(r.alive, r.broker.transport(i), login("soak", "heart-beat:2000,0\n"))
		if r.check(flow.name, err); err != nil {
			return
		}
		r.receive(flow, p.readToEnd)
		r.receive(flow, func() error {
			sleep(r.alive, 500*time.Millisecond)
			return p.say("\n")
		})
	}
}
