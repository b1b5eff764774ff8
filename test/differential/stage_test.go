//go:build differential

package differential

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// patience is how long the real broker has to show as much as xtomp did. No frame
// says that a broker has no more to deliver, so this test has to go by the clock.
const patience = 10 * time.Second

// A stage plays a script to one broker.
type stage struct {
	t       *testing.T
	family  family
	address string
	version string
	// tag stands for the $ in a script, and keeps its names apart from those of other scripts.
	tag     string
	clients map[string]*client
	events  chan event
}

type client struct {
	*stomptest.Client
	name             string
	subscribed, acks bool
	// forgiven says that it has ended a subscription with ACKs, after which xtomp alone takes any ACK.
	forgiven bool
	// held are the messages that it has not acknowledged, and settled is the last one that it has.
	held    []stomptest.Frame
	settled *stomptest.Frame
}

// An event is a frame, or with no command the end of a connection.
type event struct {
	from *client
	stomptest.Frame
}

// play takes a step, and waits for at least so many sights. It returns what it
// did and what clients saw.
func (s *stage) play(st step, expected int) (did string, sights []string) {
	if st.command == pause {
		return st.command, s.watch(nil, expected, time.Second)
	}
	c := s.clients[st.client]
	if c == nil {
		c = s.connect(st.client)
	}
	headers := slices.Clone(st.headers)
	if st.command == "ACK" || st.command == "NACK" {
		m := c.settle(st)
		if m == nil {
			return st.client + " has nothing to " + st.command, s.watch(nil, expected, *quiet)
		}
		if did = " of " + m.Body; s.version == "1.2" {
			headers = append(headers, "id:"+m.Get("ack"))
		} else {
			headers = append(headers, "message-id:"+m.Get("message-id"), "subscription:"+m.Get("subscription"))
		}
	}
	if st.command == "UNSUBSCRIBE" && !c.subscribed && len(headers) == 1 { // an ERROR has ended it
		return st.client + " has no subscription", nil
	}
	var asker *client
	if st.command != "SEND" && st.command != "ACK" || !slices.Contains(headers, inTransaction) { // RabbitMQ would answer only at COMMIT
		asker, headers = c, append(headers, "receipt:r")
	}
	c.Write(strings.ReplaceAll(stomptest.Encode(st.command, st.body, headers...), "$", s.tag))
	switch st.command {
	case "SUBSCRIBE":
		c.subscribed = true
		c.acks = slices.Contains(headers, "ack:client") || slices.Contains(headers, "ack:client-individual")
	case "UNSUBSCRIBE":
		c.forgiven = c.forgiven || c.acks
		c.subscribed, c.held, c.settled = false, nil, nil
	}
	sights = s.watch(asker, expected, *quiet)
	if st.command == "DISCONNECT" {
		s.drop(c)
		sights = append(sights, s.watch(nil, expected-len(sights), 2**quiet)...)
	}
	return fmt.Sprintf("%s %s %s %s%s", st.client, st.command, strings.Join(st.headers, " "), st.body, did), sights
}

func (s *stage) connect(name string) *client {
	if s.clients == nil {
		s.clients, s.events = map[string]*client{}, make(chan event, 4096)
	}
	c := &client{Client: stomptest.Dial(s.t, s.address), name: name}
	c.Connect("accept-version:"+s.version, "host:"+*vhost, "login:"+*login, "passcode:"+*passcode, "client-id:"+s.tag+name)
	s.clients[name] = c
	go func() {
		for {
			f, err := c.Read()
			if err != nil {
				s.events <- event{from: c}
				return
			}
			s.events <- event{c, f}
		}
	}()
	return c
}

func (s *stage) drop(c *client) {
	if c.Close(); s.clients[c.name] == c {
		delete(s.clients, c.name)
	}
}

// settle picks the message that an ACK or NACK is for.
func (c *client) settle(st step) *stomptest.Frame {
	if st.again {
		return c.settled
	}
	// A message that is NACKed twice steps aside in xtomp alone.
	redelivered := func(m stomptest.Frame) bool { return m.Get("redelivered") == "true" }
	if len(c.held) == 0 || st.command == "NACK" && slices.ContainsFunc(c.held, redelivered) {
		return nil
	}
	i := (st.pick + len(c.held)) % len(c.held)
	if st.cumulative {
		c.held, i = c.held[i:], 0
	}
	m := c.held[i]
	c.held = slices.Delete(c.held, i, i+1)
	if st.command == "ACK" && !c.forgiven {
		c.settled = &m
	}
	return &m
}

// watch collects what clients see, until the asker has its answer and all is quiet.
func (s *stage) watch(asker *client, expected int, wait time.Duration) (sights []string) {
	var seen []event
	for {
		timeout := wait
		if asker != nil || len(seen) < expected {
			timeout = patience
		}
		select {
		case e := <-s.events:
			if s.clients[e.from.name] != e.from {
				continue
			}
			if e.Command != "MESSAGE" && e.from == asker {
				asker = nil
			}
			if e.Command != "RECEIPT" {
				seen = append(seen, e)
			}
			if e.Command == "ERROR" {
				s.t.Logf("%s told %s: %s %.300s", s.address, e.from.name, e.Get("message"), e.Body)
			}
			if e.Command == "ERROR" || e.Command == "" {
				s.drop(e.from) // as xtomp does, whether or not the other would
				wait = max(wait, 3**quiet)
			}
		case <-time.After(timeout):
			return s.describe(seen, asker != nil)
		}
	}
}

func (s *stage) describe(seen []event, unanswered bool) (sights []string) {
	// There is no order between clients, nor between destinations.
	slices.SortStableFunc(seen, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.from.name, b.from.name), cmp.Compare(a.Get("destination"), b.Get("destination")))
	})
	for _, e := range seen {
		sight := []string{e.from.name, cmp.Or(e.Command, "closed")}
		if e.Command == "MESSAGE" {
			sight = append(append(sight, e.Body), s.compared(e.Frame)...)
			if e.from.acks {
				e.from.held = append(e.from.held, e.Frame)
			}
		} else if slices.Contains(s.family.words, e.Get("message")) {
			sight = append(sight, e.Get("message"))
		}
		sights = append(sights, strings.ReplaceAll(strings.Join(sight, " "), s.tag, "$"))
	}
	if unanswered {
		sights = append(sights, "no receipt")
	}
	return sights
}

// added are the headers that xtomp may add where the real brokers do not.
var added = list("content-length", "delivery-count", "dead-reason")

// compared returns a message's headers, sorted. Of a repeated one only the first counts.
func (s *stage) compared(m stomptest.Frame) (headers []string) {
	for _, header := range m.Headers {
		switch name, _, _ := strings.Cut(header, ":"); {
		case slices.Contains(added, name) || name == "ack" && s.version != "1.2" || s.family.excused(m, name):
		case name == "message-id" || name == "ack" || slices.Contains(s.family.opaque, name):
			headers = append(headers, name)
		default:
			headers = append(headers, name+":"+m.Get(name))
		}
	}
	slices.Sort(headers)
	return slices.Compact(headers)
}
