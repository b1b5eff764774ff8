//go:build interop

package interop

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net"
	"testing"
	"time"
)

// A target is a driver's first request. It says where and how to connect.
type target struct {
	Host     string `json:"host"`
	Port     int    `json:"port"`
	URL      string `json:"url"`
	Login    string `json:"login"`
	Passcode string `json:"passcode"`
	Vhost    string `json:"vhost"`
	// Beat is the heart-beat interval in milliseconds. With 0 the library decides.
	Beat int64 `json:"beat"`
}

type headers = map[string]string

// A note is a later request or an event. It is named after a STOMP frame, but
// for the event CLOSED.
type note struct {
	Command string  `json:"command"`
	Headers headers `json:"headers"`
	Body    []byte  `json:"body"`
	Binary  bool    `json:"binary"`
}

// A session is one connection of one library.
type session struct {
	t         *testing.T
	broker    *broker
	connected headers

	requests *json.Encoder
	events   chan note
	messages []note // those that came while another event was awaited
}

func (l library) connect(t *testing.T, b *broker, beat time.Duration) *session {
	t.Helper()
	driver := l.start(t)
	s := &session{t: t, broker: b, requests: json.NewEncoder(driver), events: make(chan note, 1000)}
	go func() {
		defer close(s.events)
		for lines := json.NewDecoder(driver); ; {
			var event note
			if err := lines.Decode(&event); err != nil {
				s.events <- note{Command: "the end of the driver's output", Body: []byte(err.Error())}
				return
			}
			s.events <- event
		}
	}()

	address, err := net.ResolveTCPAddr("tcp", b.address)
	must(t, err)
	to := target{address.IP.String(), address.Port, b.url, *otherLogin, *otherPasscode, *otherVhost, beat.Milliseconds()}
	if l.secure {
		to.URL = b.secureURL
	}
	if l.sockJS {
		to.URL = "http://" + b.address + "/sockjs"
	}
	must(t, s.requests.Encode(to))
	s.connected = s.await("CONNECTED").Headers
	return s
}

func (s *session) do(command string, h headers) {
	s.t.Helper()
	must(s.t, s.requests.Encode(note{Command: command, Headers: h}))
}

// await returns the next event, which must be of this kind, and sets messages aside.
func (s *session) await(command string) note {
	s.t.Helper()
	for {
		switch event := await(s.t, s.events, command); {
		case event.Command == command:
			return event
		case event.Command == "MESSAGE":
			s.messages = append(s.messages, event)
		case event.Command == "RECEIPT" && command == "CLOSED": // the one for DISCONNECT
		default:
			s.t.Fatalf("got %s %v %q, want %s", event.Command, event.Headers, event.Body, command)
		}
	}
}

// send publishes text, with any further headers.
func (s *session) send(destination, text string, more ...headers) {
	s.t.Helper()
	h := headers{"destination": destination}
	for _, m := range more {
		maps.Copy(h, m)
	}
	must(s.t, s.requests.Encode(note{Command: "SEND", Headers: h, Body: []byte(text)}))
}

// settle returns once all earlier requests have taken effect. It sends a
// message, since not every library can ask for a receipt on another frame.
func (s *session) settle() {
	s.t.Helper()
	s.send("/topic/unheard", "x", headers{"receipt": "settled"})
	s.await("RECEIPT")
}

// subscribe returns the id of a subscription that has taken effect.
func (s *session) subscribe(destination, ack string) (id string) {
	s.t.Helper()
	id = "sub-" + rand.Text()
	s.do("SUBSCRIBE", headers{"destination": destination, "id": id, "ack": ack})
	s.settle()
	return id
}

// expect checks the bodies of the next messages, and returns the last.
func (s *session) expect(bodies ...string) (m note) {
	s.t.Helper()
	for _, want := range bodies {
		if len(s.messages) > 0 {
			m, s.messages = s.messages[0], s.messages[1:]
		} else {
			m = s.await("MESSAGE")
		}
		if string(m.Body) != want {
			s.t.Fatalf("got %d bytes %.80q with %v, want %d bytes %.80q", len(m.Body), m.Body, m.Headers, len(want), want)
		}
	}
	return m
}

// expectNoMore shows that nothing else waits in a destination that s subscribes to.
func (s *session) expectNoMore(destination string) {
	s.t.Helper()
	s.send(destination, "the end")
	s.expect("the end")
}

// disconnect checks that both the library and the broker saw a clean end.
func (s *session) disconnect() {
	s.t.Helper()
	s.do("DISCONNECT", headers{})
	s.await("CLOSED")
	if s.broker.foreign() {
		return
	}
	if line := s.broker.awaitClose(s.t, s.connected["session"]); line.Reason != "disconnect" {
		s.t.Fatalf("the session disconnected, and the broker logged %+v", line)
	}
}

// expectHeaders checks that the note has at least these headers.
func (n note) expectHeaders(t *testing.T, want headers) {
	t.Helper()
	for name, value := range want {
		if got := n.Headers[name]; got != value {
			t.Errorf("%s has %s:%q, want %q", n.Command, name, got, value)
		}
	}
}

// ref returns the headers with which a request names this message.
func (n note) ref() headers { return headers{"message-id": n.Headers["message-id"]} }

// fresh returns a destination's name that no earlier run has used.
func fresh(prefix string) string { return prefix + rand.Text() }
