package admin

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"xtomp/frame"
	"xtomp/internal/client"
)

// A clientRequest is what send and watch are asked to do. They do it as an ordinary
// client would, so the broker's credentials, rules and limits all apply.
type clientRequest struct {
	Destination string            `json:"destination"`
	Headers     map[string]string `json:"headers"`
	Body        string            `json:"body"`
	Login       string            `json:"login"`
	Passcode    string            `json:"passcode"`
}

func (ask clientRequest) login() client.Options {
	return client.Options{Login: ask.Login, Passcode: ask.Passcode}
}

func readClientRequest(r *http.Request) (ask clientRequest, err error) {
	switch err = readJSON(r, &ask, `{"destination":"/topic/a"}`); {
	case err != nil:
	case ask.Destination == "":
		err = refusef(http.StatusBadRequest, "destination is missing")
	case ask.login().Check() != nil:
		err = refusef(http.StatusBadRequest, "a login or passcode cannot hold a line break or NUL")
	}
	return ask, err
}

// start logs in and sends f, with the request's headers and a receipt. The
// connection is closed when ctx ends.
func (s *Server) start(ctx context.Context, ask clientRequest, f *frame.Frame) (*client.Client, error) {
	conn, err := s.broker.Dial()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	c, err := client.Open(ctx, conn, ask.login())
	if err != nil {
		return nil, err
	}
	f.Add("destination", ask.Destination).Add("receipt", "admin")
	for _, name := range slices.Sorted(maps.Keys(ask.Headers)) {
		f.Add(name, ask.Headers[name])
	}
	_ = c.Send(f) // if this fails, reading says why
	return c, nil
}

func (s *Server) send(r *http.Request) (any, error) {
	ask, err := readClientRequest(r)
	if err != nil {
		return nil, err
	}
	f := &frame.Frame{Command: frame.Send, Body: []byte(ask.Body)}
	c, err := s.start(r.Context(), ask, f.Add("content-length", strconv.Itoa(len(ask.Body))))
	if err == nil {
		_, err = c.Read() // the receipt
	}
	return map[string]int{"sent": 1}, err
}
