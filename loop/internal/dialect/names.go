package dialect

import (
	"slices"
	"strings"

	"xtomp/conf"
	"xtomp/frame"
	"xtomp/internal/names"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

const (
	queuePrefix    = "/queue/"
	topicPrefix    = "/topic/"
	existingPrefix = "/amq/queue/"
	exchangePrefix = route.ExchangePrefix
	advisoryPrefix = "/topic/ActiveMQ.Advisory."

	// maxParts bounds a composite name, since a SEND is copied for each part.
	maxParts = 32
)

// A Name is one destination that a client named.
type Name struct {
	// Native is what the configuration and the access rules call it.
	Native string
	// Existing says that naming it does not create it.
	Existing bool
}

// Names translates the destination of a SEND or a SUBSCRIBE.
func (d *Dialect) Names(command frame.Command, written string) ([]Name, *limits.Error) {
	switch d.mode {
	case activeMQ:
		return d.composite(written)
	case rabbitMQ:
		name, err := d.routed(d.prefixed(written), command == frame.Subscribe)
		return []Name{name}, err
	default:
		return []Name{{Native: written}}, nil
	}
}

// prefixed makes a queue of a bare name, unless a block has that very name.
func (d *Dialect) prefixed(name string) string {
	if name == "" || name[0] == '/' || route.Padded([]byte(name)) {
		return name
	}
	if r := d.settings.Lookup([]byte(name)); r != nil && !r.Rule.Template {
		return name
	}
	return queuePrefix + name
}

// composite reads a name as ActiveMQ does.
func (d *Dialect) composite(written string) (all []Name, err *limits.Error) {
	for part := range strings.SplitSeq(written, ",") {
		switch {
		case part == "" && written != "":
			continue
		case strings.HasPrefix(part, advisoryPrefix):
			return nil, limits.DestinationUnknown.Errorf("%q is an advisory topic, and there are none; presence on tells who subscribes", part)
		case strings.Contains(part, "?consumer."):
			return nil, limits.DestinationUnknown.Errorf("%q has options in its name; give them as headers, such as activemq.exclusive", part)
		}
		name := literal(d.prefixed(part), "#")
		if stem, ok := strings.CutSuffix(name, ".>"); ok && !isTemporary(name) {
			name = stem + ".#" // which matches the stem too
		}
		if len(all) <= maxParts && !slices.Contains(all, Name{Native: name}) {
			all = append(all, Name{Native: name})
		}
	}
	if len(all) == 0 || len(all) > maxParts {
		return nil, limits.DestinationUnknown.Errorf("a composite name needs 1 to %d parts", maxParts)
	}
	return all, nil
}

// routed reads a name as RabbitMQ does.
func (d *Dialect) routed(written string, subscribing bool) (name Name, err *limits.Error) {
	var exchange, key string
	switch {
	case strings.HasPrefix(written, queuePrefix):
		key = written[len(queuePrefix):]
	case strings.HasPrefix(written, existingPrefix):
		key, name.Existing = written[len(existingPrefix):], true
	case strings.HasPrefix(written, topicPrefix):
		exchange, key = "amq.topic", written[len(topicPrefix):]
	case strings.HasPrefix(written, exchangePrefix):
		if exchange, key, _ = strings.Cut(written[len(exchangePrefix):], "/"); exchange == "" {
			return name, limits.DestinationUnknown.Errorf("%q names no exchange", written)
		}
	default:
		return Name{Native: written}, nil
	}
	if strings.Contains(key, "/") {
		return name, limits.DestinationUnknown.Errorf("%q has a slash in its key or queue name, which dialect rabbitmq does not allow", written)
	}
	prefix, kind, err := d.exchange(exchange)
	switch {
	case subscribing && kind == "fanout":
		name.Native = prefix + "#"
	case subscribing && kind == "topic":
		name.Native = literal(prefix+key, ">")
	default:
		name.Native = literal(prefix+key, wildcards)
	}
	return name, err
}

// exchange returns what the native names of an exchange's keys start with. The
// nameless one leads to the queues.
func (d *Dialect) exchange(name string) (prefix, kind string, err *limits.Error) {
	switch name {
	case "":
		return queuePrefix, "direct", nil
	case "amq.topic":
		return topicPrefix, "topic", nil
	}
	all := d.settings.AllExchanges
	i := slices.IndexFunc(all, func(e conf.Exchange) bool { return e.Name == name })
	if i < 0 {
		return "", "", limits.NotFound.Errorf("there is no exchange %.80q; the exchange directive adds one", name)
	}
	return exchangePrefix + name + "/", all[i].Kind, nil
}

// Shown returns what a MESSAGE calls a native name.
func (d *Dialect) Shown(name string) string {
	if strings.HasPrefix(name, exchangePrefix) {
		name = strings.TrimSuffix(name, "/") // the key is empty
	}
	return names.Unescape(name)
}

const wildcards = names.Wildcards

// literal escapes the segments that are among some wildcards, where the other
// broker takes them for plain text.
func literal(name, among string) string {
	if isTemporary(name) {
		return name
	}
	return names.Escape(name, among)
}

func isTemporary(name string) bool {
	return strings.HasPrefix(name, "/temp-queue/") || strings.HasPrefix(name, "/temp-topic/") || route.IsReply([]byte(name))
}

// virtualTopic returns the topic that a queue named Consumer.X.VirtualTopic.N collects.
func virtualTopic(queue string) (topic string, ok bool) {
	rest, ok := strings.CutPrefix(queue, queuePrefix+"Consumer.")
	consumer, topic, _ := strings.Cut(rest, ".")
	return topicPrefix + topic, ok && consumer != "*" && strings.HasPrefix(topic, "VirtualTopic.")
}
