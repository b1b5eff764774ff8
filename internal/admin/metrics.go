package admin

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"xtomp/internal/version"
	"xtomp/limits"
	"xtomp/loop"
)

// reasons are reported from zero, so that the first close of a kind shows as an increase.
var reasons = []limits.Word{
	limits.Syntax, limits.DestinationUnknown, limits.IDRequired, limits.BadLength, limits.BadHeartBeat,
	limits.BadLogin, limits.BadToken, limits.Blocked, limits.HeadersFull, limits.MessageFull, limits.QueueFull,
	limits.DestinationFull, limits.SubscriptionsFull, limits.ConnectionsFull, limits.SlowConsumer,
	limits.Timeout, limits.Shutdown, limits.General,
	"disconnect", "closed", "truncated", "http", "websocket", "tls",
}

func (s *Server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// A collector asks the broker at each scrape. No label takes its value from a client.
type collector struct{ *Server }

// Describe names nothing, because which metrics exist depends on the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	t, err := c.broker.Totals()
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	m := samples(out)
	m.totals(t)

	for _, configured := range c.settings.Load().Destinations {
		if !configured.Stats || strings.HasSuffix(configured.Name, "*") {
			continue
		}
		if d, err := c.broker.Destination(configured.Name); err == nil {
			m.add("destination_subscribers", "Subscribers of a destination with stats on.", float64(d.Subscribers), "destination", d.Name)
			m.add("destination_depth", "Messages stored at a destination with stats on.", float64(d.Depth), "destination", d.Name)
			m.add("destination_accepted_total", "Messages accepted by a destination with stats on.", float64(d.Accepted), "destination", d.Name)
		}
	}

	if link, clustered := c.link(); clustered {
		connected := 0.0
		if link.Connected {
			connected = 1
		}
		m.add("cluster_connected", "1 while shared destinations can be reached.", connected)
		m.add("cluster_reconnects_total", "Times that the connection to NATS was made again.", float64(link.Reconnects))
	}
}

type samples chan<- prometheus.Metric

func (m samples) totals(t loop.Totals) {
	m.add("build_info", "Always 1, with the broker's version.", 1, "version", version.String)
	m.add("start_time_seconds", "When the broker started, in Unix time.", float64(t.Started.Unix()))

	m.add("connections", "Open connections.", float64(t.Connections))
	m.add("connections_limit", "Connections allowed by worker_connections and descriptors.", float64(t.MaxConnections))
	m.add("connections_opened_total", "Connections that were let in.", float64(t.Opened))
	for _, reason := range reasons {
		t.Closes[string(reason)] += 0
	}
	for reason, n := range t.Closes {
		m.add("connections_closed_total", "Connections that were closed or refused.", float64(n), "reason", reason)
	}

	const destinations = "Destinations that exist."
	m.add("destinations", destinations, float64(t.Topics), "kind", "topic")
	m.add("destinations", destinations, float64(t.Queues), "kind", "queue")
	m.add("memory_bytes", "Memory that counts toward max_memory.", float64(t.Memory))
	m.add("memory_limit_bytes", "The value of max_memory.", float64(t.MaxMemory))

	m.add("messages_stored", "Messages waiting, held or unacknowledged.", float64(t.Depth))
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

// add reports a counter if the name ends in _total, and else a gauge. label is
// empty, or a name and a value.
func (m samples) add(name, help string, value float64, label ...string) {
	kind, labels := prometheus.GaugeValue, prometheus.Labels{}
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	if len(label) > 0 {
		labels[label[0]] = strings.ToValidUTF8(label[1], "\uFFFD")
	}
	m <- prometheus.MustNewConstMetric(prometheus.NewDesc("xtomp_"+name, help, nil, labels), kind, value)
}
