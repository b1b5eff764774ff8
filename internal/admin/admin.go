// Package admin is the HTTP side of a broker: health, metrics, the JSON API,
// profiles and the console. It does nothing between requests.
package admin

import (
	"context"
	"embed"
	"net"
	"net/http"
	"net/http/pprof"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/httpd"
	"xtomp/internal/uplink"
	"xtomp/loop"
)

//go:embed console
var embedded embed.FS

// A Server serves the admin routes of one broker.
type Server struct {
	*httpd.Server
	broker   *loop.Broker
	link     LinkStatus
	log      zerolog.Logger
	settings atomic.Pointer[settings]
}

// LinkStatus describes the broker's connection to its cluster, if it is part of one.
type LinkStatus func() (status uplink.Status, clustered bool)

// settings are what a reload replaces.
type settings struct {
	*conf.Config
	credentials *credentials // nil if there are none
}

const maxConnections = 64

// Serve serves on l until Close.
func Serve(l net.Listener, broker *loop.Broker, link LinkStatus, cfg *conf.Config, log zerolog.Logger) *Server {
	s := &Server{broker: broker, link: link, log: log}
	s.Reload(cfg)
	s.Server = httpd.Serve(l, "admin", s.guard(s.routes()), maxConnections, log)
	return s
}

// Reload puts new credentials into force, from the next request on.
func (s *Server) Reload(cfg *conf.Config) {
	s.settings.Store(&settings{cfg, newCredentials(cfg.AdminLogin, cfg.AdminPasscode)})
}

// logAction starts the record of something that an operator has changed.
func (s *Server) logAction(r *http.Request) *zerolog.Event {
	return s.log.Warn().Str("by", r.RemoteAddr)
}

// Probes have no credentials, so these two routes need none.
const healthPath, readyPath = "/healthz", "/readyz"

func (s *Server) routes() http.Handler {
	// Each kind of work has its own limiter, so that none can starve another.
	health, quick, sends := newLimiter(4, 5*time.Second), newLimiter(4, 10*time.Second), newLimiter(4, 15*time.Second)
	scrapes, walks, changes := newLimiter(2, 30*time.Second), newLimiter(2, 30*time.Second), newLimiter(2, 50*time.Second)

	mux := http.NewServeMux()
	mux.Handle("GET "+healthPath, health.wrap(endpoint(s.health)))
	mux.Handle("GET "+readyPath, health.wrap(endpoint(s.ready)))
	mux.Handle("GET /metrics", scrapes.wrap(s.metrics()))
	mux.Handle("GET /api/overview", quick.wrap(endpoint(s.overview)))

	mux.Handle("GET /api/destinations", walks.wrap(endpoint(s.destinations)))
	mux.Handle("GET /api/destination", quick.wrap(endpoint(s.destination)))
	mux.Handle("GET /api/peek", quick.wrap(endpoint(s.peek)))
	mux.Handle("GET /api/scheduled", quick.wrap(endpoint(s.scheduled)))
	mux.Handle("POST /api/purge", changes.wrap(endpoint(s.purge)))
	mux.Handle("DELETE /api/destination", changes.wrap(endpoint(s.deleteQueue)))
	mux.Handle("POST /api/move", changes.wrap(endpoint(s.move)))

	mux.Handle("GET /api/connections", walks.wrap(endpoint(s.connections)))
	mux.Handle("GET /api/connections/{session}", quick.wrap(endpoint(s.connection)))
	mux.Handle("GET /api/connections/{session}/subscriptions", walks.wrap(endpoint(s.subscriptions)))
	mux.Handle("DELETE /api/connections/{session}", quick.wrap(endpoint(s.closeConnection)))
	mux.Handle("POST /api/kick", quick.wrap(endpoint(s.kick)))
	mux.Handle("GET /api/closes", endpoint(s.closes))

	mux.Handle("POST /api/send", sends.wrap(endpoint(s.send)))
	mux.Handle("POST /api/watch", s.watch())

	mux.Handle("GET /api/faults", quick.wrap(endpoint(s.faults)))
	mux.Handle("POST /api/faults", quick.wrap(endpoint(s.addFault)))
	mux.Handle("DELETE /api/faults", quick.wrap(clearing(s.broker.ClearFaults)))
	mux.Handle("DELETE /api/faults/{id}", quick.wrap(endpoint(s.removeFault)))
	mux.Handle("GET /api/frames", walks.wrap(endpoint(s.frames)))
	mux.Handle("DELETE /api/frames", quick.wrap(clearing(s.broker.ClearFrames)))

	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	mux.HandleFunc("GET /debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("POST /debug/pprof/symbol", pprof.Symbol)

	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, embedded, "console/index.html") })
	mux.Handle("GET /console/", http.FileServerFS(embedded))
	return mux
}

// A limiter bounds how many requests are with the broker at once, and how long
// each waits. A loop that is stuck then costs a few goroutines and a 503.
type limiter struct {
	slots    chan struct{}
	patience time.Duration
}

func newLimiter(width int, patience time.Duration) limiter {
	return limiter{make(chan struct{}, width), patience}
}

func (l limiter) wrap(next http.Handler) http.Handler {
	return http.TimeoutHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case l.slots <- struct{}{}:
			defer func() { <-l.slots }()
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
			writeError(w, context.Cause(r.Context()))
		}
	}), l.patience, `{"error":"the broker did not answer within `+l.patience.String()+`"}`+"\n")
}
