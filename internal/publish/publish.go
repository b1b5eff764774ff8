// Package publish serves POST /publish, for programs that have HTTP and no STOMP.
//
// Each request logs in to the broker as a client of its own and sends frames, so
// credentials, access rules and limits apply with no second copy of them here.
package publish

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/internal/httpd"
	"xtomp/limits"
	"xtomp/loop"
)

const (
	maxConnections = 1024
	// linger is how long the rest of a refused request is read. Closing with
	// input unread would reset the connection, and the answer with it.
	linger = 5 * time.Second
)

// A Server serves the publish listener of one broker.
type Server struct {
	*httpd.Server
	broker   *loop.Broker
	settings atomic.Pointer[settings]
	// buffered counts the bytes of messages that are still arriving.
	buffered limits.Budget
}

// settings are what a reload replaces.
type settings struct {
	*conf.Config
	// maxBody is the largest max_message_size. The broker applies the destination's own.
	maxBody int
}

// Serve serves on l until Close, which should follow the broker's Stop so that
// requests under way get their answers.
func Serve(l net.Listener, broker *loop.Broker, cfg *conf.Config, log zerolog.Logger) *Server {
	s := &Server{broker: broker}
	s.Reload(cfg)
	s.Server = httpd.Serve(l, "publish", http.HandlerFunc(s.handle), maxConnections, log)
	return s
}

// Reload puts new settings into force, from the next request on.
func (s *Server) Reload(cfg *conf.Config) {
	maxBody := conf.NewDestination("").MaxMessageSize // temporary queues need no block
	for _, d := range cfg.Destinations {
		maxBody = max(maxBody, d.MaxMessageSize)
	}
	s.settings.Store(&settings{cfg, maxBody})
	s.buffered.SetLimit(max(cfg.MaxMemory/4, 2*int64(maxBody)))
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	response := http.NewResponseController(w)
	// The broker may refuse a message while later ones still arrive. A request
	// has no deadline as a whole, since each of its messages has one.
	_ = response.EnableFullDuplex()
	_ = response.SetReadDeadline(time.Time{})

	u := &upload{server: s, settings: s.settings.Load(), request: r}
	err := u.run()
	_ = response.SetWriteDeadline(time.Now().Add(linger))
	if err == nil {
		u.sender.Wait()
		w.WriteHeader(http.StatusNoContent)
		return
	}
	refuse(w, err, u.accepted)
	_ = response.Flush()
	_ = response.SetReadDeadline(time.Now().Add(linger))
	u.sender.Wait()
	_, _ = io.Copy(io.Discard, r.Body)
}

// A refusal is an error with a status of its own, in place of that of its word.
type refusal struct {
	error
	status int
}

func (r refusal) Unwrap() error { return r.error }

// statuses has the words that blame the request. Any other means that the broker
// cannot take it now.
var statuses = map[limits.Word]int{
	limits.Syntax:             http.StatusBadRequest,
	limits.HeadersFull:        http.StatusBadRequest,
	limits.BadLogin:           http.StatusUnauthorized,
	limits.BadToken:           http.StatusUnauthorized,
	limits.Blocked:            http.StatusForbidden,
	limits.DestinationUnknown: http.StatusNotFound,
	limits.MessageFull:        http.StatusRequestEntityTooLarge,
}

type failure struct {
	Error    string      `json:"error"`
	Reason   limits.Word `json:"reason"`
	Accepted int64       `json:"accepted"`
}

func refuse(w http.ResponseWriter, err error, accepted int64) {
	answer := failure{err.Error(), limits.General, accepted}
	if e, ok := errors.AsType[*limits.Error](err); ok {
		answer.Reason = e.Word
	}
	status, blamed := statuses[answer.Reason]
	if r, ok := errors.AsType[refusal](err); ok {
		status = r.status
	} else if !blamed {
		status = http.StatusServiceUnavailable
	}

	h := w.Header()
	switch status {
	case http.StatusUnauthorized:
		h["Www-Authenticate"] = []string{`Basic realm="xtomp", charset="UTF-8"`, `Bearer realm="xtomp"`}
	case http.StatusMethodNotAllowed:
		h.Set("Allow", http.MethodPost)
	case http.StatusServiceUnavailable:
		h.Set("Retry-After", "1")
	}
	h.Set("Connection", "close")
	httpd.WriteJSON(w, status, answer)
}
