package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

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

const maxRequest = 4 << 20

// readJSON decodes the body of a request that takes no parameters. A refusal shows the example.
func readJSON(r *http.Request, into any, example string) error {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxRequest))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		// Only once the body is read to its end does net/http notice a client leave.
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			return parseQuery(r).err
		}
		err = cmp.Or(err, errors.New("more follows the object"))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refusef(http.StatusRequestEntityTooLarge, "a request may have %d bytes at most", maxRequest)
	}
	return refusef(http.StatusBadRequest, "the body must be JSON like %s: %w", example, err)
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
	Moved  *int        `json:"moved,omitempty"`
}

func failureOf(err error) (int, failure) {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status, failure{Error: err.Error()}
	}
	if e, ok := errors.AsType[*limits.Error](err); ok {
		return http.StatusUnprocessableEntity, failure{Error: err.Error(), Reason: e.Word}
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
	if p, ok := errors.AsType[partialMove](err); ok {
		body.Moved = &p.moved
	}
	httpd.WriteJSON(w, status, body)
}

type page[T any] struct {
	Items []T `json:"items"`
	// Matched counts this page and all after it.
	Matched int    `json:"matched"`
	Next    string `json:"next,omitempty"`
}

// pageOf converts what the broker found. Its Items are never null.
func pageOf[From, To any](found []From, matched int, convert func(From) To) page[To] {
	p := page[To]{Items: make([]To, len(found)), Matched: matched}
	for i, item := range found {
		p.Items[i] = convert(item)
	}
	return p
}
