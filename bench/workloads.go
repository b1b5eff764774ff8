package bench

import (
	"time"

	"xtomp/bench/internal/load"
	"xtomp/bench/internal/peer"
	"xtomp/bench/internal/report"
)

// A workload is one row of the comparison.
type workload struct {
	name, kind string
	adjust     func(*Scenario)
	// transport is how every broker is reached, and batch is xtomp's batch_interval.
	transport string
	batch     time.Duration
	// metrics are reported, and the first decides who is ahead.
	metrics []report.Metric
	// peers run it beside xtomp.
	peers   []string
	targets []report.Target
}

var (
	byRate    = []report.Metric{report.Rate}
	byCPU     = []report.Metric{report.CPUEach, report.P99}
	byMemory  = []report.Metric{report.ResidentEach}
	fast      = []string{peer.UWS, peer.Redis, peer.NATS}
	withFloor = append([]string{peer.Bare}, fast...)
	everyone  = append([]string{peer.RabbitMQ, peer.ActiveMQ}, withFloor...)
	onlyUWS   = []string{peer.UWS}
)

// workloads is the suite, headline first. The slow brokers sit out the rows
// that would take them minutes to set up and add nothing to the picture.
var workloads = []workload{
	{
		name: "fanout-1000", kind: load.Fanout, metrics: byRate, peers: everyone,
		targets: []report.Target{against(peer.NATS, report.Rate, 10), against(peer.Bare, report.Rate, 0.8)},
	},
	{
		name: "distinct-ids", kind: load.Fanout, metrics: byRate, peers: fast,
		adjust:  func(s *Scenario) { s.DistinctIDs = true },
		targets: []report.Target{against(peer.NATS, report.Rate, 6)},
	},
	{name: "wss", kind: load.Fanout, transport: "wss", metrics: byRate, peers: onlyUWS},
	{
		name: "fanout-100", kind: load.Fanout, metrics: byRate, peers: everyone,
		adjust:  func(s *Scenario) { s.Subscribers = 100 },
		targets: []report.Target{against(peer.NATS, report.Rate, 3)},
	},
	{
		name: "fanout-1", kind: load.Fanout, metrics: byRate, peers: everyone,
		adjust:  func(s *Scenario) { s.Subscribers = 1 },
		targets: []report.Target{against(peer.NATS, report.Rate, 2)},
	},
	{
		name: "lone", kind: load.Fanout, metrics: []report.Metric{report.P50, report.P99}, peers: fast,
		adjust: func(s *Scenario) { s.Subscribers, s.Window = 1, 1 },
	},
	{
		name: "request-1", kind: load.Request, metrics: []report.Metric{report.Rate, report.P50}, peers: fast,
		adjust: func(s *Scenario) { s.Publishers, s.Subscribers, s.Window = 1, 1, 1 },
	},
	{
		name: "request-10", kind: load.Request, metrics: []report.Metric{report.Rate, report.P50}, peers: fast,
		adjust: func(s *Scenario) { s.Window = 1 },
	},
	{
		name: "sparse", kind: load.Fanout, metrics: byCPU, peers: fast,
		adjust: sparsely(20),
	},
	{
		name: "batched", kind: load.Fanout, batch: 50 * time.Millisecond, metrics: byCPU, peers: fast,
		adjust: sparsely(200),
	},
	{
		name: "large-bodies", kind: load.Fanout, metrics: byRate, peers: withFloor,
		adjust:  func(s *Scenario) { s.Subscribers, s.Size = 100, 4096 },
		targets: []report.Target{against(peer.NATS, report.Rate, 1.3)},
	},
	{
		name: "latency", kind: load.Fanout, metrics: []report.Metric{report.P99}, peers: withFloor,
		adjust:  func(s *Scenario) { s.Rate = 500 },
		targets: []report.Target{against(peer.NATS, report.P99, 0.5)},
	},
	{
		name: "queue", kind: load.Queue, metrics: byRate, peers: []string{peer.RabbitMQ, peer.ActiveMQ},
		targets: []report.Target{against(peer.ActiveMQ, report.Rate, 30)},
	},
	{
		name: "topics", kind: load.Topics, metrics: byRate, peers: fast,
		targets: []report.Target{against(peer.NATS, report.Rate, 1)},
	},
	{
		name: "fanout-10000", kind: load.Fanout, metrics: []report.Metric{report.Rate, report.QuietP99, report.Pass}, peers: fast,
		adjust: func(s *Scenario) { s.Subscribers, s.QuietRate = 10_000, 100 },
		targets: []report.Target{{
			Of:    report.Measure{Broker: peer.Xtomp, Metric: report.QuietP99},
			To:    report.Measure{Broker: peer.Xtomp, Metric: report.Pass},
			Bound: 1,
		}},
	},
	{name: "idle", kind: load.Idle, metrics: byMemory, peers: fast},
	{name: "idle-wss", kind: load.Idle, transport: "wss", metrics: byMemory, peers: onlyUWS},
}

// sparsely sets a low rate. Its warm-up lets a broker finish tidying up after its
// connections, which would otherwise count as the cost of a few deliveries.
func sparsely(rate float64) func(*Scenario) {
	return func(s *Scenario) { s.Rate, s.Warmup = rate, 3*s.Warmup }
}

// against bounds the ratio of xtomp's figure to another broker's.
func against(broker string, m report.Metric, bound float64) report.Target {
	return report.Target{Of: report.Measure{Broker: peer.Xtomp, Metric: m}, To: report.Measure{Broker: broker, Metric: m}, Bound: bound}
}

// conditions says what a workload's scenario does not.
func (w workload) conditions() string {
	switch {
	case w.transport != "":
		return ", over " + w.transport
	case w.batch > 0:
		return ", xtomp with batch_interval " + w.batch.String()
	}
	return ""
}
