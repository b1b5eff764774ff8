package admin

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"xtomp/conf"
	"xtomp/loop"
)

// These routes answer 409 unless the configuration has faults on.

func (s *Server) faults(r *http.Request) (any, error) {
	if err := parseQuery(r).err; err != nil {
		return nil, err
	}
	found, err := s.broker.Faults()
	return pageOf(found, len(found), func(f loop.ActiveFault) loop.ActiveFault { return f }), err
}

func (s *Server) addFault(r *http.Request) (any, error) {
	var rule conf.Fault
	if err := readJSON(r, &rule, `{"on":"send","do":"drop"}`); err != nil {
		return nil, err
	}
	return s.broker.AddFault(rule)
}

func (s *Server) removeFault(r *http.Request) (any, error) {
	id, err := strconv.ParseUint(r.PathValue("id"), 10, 64)
	if err != nil {
		return nil, refusef(http.StatusBadRequest, "a fault's id is a number, not %.40q", r.PathValue("id"))
	}
	return map[string]uint64{"removed": id}, s.broker.RemoveFault(id)
}

// clearing is the endpoint for a DELETE of everything. It refuses parameters,
// whose sender would have meant to delete less.
func clearing(clearAll func() error) endpoint {
	return func(r *http.Request) (any, error) {
		if err := parseQuery(r).err; err != nil {
			return nil, err
		}
		return struct{}{}, clearAll()
	}
}

type recordedFrame struct {
	Time    time.Time `json:"time"`
	Session uint64    `json:"session"`
	User    string    `json:"user"`
	Command string    `json:"command"`
	message
}

func (s *Server) frames(r *http.Request) (any, error) {
	q := parseQuery(r, "command", "destination", "limit")
	limit := int(q.number("limit", math.MaxInt32, 1, math.MaxInt32))
	if q.err != nil {
		return nil, q.err
	}
	found, err := s.broker.Frames(strings.ToUpper(q.Get("command")), q.Get("destination"))
	return pageOf(found[max(0, len(found)-limit):], len(found), func(f loop.RecordedFrame) recordedFrame {
		return recordedFrame{f.Time, f.Session, f.User, string(f.Command), contentOf(&f.Frame)}
	}), err
}
