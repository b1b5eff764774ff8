package admin

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"xtomp/internal/httpd"
	"xtomp/limits"
	"xtomp/loop"
)

// An endpoint answers with a value as JSON, or with an error.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if value, err := e(r); err != nil {
		writeError(w, err)
	} else {
		httpd.WriteJSON(w, http.StatusOK, value)
	}
}

// A refusal is an error that knows its HTTP status.
type refusal struct {
	error
	status int
}

func refusef(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

type failure struct {
	Error string `json:"error"`
	// Reason is the broker's error word, if it was the broker that refused.
	Reason limits.Word `json:"reason,omitempty"`
}

func failureOf(err error) (int, failure) {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status, failure{Error: err.Error()}
	}
	if e, ok := errors.AsType[*limits.Error](err); ok {
		return http.StatusUnprocessableEntity, failure{err.Error(), e.Word}
	}
	if errors.Is(err, loop.ErrNotFound) {
		return http.StatusNotFound, failure{Error: err.Error()}
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return http.StatusConflict, failure{Error: err.Error()}
	}
	return http.StatusServiceUnavailable, failure{Error: err.Error()}
}

func writeError(w http.ResponseWriter, err error) {
	status, body := failureOf(err)
	httpd.WriteJSON(w, status, body)
}

// A query is a request's parameters. It keeps the first mistake in them.
type query struct {
	url.Values
	err error
}

// parseQuery refuses unknown parameters, since a misspelt one would silently
// give the wrong page.
func parseQuery(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{Values: values}
	if err != nil {
		q.fail("the query is malformed: %w", err)
	}
	for name := range values {
		if !slices.Contains(known, name) {
			q.fail("unknown parameter %.40q; this route takes %q", name, known)
		}
	}
	return q
}

func (q *query) fail(format string, args ...any) {
	if q.err == nil {
		q.err = refusef(http.StatusBadRequest, format, args...)
	}
}

func (q *query) required(name string) string {
	if q.Get(name) == "" {
		q.fail("the parameter %s is missing", name)
	}
	return q.Get(name)
}

func (q *query) number(name string, fallback, least, most uint64) uint64 {
	if q.Get(name) == "" {
		return fallback
	}
	n, err := strconv.ParseUint(q.Get(name), 10, 64)
	if err != nil || n < least || n > most {
		q.fail("%s must be a number from %d to %d, not %.40q", name, least, most, q.Get(name))
	}
	return n
}

// ranked reports whether the order is by rank, which has only one page.
func (q *query) ranked(usual, rank string) bool {
	switch order := q.Get("order"); {
	case order != "" && order != usual && order != rank:
		q.fail("order must be %s or %s, not %.40q", usual, rank, order)
	case order == rank && q.Has("after"):
		q.fail("after needs order=%s", usual)
	}
	return q.Get("order") == rank
}

// next returns the address of the page after the given key.
func (q *query) next(r *http.Request, key string) string {
	q.Set("after", key)
	return r.URL.Path + "?" + q.Encode()
}
