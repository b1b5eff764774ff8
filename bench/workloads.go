package bench

import (
	"xtomp/bench/internal/load"
	"xtomp/bench/internal/peer"
	"xtomp/bench/internal/report"
)

// A workload is one row of the comparison.
type workload struct {
	name, kind string
	adjust     func(*Scenario)
	// metrics are reported, and the first is announced after each run.
	metrics []report.Metric
	// peers run it beside xtomp.
	peers   []string
	targets []report.Target
}

var (
	byRate   = []report.Metric{report.Rate}
	everyone = []string{peer.Bare, peer.NATS, peer.RabbitMQ, peer.ActiveMQ}
	onlyNATS = []string{peer.NATS}
	fastest  = []string{peer.Bare, peer.NATS}
)

// workloads is the suite, headline first. The slow brokers sit out the rows
// that would take them minutes to set up and add nothing to the picture.
var workloads = []workload{
	{
		name: "fanout-1000", kind: load.Fanout, metrics: byRate, peers: everyone,
		targets: []report.Target{against(peer.NATS, report.Rate, 10), against(peer.Bare, report.Rate, 0.8)},
	},
	{
		name: "distinct-ids", kind: load.Fanout, metrics: byRate, peers: onlyNATS,
		adjust:  func(s *Scenario) { s.DistinctIDs = true },
		targets: []report.Target{against(peer.NATS, report.Rate, 6)},
	},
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
		name: "large-bodies", kind: load.Fanout, metrics: byRate, peers: fastest,
		adjust:  func(s *Scenario) { s.Subscribers, s.Size = 100, 4096 },
		targets: []report.Target{against(peer.NATS, report.Rate, 1.3)},
	},
	{
		name: "latency", kind: load.Fanout, metrics: []report.Metric{report.P99}, peers: fastest,
		adjust:  func(s *Scenario) { s.Rate = 500 },
		targets: []report.Target{against(peer.NATS, report.P99, 0.5)},
	},
	{
		name: "queue", kind: load.Queue, metrics: byRate, peers: []string{peer.RabbitMQ, peer.ActiveMQ},
		targets: []report.Target{against(peer.ActiveMQ, report.Rate, 30)},
	},
	{
		name: "topics", kind: load.Topics, metrics: byRate, peers: onlyNATS,
		targets: []report.Target{against(peer.NATS, report.Rate, 1)},
	},
	{
		name: "fanout-10000", kind: load.Fanout, metrics: []report.Metric{report.Rate, report.QuietP99, report.Pass}, peers: onlyNATS,
		adjust: func(s *Scenario) { s.Subscribers, s.QuietRate = 10_000, 100 },
		targets: []report.Target{{
			Of:    report.Measure{Broker: peer.Xtomp, Metric: report.QuietP99},
			To:    report.Measure{Broker: peer.Xtomp, Metric: report.Pass},
			Bound: 1,
		}},
	},
}

// against bounds the ratio of xtomp's figure to another broker's.
func against(broker string, m report.Metric, bound float64) report.Target {
	return report.Target{Of: report.Measure{Broker: peer.Xtomp, Metric: m}, To: report.Measure{Broker: broker, Metric: m}, Bound: bound}
}
