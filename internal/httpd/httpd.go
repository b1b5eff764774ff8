// Package httpd runs an HTTP server whose connections and waits are bounded, for
// the admin listener and for publishing by HTTP.
package httpd

import (
	"context"
	"encoding/json"
	"errors"
	stdlog "log"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

// A Server serves one listener.
type Server struct {
	addr           net.Addr
	http           http.Server
	connections    atomic.Int32
	maxConnections int32
	served         chan struct{}
}

// Serve serves on l until [Server.Close]. The limit on connections keeps them
// from using up the descriptors of STOMP clients. name is for the log.
func Serve(l net.Listener, name string, handler http.Handler, maxConnections int32, log zerolog.Logger) *Server {
	s := &Server{addr: l.Addr(), maxConnections: maxConnections, served: make(chan struct{})}
	s.http = http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      60 * time.Second,
		IdleTimeout:       30 * time.Second,
		MaxHeaderBytes:    32 << 10,
		ConnState:         s.countConnections,
		ErrorLog:          stdlog.New(log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Second}).With().Str(zerolog.LevelFieldName, "warn").Logger(), name+": ", 0),
	}
	go func() {
		defer close(s.served)
		if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			log.Error().Err(err).Msgf("the %s listener has failed", name)
		}
	}()
	return s
}

// Addr returns the address of the listener.
func (s *Server) Addr() net.Addr { return s.addr }

// Close closes the listener, gives answers that are under way a moment to be
// written, and closes every connection.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	_ = s.http.Shutdown(ctx)
	_ = s.http.Close() // nothing is left to do about a listener that will not close
	<-s.served
}

func (s *Server) countConnections(c net.Conn, state http.ConnState) {
	switch {
	case state == http.StateNew && s.connections.Add(1) > s.maxConnections:
		_ = c.Close()
	case state == http.StateIdle && s.connections.Load() > s.maxConnections/2:
		_ = c.Close() // its place may soon be needed
	case state == http.StateClosed:
		s.connections.Add(-1)
	}
}

// WriteJSON answers with a value. It states the length, so that a client has the
// whole answer even if the handler goes on.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)+1))
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // it fails only if the client has gone
}
