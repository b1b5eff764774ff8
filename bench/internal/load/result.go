package load

import (
	"fmt"
	"time"

	hdrhistogram "github.com/HdrHistogram/hdrhistogram-go"
)

// A Result is what one run measured. Rates, latencies and CPU cover only the
// measured time; counts and faults cover warm-up and drain too.
type Result struct {
	Scenario Scenario `json:"scenario"`
	Broker   string   `json:"broker"`
	// Variant is the broker's setup, if a comparison tries several.
	Variant string `json:"variant,omitzero"`
	// Error says why the run was cut short.
	Error    string   `json:"error,omitzero"`
	Warnings []string `json:"warnings,omitzero"`

	Measured time.Duration `json:"measured_ns"`
	// Unit is what Rate counts each second: deliveries, replies or connections.
	Unit string  `json:"unit,omitzero"`
	Rate float64 `json:"rate"`
	// SendRate is the messages published each second.
	SendRate float64 `json:"send_rate,omitzero"`
	// Behind is how far the run fell behind its fixed rate, if it did.
	Behind time.Duration `json:"behind_ns,omitzero"`
	// BytesEach is what the subscribers' sockets received, for each delivery.
	BytesEach float64 `json:"bytes_each,omitzero"`
	// Window is where a saturating publisher's window ended up.
	Window int `json:"window,omitzero"`

	Sent      uint64 `json:"sent"`
	Delivered uint64 `json:"delivered"`
	Faults    Faults `json:"faults"`
	// SLOs say whether each objective was met.
	SLOs []Verdict `json:"slos,omitzero"`
	// Ramp, on the knee of a ramp, is what the ramp raised.
	Ramp string `json:"ramp,omitzero"`
	// Foreign counts deliveries of other runs' messages, which are otherwise ignored.
	Foreign uint64 `json:"foreign,omitzero"`

	Latency      *Latency `json:"latency,omitzero"`
	QuietLatency *Latency `json:"quiet_latency,omitzero"`
	// Pass is the mean time from one read of a subscriber to its next.
	Pass time.Duration `json:"pass_ns,omitzero"`
	// StalledCut counts the stalled subscribers that the broker disconnected.
	StalledCut int     `json:"stalled_cut,omitzero"`
	Phases     []Phase `json:"phases,omitzero"`

	Cost *Cost `json:"broker_cost,omitzero"`
	// GeneratorCores is the CPU that the generator used, in cores.
	GeneratorCores float64 `json:"generator_cores"`
	// GeneratorBound says that the generator, and not the broker, was probably the limit.
	GeneratorBound bool     `json:"-"`
	Samples        []Sample `json:"samples,omitzero"`

	latencies *hdrhistogram.Histogram
}

// Faults counts broken promises, in deliveries.
type Faults struct {
	Lost      uint64 `json:"lost"`
	Repeated  uint64 `json:"repeated"`
	Reordered uint64 `json:"reordered"`
	// Damaged ones had a body that was never sent to that subscriber.
	Damaged uint64 `json:"damaged"`
}

func (f Faults) String() string {
	return fmt.Sprintf("%d lost, %d repeated, %d reordered, %d damaged", f.Lost, f.Repeated, f.Reordered, f.Damaged)
}

// Failure says why the run cannot be trusted, or is empty.
func (r *Result) Failure() string {
	if r.Error == "" && r.Faults != (Faults{}) {
		return "the broker broke a promise: " + r.Faults.String()
	}
	return r.Error
}

// Latency is the time from when a message was due to when it was read.
type Latency struct {
	P50   time.Duration `json:"p50_ns"`
	P90   time.Duration `json:"p90_ns"`
	P99   time.Duration `json:"p99_ns"`
	P999  time.Duration `json:"p99_9_ns"`
	P9999 time.Duration `json:"p99_99_ns"`
	Max   time.Duration `json:"max_ns"`
}

// A Phase is a step that all clients took at once, timed until the last was done.
type Phase struct {
	Name  string        `json:"name"`
	Count int           `json:"count"`
	Took  time.Duration `json:"took_ns"`
}

// Cost is what the broker's processes used.
type Cost struct {
	Cores float64 `json:"cores"`
	// CPUEach is nanoseconds of CPU for each of the result's units.
	CPUEach float64 `json:"cpu_each_ns,omitzero"`
	// Resident memory before any client came, at its highest, and at the end of the measured time.
	Before int64 `json:"resident_before_bytes"`
	Peak   int64 `json:"resident_peak_bytes"`
	After  int64 `json:"resident_after_bytes"`
	// ResidentEach is the growth for each idle or resuming connection, or stored message.
	ResidentEach float64 `json:"resident_each_bytes,omitzero"`
}

// A Sample covers the time since the one before.
type Sample struct {
	At       time.Duration `json:"at_ns"`
	Phase    string        `json:"phase"`
	Rate     float64       `json:"rate"`
	Resident int64         `json:"resident_bytes,omitzero"`
}

// longestLatency is where a histogram ends. Anything slower counts as this.
const longestLatency = time.Hour

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(longestLatency), 3) }

func record(h *hdrhistogram.Histogram, d time.Duration, times int64) {
	_ = h.RecordValues(int64(min(max(d, 1), longestLatency)), times) // in range by construction
}

func summarize(h *hdrhistogram.Histogram) *Latency {
	if h.TotalCount() == 0 {
		return nil
	}
	at := func(percentile float64) time.Duration { return time.Duration(h.ValueAtPercentile(percentile)) }
	return &Latency{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), P9999: at(99.99), Max: time.Duration(h.Max())}
}
