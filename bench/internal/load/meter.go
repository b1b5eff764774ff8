package load

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"xtomp/bench/internal/proc"
)

const (
	// Memory is read more often than samples are kept, to catch short peaks.
	tick         = 25 * time.Millisecond
	ticksPerLook = 10
	mostSamples  = 2000
)

// A meter watches a run from the side.
type meter struct {
	run     *run
	counter atomic.Pointer[func() uint64] // of the result's unit
	phase   atomic.Value
	peak    atomic.Int64
	quit    chan struct{}
	running sync.WaitGroup
	samples []Sample
}

// A reading is all the meter's dials at one moment.
type reading struct {
	at        time.Duration
	count     uint64
	broker    proc.Usage
	generator time.Duration
}

func startMeter(r *run) (*meter, error) {
	before, err := proc.Read(r.PIDs...)
	switch {
	case len(r.PIDs) == 0:
	case errors.Is(err, proc.ErrNoProc):
		r.warn("%v", err)
	case err != nil:
		return nil, err
	default:
		r.result.Cost = &Cost{Before: before.Resident}
	}
	m := &meter{run: r, quit: make(chan struct{})}
	m.count(func() uint64 { return 0 })
	m.enter("connect")
	m.running.Go(m.watch)
	return m, nil
}

// count says how to count the result's unit.
func (m *meter) count(counter func() uint64) { m.counter.Store(&counter) }

// gather waits for any scenarios that run beside this one.
func (m *meter) gather() {
	if m.run.Gather != nil {
		m.run.Gather()
	}
}

// enter names what the run does from now on.
func (m *meter) enter(phase string) { m.phase.Store(phase) }

func (m *meter) read() reading {
	// A broker that has died reads as nothing, and the run fails by its connections.
	broker, _ := proc.Read(m.run.PIDs...)
	self, _ := proc.Read(os.Getpid())
	for peak := m.peak.Load(); broker.Resident > peak && !m.peak.CompareAndSwap(peak, broker.Resident); {
		peak = m.peak.Load()
	}
	return reading{at: m.run.now(), count: (*m.counter.Load())(), broker: broker, generator: self.CPU}
}

func (m *meter) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	last, stride := m.read(), 1
	for n := 1; ; n++ {
		select {
		case <-m.quit:
			return
		case <-ticker.C:
		}
		now := m.read()
		if n%ticksPerLook != 0 {
			continue
		}
		s := Sample{At: now.at, Phase: m.phase.Load().(string), Rate: now.rateSince(last), Resident: now.broker.Resident}
		last = now
		if m.run.Progress != nil {
			m.run.Progress(s)
		}
		if n/ticksPerLook%stride == 0 {
			m.samples = append(m.samples, s)
		}
		if len(m.samples) == mostSamples {
			for i := range mostSamples / 2 {
				m.samples[i] = m.samples[2*i+1]
			}
			m.samples, stride = m.samples[:mostSamples/2], 2*stride
		}
	}
}

func (m *meter) stop() {
	close(m.quit)
	m.running.Wait()
	m.run.result.Samples = m.samples
	if cost := m.run.result.Cost; cost != nil {
		cost.Peak = m.peak.Load()
		if m.run.Gather != nil { // there is no telling which scenario cost what
			cost.CPUEach, cost.ResidentEach = 0, 0
		}
	}
}

func (now reading) rateSince(then reading) float64 {
	return float64(now.count-then.count) / (now.at - then.at).Seconds()
}

// measure puts the figures of the time that step takes into the result.
func (m *meter) measure(step func() error) error {
	start := m.read()
	if err := step(); err != nil {
		return err
	}
	end := m.read()

	r, result := m.run, m.run.result
	result.Measured, result.Rate = end.at-start.at, end.rateSince(start)
	result.GeneratorCores = float64(end.generator-start.generator) / float64(result.Measured)
	if cost := result.Cost; cost != nil {
		cpu := float64(end.broker.CPU - start.broker.CPU)
		cost.Cores, cost.After = cpu/float64(result.Measured), end.broker.Resident
		if end.count > start.count {
			cost.CPUEach = cpu / float64(end.count-start.count)
		}
	}
	// A broker that is as busy as the generator is at its own limit too.
	const busy = 0.9
	brokerBusy := result.Cost != nil && result.Cost.Cores >= busy*float64(max(1, runtime.NumCPU()-r.Threads))
	if result.GeneratorCores >= busy*float64(r.Threads) && !brokerBusy && r.Gather == nil {
		result.GeneratorBound = true
		r.warn("the generator used %.2f cores and was probably the bottleneck: raise --threads, or give it cores of its own", result.GeneratorCores)
	}
	return nil
}

// measureFor waits out the warm-up, then measures for the duration. It calls
// edge just before and just after.
func (m *meter) measureFor(edge func()) error {
	m.gather()
	r := m.run
	from := r.now() + r.Warmup
	r.from.Store(int64(from))
	r.until.Store(int64(from + r.Duration))
	m.enter("warm-up")
	if err := r.sleep(from); err != nil {
		return err
	}
	m.enter("measure")
	defer r.measured.Store(true)
	edge()
	defer edge()
	return m.measure(func() error { return r.sleep(from + r.Duration) })
}

// apportion divides the growth of the broker's memory, up to resident, among n things.
func (c *Cost) apportion(resident int64, n int) {
	c.ResidentEach = float64(resident-c.Before) / float64(n)
}
