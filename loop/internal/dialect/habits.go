package dialect

import (
	"bytes"
	"slices"
	"sync/atomic"

	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// A habit is a header that ActiveMQ or RabbitMQ acts on.
type habit struct {
	text string
	// on has the commands in which the header has that meaning.
	on []frame.Command
	// honoured has the modes that act on it, or else refuse it.
	honoured mode
	// setting is what an operator can do about the other modes.
	setting string
}

var (
	onConnect   = []frame.Command{frame.Connect, frame.Stomp}
	onSend      = []frame.Command{frame.Send}
	onSubscribe = []frame.Command{frame.Subscribe}
	onEither    = []frame.Command{frame.Send, frame.Subscribe}
)

const (
	withActiveMQ     = "dialect activemq"
	withRabbitMQ     = "dialect rabbitmq"
	compatOrActiveMQ = "compat on, or " + withActiveMQ
	compatOrRabbitMQ = "compat on, or " + withRabbitMQ
)

var headerHabits = []habit{
	{"expires", onSend, ^rabbitMQ, withActiveMQ},
	{"expiration", onSend, ^activeMQ, withRabbitMQ},
	{"activemq.prefetchSize", onSubscribe, ^rabbitMQ, withActiveMQ},
	{"prefetch-count", onSubscribe, ^activeMQ, withRabbitMQ},
	{"requeue", []frame.Command{frame.Nack}, ^activeMQ, withRabbitMQ},

	{"client-id", onConnect, compat | activeMQ, compatOrActiveMQ},
	{"activemq.subscriptionName", onSubscribe, compat | activeMQ, compatOrActiveMQ},
	{"activemq.exclusive", onSubscribe, compat | activeMQ, compatOrActiveMQ},
	{"activemq.noLocal", onSubscribe, compat | activeMQ, compatOrActiveMQ},
	{"browser", onSubscribe, compat | activeMQ, compatOrActiveMQ},
	{"JMSXGroupID", onSend, compat | activeMQ, compatOrActiveMQ},
	{"AMQ_SCHEDULED_DELAY", onSend, compat | activeMQ, compatOrActiveMQ},
	{"AMQ_SCHEDULED_PERIOD", onSend, compat | activeMQ, compatOrActiveMQ},
	{"AMQ_SCHEDULED_REPEAT", onSend, compat | activeMQ, compatOrActiveMQ},
	{"AMQ_SCHEDULED_CRON", onSend, compat | activeMQ, "none, but compat on takes a delay and a period"},
	{"transformation", onEither, activeMQ, "none: bodies are never converted"},
	{"activemq.retroactive", onSubscribe, 0, "history on the topic, with the header last"},
	{"activemq.priority", onSubscribe, 0, "none, but compat on has exclusive consumers"},
	{"activemq.maximumPendingMessageLimit", onSubscribe, 0, "slow_consumer drop on the topic"},

	{"durable", onSubscribe, compat | rabbitMQ, compatOrRabbitMQ},
	{"auto-delete", onSubscribe, compat | rabbitMQ, compatOrRabbitMQ},
	{"x-queue-name", onSubscribe, compat | rabbitMQ, compatOrRabbitMQ},
	{"exclusive", onEither, rabbitMQ, withRabbitMQ},
	{"x-max-priority", onEither, rabbitMQ, withRabbitMQ},
	{"x-message-ttl", onEither, rabbitMQ, withRabbitMQ},
	{"x-expires", onEither, rabbitMQ, withRabbitMQ},
	{"x-max-length", onEither, rabbitMQ, withRabbitMQ},
	{"x-dead-letter-exchange", onEither, rabbitMQ, withRabbitMQ},
	{"x-dead-letter-routing-key", onEither, rabbitMQ, withRabbitMQ},
	{"x-max-length-bytes", onEither, rabbitMQ, "max_bytes on the queue"},
	{"x-overflow", onEither, rabbitMQ, "max_messages on the queue"},
	{"x-queue-type", onEither, rabbitMQ, "history on a topic, in place of a stream"},
	{"x-stream-offset", onSubscribe, rabbitMQ, "history on a topic, with the header since"},
	{"x-delay", onSend, 0, "none, but compat on has scheduled messages"},

	// Whether these two are honoured depends on the destination.
	{"priority", onSend, 0, "priority on, in the queue's block"},
	{"persistent", onSend, 0, "state_file, or shared on in the queue's block"},
}

// nameHabits are the names that have this start and contain this part.
var nameHabits = []struct {
	start, part string
	honoured    mode
	setting     string
}{
	{"", ",", activeMQ, withActiveMQ},
	{queuePrefix + "Consumer.", ".VirtualTopic.", activeMQ, withActiveMQ},
	{advisoryPrefix, "", activeMQ, "presence on, in the topic's block"},
	{"/temp-topic/", "", compat | activeMQ, compatOrActiveMQ},
	{exchangePrefix, "", rabbitMQ, withRabbitMQ},
	{existingPrefix, "", rabbitMQ, withRabbitMQ},
}

// habitIndex finds a header in headerHabits. For each first letter,
// habitLengths has a bit for the length of each name there.
var habitIndex, habitLengths = func() (index map[string]int, lengths [256]uint64) {
	index = map[string]int{}
	for i, h := range headerHabits {
		index[h.text] = i
		lengths[h.text[0]] |= 1 << len(h.text)
	}
	return index, lengths
}()

// Notable reports whether a header may be one that this package reads. It
// passes over nearly all others in a few instructions.
func Notable(header []byte) bool {
	return len(header) > 0 && habitLengths[header[0]]>>len(header)&1 != 0
}

// honours is true of any header that is no other broker's habit.
func (d *Dialect) honours(header string) bool {
	i, known := habitIndex[header]
	return !known || headerHabits[i].honoured&d.mode != 0
}

// Hints tell the operator, once for each, of the habits that the broker has
// met and not acted on. All loops share them.
type Hints struct {
	// Log is given "header" or "name", the one that was met, and the setting that would honour it.
	Log func(kind, text, setting string)

	headers, names atomic.Uint64 // a bit for each habit that has been logged
}

func first(logged *atomic.Uint64, i int) bool {
	return logged.Load()>>i&1 == 0 && logged.Or(1<<i)>>i&1 == 0
}

// Headers looks through a frame. For a SEND, to is its destination's route.
func (h *Hints) Headers(d *Dialect, f *frame.Frame, to *route.Route) {
	if h.Log == nil {
		return
	}
	for _, header := range f.Headers {
		if !Notable(header.Name) {
			continue
		}
		i, known := habitIndex[string(header.Name)]
		if habit := &headerHabits[i]; known && d.ignores(habit, f, header.Value, to) && first(&h.headers, i) {
			h.Log("header", habit.text, habit.setting)
		}
	}
}

func (d *Dialect) ignores(h *habit, f *frame.Frame, value []byte, to *route.Route) bool {
	if h.honoured&d.mode != 0 || !slices.Contains(h.on, f.Command) {
		return false
	}
	switch h.text {
	case "priority":
		// RabbitMQ ignores it too, unless the queue's arguments say otherwise.
		return to.Rule.Queue && !to.Priority && d.mode != rabbitMQ
	case "persistent":
		return to.Rule.Queue && !to.Shared && d.settings.StateFile == "" && string(value) == "true"
	}
	return true
}

// Name looks at a destination, as a client wrote it.
func (h *Hints) Name(d *Dialect, name []byte) {
	for i := range nameHabits {
		habit := &nameHabits[i]
		// Every change of destination comes here, and one byte rules out most starts with no call.
		if last := len(habit.start) - 1; last >= len(name) || last >= 0 && name[last] != habit.start[last] {
			continue
		}
		if !bytes.HasPrefix(name, []byte(habit.start)) || !bytes.Contains(name, []byte(habit.part)) {
			continue
		}
		if habit.honoured&d.mode == 0 && h.Log != nil && !route.IsReply(name) && first(&h.names, i) {
			h.Log("name", string(name[:min(len(name), limits.NameCeiling)]), habit.setting)
		}
	}
}
