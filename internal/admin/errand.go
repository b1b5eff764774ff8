package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"xtomp/frame"
	"xtomp/limits"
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
	case strings.ContainsAny(e.Login+e.Passcode, "\r\n\x00"): // CONNECT has no escapes
		return e, refusef(http.StatusBadRequest, "a login or passcode cannot hold a line break or NUL")
	}
	return e, parseQuery(r).err
}

// A session is an errand's connection to the broker.
type session struct {
	net.Conn
	parser frame.Parser
	buf    [16 << 10]byte
	unread []byte
}

// start logs in and sends f, with the errand's headers and a receipt. The
// session is closed when ctx ends.
func (s *Server) start(ctx context.Context, e errand, f *frame.Frame) (*session, error) {
	conn, err := s.broker.Dial()
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	hello := (&frame.Frame{Command: frame.Connect}).Add("accept-version", "1.2").Add("login", e.Login).Add("passcode", e.Passcode)
	f.Add("destination", e.Destination).Add("receipt", "admin")
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		f.Add(name, e.Headers[name])
	}
	_, _ = conn.Write(f.Append(hello.Append(nil, frame.V12), frame.V12)) // if this fails, reading says why
	return &session{Conn: conn}, nil
}

// next returns a MESSAGE or RECEIPT that is valid until the next call.
func (c *session) next() (*frame.Frame, error) {
	for {
		f, n, fault := c.parser.Next(c.unread)
		switch c.unread = c.unread[n:]; {
		case fault != nil:
			return nil, fault
		case f == nil:
			n, err := c.Read(c.buf[:])
			if err != nil {
				return nil, fmt.Errorf("the connection to the broker ended: %w", err)
			}
			c.unread = c.buf[:n]
		case f.Command == frame.Error:
			word, _ := f.Get("message")
			return nil, limits.Word(word).Errorf("%s", f.Body)
		case f.Command != frame.Connected:
			return f, nil
		}
	}
}

func (s *Server) send(r *http.Request) (any, error) {
	e, err := readErrand(r)
	if err != nil {
		return nil, err
	}
	f := &frame.Frame{Command: frame.Send, Body: []byte(e.Body)}
	c, err := s.start(r.Context(), e, f.Add("content-length", strconv.Itoa(len(e.Body))))
	if err == nil {
		_, err = c.next() // the receipt
	}
	return map[string]int{"sent": 1}, err
}
