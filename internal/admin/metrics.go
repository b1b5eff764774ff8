package admin

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"xtomp/internal/reason"
	"xtomp/internal/version"
	"xtomp/loop"
)

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// A collector asks the broker at each scrape.
type collector struct{ *Server }

// Describe names nothing, because which metrics exist depends on the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	t, totalsErr := c.broker.Totals()
	monitored, err := c.broker.DestinationsWithStats()
	if err = cmp.Or(totalsErr, err); err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	m := samples(out)
	m.totals(t)
	m.destinations(monitored)

	if link, clustered := c.link(); clustered {
		m.add("cluster_connected", "1 while shared destinations can be reached.", oneIf(link.Connected))
		m.add("cluster_troubles", "Things that NATS is refusing now.", float64(len(link.Troubles)))
		m.add("cluster_reconnects_total", "Times that the connection to NATS was made again.", float64(link.Reconnects))
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

type samples chan<- prometheus.Metric

func (m samples) totals(t loop.Totals) {
	m.add("build_info", "Always 1, with the broker's version.", 1, "version", version.String)
	m.add("start_time_seconds", "When the broker started, in Unix time.", float64(t.Started.Unix()))
	m.add("longest_turn_seconds", "The longest that any event loop has worked without looking at its sockets, in the last minute or two.", t.LongestTurn.Seconds())

	m.add("connections", "Open connections.", float64(t.Connections))
	m.add("connections_limit", "Connections allowed by worker_connections and descriptors.", float64(t.MaxConnections))
	m.add("connections_opened_total", "Connections that were let in.", float64(t.Opened))
	for _, word := range reason.All {
		t.Closes[string(word)] += 0 // so that the first close of a kind shows as an increase
	}
	for word, n := range t.Closes {
		m.add("connections_closed_total", "Connections that were closed or refused.", float64(n), "reason", word)
	}

	const destinations = "Destinations that exist."
	m.add("destinations", destinations, float64(t.Topics), "kind", "topic")
	m.add("destinations", destinations, float64(t.Queues), "kind", "queue")
	m.add("memory_bytes", "Memory that counts toward max_memory.", float64(t.Memory))
	m.add("memory_limit_bytes", "The value of max_memory.", float64(t.MaxMemory))

	m.add("messages_stored", "Messages waiting, held or unacknowledged.", float64(t.Depth))
	m.add("messages_scheduled", "Messages that are scheduled for later.", float64(t.Scheduled))
	m.add("messages_accepted_total", "Messages that a destination accepted.", float64(t.Accepted))
	m.add("messages_repeated_total", "Messages that a dedup-id kept out.", float64(t.Repeats))
	m.add("messages_delivered_total", "Messages written to subscribers.", float64(t.Delivered))
	m.add("messages_dropped_total", "Deliveries skipped under slow_consumer drop.", float64(t.Dropped))
	m.add("messages_expired_total", "Stored messages that expired.", float64(t.Expired))
	m.add("messages_discarded_total", "Messages given up on with no dead letter.", float64(t.Discarded))
	m.add("message_log_written_total", "Messages written to the message log.", float64(t.Logged))
	m.add("message_log_lost_total", "Messages missing from the message log.", float64(t.Unlogged))

	m.add("received_bytes_total", "Bytes read from clients.", float64(t.BytesIn))
	m.add("sent_bytes_total", "Bytes written to clients.", float64(t.BytesOut))
	m.add("socket_writes_total", "Writes to clients' sockets.", float64(t.Writes))
}

func (m samples) destinations(all []loop.Destination) {
	seen := map[string]bool{}
	for _, d := range all {
		// A label must be UTF-8. Two names that differ only where they are not
		// would be one series twice, and that would fail the whole scrape.
		name := strings.ToValidUTF8(d.Name, "\uFFFD")
		if seen[name] {
			continue
		}
		seen[name] = true
		add := func(metric, help string, value float64) {
			m.add("destination_"+metric, help, value, "destination", name)
		}
		add("subscribers", "Subscribers of a destination with stats on.", float64(d.Subscribers))
		add("accepted_total", "Messages accepted by a destination with stats on.", float64(d.Accepted))
		add("depth", "Messages stored at a destination with stats on.", float64(d.Depth))
		add("waiting", "The part of the depth that no consumer has.", float64(d.Waiting))
		add("unacknowledged", "The part of the depth that consumers have yet to acknowledge.", float64(d.Unacknowledged))
		add("oldest_seconds", "The age of the oldest stored message, or 0.", d.Oldest.Seconds())
		add("scheduled", "Messages that are scheduled for later.", float64(d.Scheduled))
	}
}

// add reports a counter if the name ends in _total, and else a gauge. label is
// empty, or a name and a value.
func (m samples) add(name, help string, value float64, label ...string) {
	kind, labels := prometheus.GaugeValue, prometheus.Labels{}
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	if len(label) > 0 {
		labels[label[0]] = label[1]
	}
	m <- prometheus.MustNewConstMetric(prometheus.NewDesc("xtomp_"+name, help, nil, labels), kind, value)
}
