// Package load runs one scenario against one broker, checks every delivery,
// and says what it measured.
package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"xtomp/bench/internal/wire"
	"xtomp/frame"
)

// The kinds of scenario.
const (
	Fanout  = "fanout"
	Fanin   = "fanin"
	Topics  = "topics"
	Queue   = "queue"
	Request = "request"
	Idle    = "idle"
	Churn   = "churn"
	Stalled = "stalled"
	Depth   = "depth"
	Resume  = "resume"
)

// A Scenario is a workload. Each field is named after its flag, and a kind
// ignores those it has no use for.
type Scenario struct {
	// Kind says what the clients do, and Name labels the result.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Publishers and Subscribers count connections.
	Publishers  int `json:"publishers,omitzero"`
	Subscribers int `json:"subscribers,omitzero"`
	// Topics are shared out among the subscribers, one subscription each.
	Topics int `json:"topics,omitzero"`
	// Stalled subscribers are further ones that never read.
	Stalled int `json:"stalled,omitzero"`
	// Size is the bytes of each body.
	Size int `json:"size"`
	// Body, if set, follows the 24-byte stamp in each body, and so decides the size.
	Body string `json:"-"`
	// Headers go in each SEND, and SubscribeHeaders in each SUBSCRIBE. Both are lines of name:value.
	Headers          string `json:"headers,omitzero"`
	SubscribeHeaders string `json:"subscribe_headers,omitzero"`
	// Messages are stored before anyone subscribes.
	Messages int `json:"messages,omitzero"`
	// Rate is messages a second from all publishers together. Zero saturates the broker.
	Rate float64 `json:"rate,omitzero"`
	// Window is how far a saturating publisher may get ahead of its slowest
	// subscriber, in messages. Zero fits it to the broker's speed.
	Window int `json:"window,omitzero"`
	// FlatOut does without a window, so only the broker can slow a publisher.
	FlatOut bool `json:"flat_out,omitzero"`
	// QuietRate is messages a second on a second topic, whose latency is measured apart.
	QuietRate float64 `json:"quiet_rate,omitzero"`
	// Prefetch bounds the messages that a consumer has not acknowledged. Zero means ack:auto.
	Prefetch int `json:"prefetch,omitzero"`
	// DistinctIDs gives each subscriber its own subscription id.
	DistinctIDs bool `json:"distinct_ids,omitzero"`
	// Since resumes from a message id instead of asking for the last so many.
	Since bool `json:"since,omitzero"`
	// Destination replaces the made-up name of the topic or queue.
	Destination string `json:"destination,omitzero"`
	// HeartBeat is the interval that every client offers and asks for.
	HeartBeat time.Duration `json:"heart_beat_ns,omitzero"`
	// Think is how long a subscriber spends on each message.
	Think time.Duration `json:"think_ns,omitzero"`
	// Compress asks for permessage-deflate on a WebSocket.
	Compress bool `json:"compress,omitzero"`
	// PublishOnly and SubscribeOnly leave the other side to another run.
	PublishOnly   bool `json:"publish_only,omitzero"`
	SubscribeOnly bool `json:"subscribe_only,omitzero"`
	// Warmup passes unmeasured before Duration.
	Warmup   time.Duration `json:"warmup_ns,omitzero"`
	Duration time.Duration `json:"duration_ns,omitzero"`
}

// NewScenario returns the defaults of a kind.
func NewScenario(kind string) (Scenario, error) {
	s := Scenario{Kind: kind, Name: kind, Publishers: 1, Size: 128, Warmup: 2 * time.Second, Duration: 5 * time.Second}
	switch kind {
	case Fanout:
		s.Subscribers = 1000
	case Fanin:
		s.Publishers, s.Subscribers = 100, 1
	case Topics:
		s.Subscribers, s.Topics = 10, 10_000
	case Queue:
		s.Subscribers, s.Prefetch = 4, 1000
	case Request:
		s.Publishers, s.Subscribers, s.Window = 10, 4, 1
	case Idle:
		s.Subscribers, s.Warmup = 10_000, 5*time.Second
	case Churn:
		s.Publishers, s.Subscribers = 0, 50
	case Stalled:
		s.Subscribers, s.Stalled, s.Duration = 100, 10, 10*time.Second
	case Depth:
		s.Subscribers, s.Prefetch, s.Messages, s.Warmup, s.Duration = 4, 1000, 100_000, 0, 0
	case Resume:
		s.Subscribers, s.Messages, s.Warmup, s.Duration = 5000, 1000, 0, 0
	default:
		return Scenario{}, fmt.Errorf("unknown scenario %q: use fanout, fanin, topics, queue, request, idle, churn, stalled, depth or resume", kind)
	}
	return s, nil
}

// Validate reports the first setting that makes no sense.
func Validate(s Scenario) error {
	const (
		mostClients = 1_000_000
		mostStreams = 50_000_000
		largestBody = 64 << 20
		longestRun  = 24 * time.Hour
		fastest     = 1e9
	)
	if _, err := NewScenario(s.Kind); err != nil {
		return err
	}
	stores, oneSided := s.Kind == Depth || s.Kind == Resume, s.PublishOnly || s.SubscribeOnly
	for _, rule := range []struct {
		broken bool
		text   string
	}{
		{s.Subscribers < 1 || s.Subscribers > mostClients, "subscribers must be from 1 to 1000000"},
		{s.Kind != Churn && (s.Publishers < 1 || s.Publishers > mostClients), "publishers must be from 1 to 1000000"},
		{(stores || s.Kind == Idle) && s.Publishers != 1, "this scenario has one publisher"},
		{s.Stalled < 0 || s.Stalled > mostClients, "stalled must be from 0 to 1000000"},
		{s.Kind == Topics && (s.Topics < s.Subscribers || s.Topics > mostClients), "topics must be from the number of subscribers to 1000000"},
		{s.Publishers*max(s.Subscribers, s.Topics) > mostStreams, "publishers times subscribers or topics must be at most 50000000"},
		{s.Size < wire.StampSize || s.Size > largestBody, "size must be from 24 bytes, which the sequence number and time take, to 64 MiB"},
		{len(s.Body) > largestBody-wire.StampSize, "a body must be under 64 MiB"},
		{stores && s.Messages < 1, "messages must be at least 1"},
		{!(s.Rate >= 0 && s.Rate <= fastest && s.QuietRate >= 0 && s.QuietRate <= fastest), "a rate must be from 0 to 1e9"},
		{s.Window < 0 || s.Prefetch < 0, "window and prefetch cannot be negative"},
		{s.FlatOut && s.Rate > 0, "flat-out and rate exclude each other"},
		{s.Warmup < 0 || s.Warmup > longestRun, "warmup must be from 0 to 24h"},
		{!stores && (s.Duration <= 0 || s.Duration > longestRun), "duration must be above 0 and at most 24h"},
		{strings.ContainsAny(s.Destination, "\x00\r\n"), "destination cannot hold a line break or NUL"},
		{s.HeartBeat != 0 && s.HeartBeat < time.Millisecond, "heart-beat must be 0, or at least 1ms"},
		{s.Think < 0, "think cannot be negative"},
		{s.PublishOnly && s.SubscribeOnly, "publish-only and subscribe-only exclude each other"},
		{oneSided && !slices.Contains([]string{Fanout, Fanin, Topics, Queue}, s.Kind), "only fanout, fanin, topics and queue can run with one side alone"},
		{oneSided && s.Destination == "", "a run with one side alone needs a destination, so that the other side can name it too"},
		{oneSided && s.QuietRate > 0, "quiet-rate needs both sides in one run"},
		{s.PublishOnly && s.Rate == 0 && !s.FlatOut, "publish-only needs rate or flat-out, as it has no subscribers to keep pace with"},
	} {
		if rule.broken {
			return errors.New(rule.text)
		}
	}
	_, _, err := parseHeaders(s)
	return err
}

// parseHeaders returns the further headers of SEND and of SUBSCRIBE.
func parseHeaders(s Scenario) (send, subscribe []frame.Header, err error) {
	parse := func(lines string, own ...string) (headers []frame.Header) {
		for line := range strings.Lines(lines) {
			line = strings.TrimRight(line, "\r\n")
			name, value, found := strings.Cut(line, ":")
			// STOMP would keep the space in "persistent: true", and the broker would not see the setting.
			name, value = strings.TrimSpace(name), strings.TrimSpace(value)
			if !found || name == "" || strings.Contains(line, "\x00") {
				err = fmt.Errorf("header %q is not NAME:VALUE", line)
			} else if slices.Contains(own, name) || name == "reply-to" && s.Kind == Request {
				err = fmt.Errorf("header %q is the generator's own to set", name)
			}
			headers = append(headers, frame.Header{Name: []byte(name), Value: []byte(value)})
		}
		return headers
	}
	send = parse(s.Headers, "destination", "content-length", "receipt", "transaction")
	subscribe = parse(s.SubscribeHeaders, "destination", "content-length", "receipt", "id", "ack")
	return send, subscribe, err
}

// settle makes s say what will really be run, where one setting overrides another.
func settle(s Scenario) Scenario {
	if s.Body != "" {
		s.Size = wire.StampSize + len(s.Body)
	}
	if s.PublishOnly {
		s.Subscribers, s.Prefetch = 0, 0
	}
	if s.SubscribeOnly {
		s.Publishers = 0
	}
	return s
}

// Connections returns how many connections s has open at once.
func Connections(s Scenario) int {
	s = settle(s)
	n := s.Publishers + s.Subscribers + s.Stalled
	if s.Kind == Request {
		n += s.Publishers
	}
	return n
}
