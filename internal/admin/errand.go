package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"xtomp/frame"
	"xtomp/internal/client"
)

const maxRequest = 4 << 20

// An errand is what send and watch are asked to do. They do it as an ordinary
// client would, so the broker's credentials, rules and limits all apply.
type errand struct {
	Destination string            `json:"destination"`
	Headers     map[string]string `json:"headers"`
	Body        string            `json:"body"`
	Login       string            `json:"login"`
	Passcode    string            `json:"passcode"`
}

func (e errand) login() client.Options { return client.Options{Login: e.Login, Passcode: e.Passcode} }

func readErrand(r *http.Request) (e errand, err error) {
	decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxRequest))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&e); err == nil {
		// Only once the body is read to its end does net/http notice a client leave.
		if _, err = decoder.Token(); errors.Is(err, io.EOF) {
			err = nil
		} else if err == nil {
			err = errors.New("more follows the object")
		}
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return e, refusef(http.StatusRequestEntityTooLarge, "a request may have %d bytes at most", maxRequest)
	}
	switch {
	case err != nil:
		return e, refusef(http.StatusBadRequest, `the body must be JSON like {"destination":"/topic/a"}: %w`, err)
	case e.Destination == "":
		return e, refusef(http.StatusBadRequest, "destination is missing")
	case e.login().Check() != nil:
		return e, refusef(http.StatusBadRequest, "a login or passcode cannot hold a line break or NUL")
	}
	return e, parseQuery(r).err
}

// start logs in and sends f, with the errand's headers and a receipt. The
// connection is closed when ctx ends.
func (s *Server) start(ctx context.Context, e errand, f *frame.Frame) (*client.Client, error) {
	conn, err := s.broker.Dial()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c, err := client.Open(ctx, conn, e.login())
	if err != nil {
		return nil, err
	}
	f.Add("destination", e.Destination).Add("receipt", "admin")
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		f.Add(name, e.Headers[name])
	}
	_ = c.Send(f) // if this fails, reading says why
	return c, nil
}

func (s *Server) send(r *http.Request) (any, error) {
	e, err := readErrand(r)
	if err != nil {
		return nil, err
	}
	f := &frame.Frame{Command: frame.Send, Body: []byte(e.Body)}
	c, err := s.start(r.Context(), e, f.Add("content-length", strconv.Itoa(len(e.Body))))
	if err == nil {
		_, err = c.Read() // the receipt
	}
	return map[string]int{"sent": 1}, err
}
