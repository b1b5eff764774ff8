package admin

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"xtomp/internal/version"
)

type health struct {
	Status  string `json:"status"`
	Cluster string `json:"cluster,omitempty"`
}

// health needs no credentials, so it tells little. A broker without its
// cluster still serves its local destinations, and should not be restarted.
func (s *Server) health(*http.Request) (any, error) {
	if _, err := s.broker.Totals(); err != nil {
		return nil, err
	}
	switch link, clustered := s.link(); {
	case !clustered:
		return health{Status: "ok"}, nil
	case len(link.Troubles) > 0:
		return health{"degraded", "refusing"}, nil
	case link.Connected:
		return health{"ok", "connected"}, nil
	default:
		return health{"degraded", "disconnected"}, nil
	}
}

// ready fails as soon as the broker is told to stop, while it still serves.
func (s *Server) ready(r *http.Request) (any, error) {
	if !s.broker.Ready() {
		return nil, errors.New("the broker is stopping")
	}
	return s.health(r)
}

type overview struct {
	Name    string    `json:"server_name"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Uptime  float64   `json:"uptime_seconds"`
	Ready   bool      `json:"ready"`
	Faults  bool      `json:"faults,omitempty"`

	Connections    int               `json:"connections"`
	MaxConnections int               `json:"max_connections"`
	Opened         uint64            `json:"opened"`
	Closes         map[string]uint64 `json:"closes"`

	Topics    int   `json:"topics"`
	Queues    int   `json:"queues"`
	Depth     int   `json:"depth"`
	Scheduled int   `json:"scheduled"`
	Memory    int64 `json:"memory_bytes"`
	MaxMemory int64 `json:"max_memory_bytes"`
	Resident  int   `json:"resident_bytes"`

	Accepted  uint64 `json:"accepted"`
	Repeats   uint64 `json:"repeats"`
	Delivered uint64 `json:"delivered"`
	Dropped   uint64 `json:"dropped"`
	Expired   uint64 `json:"expired"`
	Discarded uint64 `json:"discarded"`
	Logged    uint64 `json:"logged"`
	Unlogged  uint64 `json:"unlogged"`
	BytesIn   uint64 `json:"received_bytes"`
	BytesOut  uint64 `json:"sent_bytes"`

	Cluster *clusterLink `json:"cluster,omitempty"`
}

type clusterLink struct {
	Connected  bool     `json:"connected"`
	Server     string   `json:"server,omitempty"`
	Reconnects uint64   `json:"reconnects"`
	Error      string   `json:"error,omitempty"`
	Troubles   []string `json:"troubles,omitempty"`
}

func (s *Server) overview(*http.Request) (any, error) {
	t, err := s.broker.Totals()
	cfg := s.settings.Load()
	o := overview{
		Name: cfg.ServerName, Version: version.String, Started: t.Started, Uptime: time.Since(t.Started).Seconds(),
		Ready: s.broker.Ready(), Faults: cfg.Faults,
		Connections: t.Connections, MaxConnections: t.MaxConnections, Opened: t.Opened, Closes: t.Closes,
		Topics: t.Topics, Queues: t.Queues, Depth: t.Depth, Scheduled: t.Scheduled, Memory: t.Memory, MaxMemory: t.MaxMemory, Resident: residentBytes(),
		Accepted: t.Accepted, Repeats: t.Repeats, Delivered: t.Delivered, Dropped: t.Dropped, Expired: t.Expired,
		Discarded: t.Discarded, Logged: t.Logged, Unlogged: t.Unlogged, BytesIn: t.BytesIn, BytesOut: t.BytesOut,
	}
	if link, clustered := s.link(); clustered {
		o.Cluster = &clusterLink{link.Connected, link.Server, link.Reconnects, link.Error, link.Troubles}
	}
	return o, err
}

// residentBytes is 0 where /proc cannot be read.
func residentBytes() int {
	var size, resident int
	statm, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(statm), &size, &resident)
	return resident * os.Getpagesize()
}
