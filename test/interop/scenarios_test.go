//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// A stage is one library, on its default settings, and a broker.
type stage struct {
	*testing.T
	library library
	broker  *broker
}

func (s stage) connect() *session {
	s.Helper()
	return s.library.connect(s.T, s.broker, 0)
}

// play runs a scenario with every library in every mode.
func play(t *testing.T, scenario func(stage)) {
	inEachMode(t, func(t *testing.T, start func(*testing.T) *broker) {
		for _, l := range libraries {
			t.Run(l.name, func(t *testing.T) {
				t.Parallel()
				b := start(t)
				if !l.reaches(b) {
					t.Skip("the other broker has no listener for it")
				}
				scenario(stage{t, l, b})
			})
		}
	})
}

func TestOneConnection(t *testing.T) {
	play(t, func(s stage) {
		c := s.connect()
		negotiatedVersion(s, c)
		receiptsInOrder(s, c)
		largeText(c)
		if !s.library.sockJS {
			binaryBodies(s, c)
		}
		unsubscribeWhileReceiving(c)
		if s.library.version != "1.0" {
			escapedHeaders(s, c)
		}
		if s.library.version != "1.0" && s.broker.mode != activeMQ { // which never redelivers after a NACK
			nackRedelivers(s, c)
		}
		c.disconnect()
	})
}

func negotiatedVersion(s stage, c *session) {
	want := "1.2"
	if s.broker.compat() {
		want = s.library.version
	}
	if got := cmp.Or(c.connected["version"], "1.0"); got != want {
		s.Errorf("the version is %s, want %s", got, want)
	}
}

func receiptsInOrder(s stage, c *session) {
	queue, receipts := fresh("/queue/"), []string{"first", "second", "third"}
	for _, id := range receipts {
		c.send(queue, id, headers{"receipt": id})
	}
	for _, id := range receipts {
		c.await("RECEIPT").expectHeaders(s.T, headers{"receipt-id": id})
	}
	c.subscribe(queue, "auto")
	c.expect(receipts...)
}

// These are large enough to be compressed, both ways, and to be inflated in several steps.
func largeText(c *session) {
	queue := fresh("/queue/")
	c.subscribe(queue, "auto")
	for _, repeats := range []int{40, 10_000} {
		body := strings.Repeat(`{"name":"é\\世🌍"}`+"\n", repeats)
		c.send(queue, body)
		c.expect(body)
	}
}

func binaryBodies(s stage, c *session) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	queue := fresh("/queue/")
	c.subscribe(queue, "auto")
	// The last spans many reads, and needs a WebSocket frame's longest length field.
	for _, body := range []string{"\x00\x00", "\n\n\x00MESSAGE\n\n\x00\xff", strings.Repeat(string(everyByte), 300)} {
		must(s.T, c.requests.Encode(note{Command: "SEND", Headers: headers{"destination": queue}, Body: []byte(body), Binary: true}))
		c.expect(body).expectHeaders(s.T, headers{"content-length": strconv.Itoa(len(body))})
	}
}

// stompit drops the connection if a MESSAGE follows the receipt of its UNSUBSCRIBE.
func unsubscribeWhileReceiving(c *session) {
	topic := fresh("/topic/")
	id := c.subscribe(topic, "auto")
	for i := range 100 {
		if i == 50 {
			// RabbitMQ sends an ERROR for a message that is on its way to an ended subscription.
			for c.broker.foreign() && len(c.messages) < 50 {
				c.settle()
			}
			c.do("UNSUBSCRIBE", headers{"destination": topic, "id": id})
		}
		c.send(topic, strconv.Itoa(i))
	}
	c.settle()
	for _, m := range c.messages {
		if n, _ := strconv.Atoi(string(m.Body)); n >= 50 {
			c.t.Errorf("message %d was sent after UNSUBSCRIBE, and arrived", n)
		}
	}
	c.messages = nil
}

func escapedHeaders(s stage, c *session) {
	queue, h := fresh("/queue/"), headers{"awkward": "a:b\nc"}
	c.subscribe(queue, "auto")
	c.send(queue, "escaped", h)
	c.expect("escaped").expectHeaders(s.T, h)
}

func nackRedelivers(s stage, c *session) {
	queue := fresh("/queue/")
	c.subscribe(queue, "client-individual")
	c.send(queue, "job")
	c.do("NACK", c.expect("job").ref())
	again := c.expect("job")
	again.expectHeaders(s.T, headers{"redelivered": "true"})
	c.do("ACK", again.ref())
}

func TestTopic(t *testing.T) {
	play(t, func(s stage) {
		topic, ann, bob := fresh("/topic/"), s.connect(), s.connect()
		ann.send(topic, "before anyone listened")
		ann.settle()
		ids := map[*session]string{ann: ann.subscribe(topic, "auto"), bob: bob.subscribe(topic, "auto")}

		bodies := []string{"one", "grüße, 世界 🌍", "two\nlines"}
		for _, body := range bodies {
			ann.send(topic, body, headers{"colour": "dark red", "persistent": "false", "priority": "4"})
		}
		for c, id := range ids {
			c.expect(bodies...).expectHeaders(s.T, headers{"destination": topic, "subscription": id, "colour": "dark red"})
			c.disconnect()
		}
	})
}

func TestQueue(t *testing.T) {
	play(t, func(s stage) {
		// The order matters to RabbitMQ, where a cumulative ACK also covers the connection's other queues.
		queues := []struct {
			name, ack string
			left      []string
		}{
			{fresh("/queue/"), "client", []string{"c"}},
			{fresh("/queue/"), "client-individual", []string{"a", "c"}},
		}
		first := s.connect()
		for _, q := range queues {
			for _, body := range []string{"a", "b", "c"} {
				first.send(q.name, body)
			}
			first.subscribe(q.name, q.ack)
			first.do("ACK", first.expect("a", "b").ref())
			first.expect("c")
		}
		first.settle()
		first.disconnect()

		second := s.connect()
		for _, q := range queues {
			second.subscribe(q.name, "auto")
			second.expect(q.left...).expectHeaders(s.T, headers{"redelivered": "true"})
			second.expectNoMore(q.name)
		}
		second.disconnect()
	})
}

func TestTransactions(t *testing.T) {
	play(t, func(s stage) {
		if !s.broker.compat() {
			transactionsAreRefused(s)
			return
		}
		jobs, results, worker := fresh("/queue/"), fresh("/queue/"), s.connect()
		worker.subscribe(results, "auto")
		worker.subscribe(jobs, "client-individual")
		for _, outcome := range []string{"COMMIT", "ABORT"} {
			worker.send(jobs, outcome)
			ack, tx := worker.expect(outcome).ref(), headers{"transaction": "tx-" + outcome}
			ack["transaction"] = tx["transaction"]
			worker.do("BEGIN", tx)
			worker.do("ACK", ack)
			worker.send(results, "result of "+outcome, tx)
			worker.expectNoMore(results)
			worker.do(outcome, tx)
			if outcome == "COMMIT" {
				worker.expect("result of COMMIT")
			}
		}
		worker.settle()
		for _, m := range worker.messages { // Ruby's library replays what an aborted transaction acknowledged
			m.expectHeaders(s.T, headers{"destination": jobs})
		}
		worker.disconnect()

		next := s.connect()
		next.subscribe(results, "auto")
		next.expectNoMore(results)
		next.subscribe(jobs, "auto")
		next.expect("ABORT")
		next.expectNoMore(jobs)
		next.disconnect()
	})
}

func transactionsAreRefused(s stage) {
	c := s.connect()
	c.do("BEGIN", headers{"transaction": "tx"})
	c.await("ERROR").expectHeaders(s.T, headers{"message": "syntax"})
}

// Each side drops the other for silence, so a connection that outlives both
// limits has had heart-beats both ways. All libraries share the one wait.
func TestHeartBeats(t *testing.T) {
	const beat = 3 * time.Second // long enough for a client on a busy machine to be punctual
	inEachMode(t, func(t *testing.T, start func(*testing.T) *broker) {
		b := start(t)
		var sessions []*session
		for _, l := range libraries {
			if l.beats && l.reaches(b) {
				c := l.connect(t, b, beat)
				if got, want := c.connected["heart-beat"], fmt.Sprintf("%d,%[1]d", beat.Milliseconds()); got != want {
					t.Errorf("%s was granted heart-beat:%s, want %s", l.name, got, want)
				}
				sessions = append(sessions, c)
			}
		}
		time.Sleep(3*beat + beat/4) // stompjs, the most lenient, gives up after three
		for _, c := range sessions {
			c.settle()
			c.disconnect()
		}
	})
}
