package dialect

import (
	"net/url"
	"slices"
	"strings"

	"xtomp/dest"
	"xtomp/frame"
)

// Burial returns the [dest.Table.Bury] for a table, or nil where the table's own way holds.
func (d Dialect) Burial(t *dest.Table) func(dest.Death) string {
	switch d.mode {
	case activeMQ:
		return buryInSharedQueue
	case rabbitMQ:
		return func(death dest.Death) string { return d.buryByKey(t, death) }
	default:
		return nil
	}
}

// buryInSharedQueue keeps persistent messages in one queue, unless dead_letter names another place.
func buryInSharedQueue(death dest.Death) string {
	m, to := death.Message, death.To
	if persistent, _ := m.Header("persistent"); to == "" && string(persistent) == "true" {
		to = "/queue/ActiveMQ.DLQ"
	}
	if m.Dead || to == "" || to == death.From {
		return ""
	}
	expires, _ := m.Header("expires")
	set(death.Frame, "originalExpiration", string(expires))
	set(death.Frame, "expires", "0")
	// For a durable subscription that is the topic, and not the queue behind it.
	sentTo, _ := m.Header("destination")
	set(death.Frame, "original-destination", string(sentTo))
	return to
}

// buryByKey lets a message die many times, since that is how RabbitMQ's users
// retry: a rejected message waits in a queue with a time to live, and comes back.
func (d Dialect) buryByKey(t *dest.Table, death dest.Death) string {
	to, f := death.To, death.Frame
	sentTo, _ := death.Message.Header("destination")
	if prefix, keeps := strings.CutSuffix(to, ownKey); keeps {
		name, _ := d.routed(string(sentTo), false)
		to = prefix + keyOf(name.Native)
	}
	if to == "" || d.isMissingQueue(t, to) || !extendPath(f, death) {
		return ""
	}
	if _, again := f.Get("x-first-death-queue"); !again || !death.Message.Dead {
		set(f, "x-first-death-queue", keyOf(death.From))
		set(f, "x-first-death-reason", death.Reason)
		set(f, "x-first-death-exchange", exchangeOf(string(sentTo)))
	}
	return to
}

// exchangeOf returns the exchange that a MESSAGE's destination stands for. That of the queues has no name.
func exchangeOf(destination string) string {
	if strings.HasPrefix(destination, topicPrefix) {
		return "amq.topic"
	}
	if rest, ok := strings.CutPrefix(destination, exchangePrefix); ok {
		exchange, _, _ := strings.Cut(rest, "/")
		return exchange
	}
	return ""
}

// isMissingQueue reports whether a dead letter would have to create a queue,
// which only the configuration's own dead_letter may.
func (d Dialect) isMissingQueue(t *dest.Table, to string) bool {
	r := d.settings.Lookup([]byte(to))
	if r == nil || !r.Rule.Queue || r.Shared {
		return false
	}
	_, exists := t.Status(to)
	return !exists && !d.settings.DeadLetters[to]
}

// extendPath notes the queues in which a message has died since a client last
// rejected it. It reports false if the message is going round by itself, which
// would never end.
func extendPath(f *frame.Frame, death dest.Death) bool {
	const header, longest = "x-death-path", 16
	text, _ := f.Get(header)
	var path []string
	if death.Message.Dead && death.Reason != "rejected" {
		path = strings.Fields(string(text))
	}
	here := url.PathEscape(keyOf(death.From))
	if slices.Contains(path, here) || len(path) == longest {
		return false
	}
	if remove(f, header); death.Reason != "rejected" {
		f.Add(header, strings.Join(append(path, here), " "))
	}
	return true
}
