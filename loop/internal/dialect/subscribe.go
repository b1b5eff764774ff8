package dialect

import (
	"math"
	"net/url"
	"strconv"
	"strings"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/names"
	"xtomp/internal/selector"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// A Subscriber is who sent a SUBSCRIBE or an UNSUBSCRIBE.
type Subscriber struct {
	// Session and Seq are its connection and the frame's number there.
	Session, Seq uint64
	// ClientID is from its CONNECT, and ID is the subscription's.
	ClientID, ID string
	// Acks says that it will acknowledge its messages.
	Acks    bool
	Version frame.Version
}

// A Source is one place that a SUBSCRIBE takes messages from, and how.
type Source struct {
	// Name is a topic, a queue or a pattern.
	Name
	// Queues says that a pattern stands for queues.
	Queues bool
	// Queue, if it has a Declaration, is what to consume. With a Feed it is a
	// subscription queue, which the name feeds.
	Queue Queue

	Selector                            *selector.Selector
	NoLocal, Exclusive, Browse, NackOne bool
}

// Subscribe reads a SUBSCRIBE, and appends its sources. Only a composite name has several.
func (d *Dialect) Subscribe(all []Source, f *frame.Frame, written string, who Subscriber) ([]Source, *limits.Error) {
	r := reader{Dialect: d, frame: f}
	r.refuse("transformation", "bodies are never converted")
	options := Source{
		Selector: r.selector(), NackOne: d.mode == activeMQ,
		NoLocal: r.flag("activemq.noLocal", false), Exclusive: r.flag("activemq.exclusive", false), Browse: r.flag("browser", false),
	}
	if options.Native = written; !d.Foreign {
		all = append(all, r.source(options, who))
		return all, r.err
	}
	parts, err := d.Names(frame.Subscribe, written)
	if err != nil {
		return all, err
	}
	if options.Browse && who.Version == frame.V10 {
		r.refuse("browser", "ActiveMQ takes it only in STOMP 1.1 and 1.2; offer one in accept-version")
	}
	if len(parts) > 1 {
		const why = "it needs one destination, not a composite"
		r.refuse("activemq.subscriptionName", why)
		if options.Browse {
			r.refuse("browser", why)
		}
	}
	for _, options.Name = range parts {
		all = append(all, r.source(options, who))
	}
	return all, r.err
}

func (r *reader) selector() *selector.Selector {
	text, present := r.get("selector")
	if !present {
		return nil
	}
	if r.mode == rabbitMQ {
		r.refuse("selector", "RabbitMQ would ignore it, so dialect rabbitmq refuses it")
		return nil
	}
	s, err := selector.Parse(string(text))
	if err != nil {
		r.fail(limits.Syntax, "the selector is faulty: %v", err)
	} else if r.mode == activeMQ && s.HasBareNot() {
		r.fail(limits.Syntax, "ActiveMQ reads the selector NOT a = 1 as (NOT a) = 1; put the comparison after NOT in parentheses")
	}
	return s
}

// source adds the queue that the headers or the name ask for, if any.
func (r *reader) source(s Source, who Subscriber) Source {
	if r.mode == native {
		return s
	}
	block := r.settings.Lookup([]byte(s.Native))
	pattern := names.Wildcard([]byte(s.Native)) >= 0
	topic, virtual := virtualTopic(s.Native)
	subscription, durable := r.name("activemq.subscriptionName")
	switch isQueue := block != nil && block.Rule.Queue; {
	case durable && (isQueue || isTemporary(s.Native)):
		r.fail(limits.Syntax, "activemq.subscriptionName needs a topic that lasts, and %q is not one", s.Native)
	case durable:
		s.feed(Queue{Declaration: &dest.Declaration{Name: r.durableName(who, subscription), Private: true, Sole: true}})
	case virtual && r.mode == activeMQ:
		s.Queue.Declaration = &dest.Declaration{Name: literal(s.Native, wildcards), Feed: &dest.Feed{Topic: topic, Pattern: pattern, Readdress: true}}
		s.Native = topic
	case isTemporary(s.Native):
	case pattern && r.mode == activeMQ && strings.HasPrefix(s.Native, queuePrefix):
		s.Queues = true
	case isQueue:
		var err *limits.Error
		if s.Queue, err = r.Declare(r.frame, s.Name, block); r.err == nil {
			r.err = err
		}
	default:
		if q := r.subscriptionQueue(s.Native, who); q.Declaration != nil {
			s.feed(q)
		}
	}
	return s
}

// feed makes the source feed a queue. What the queue is not to keep is left out on the way in.
func (s *Source) feed(q Queue) {
	q.Feed = &dest.Feed{Topic: s.Native, Pattern: names.Wildcard([]byte(s.Native)) >= 0, Selector: s.Selector, NoLocal: s.NoLocal}
	s.Queue, s.Selector, s.NoLocal = q, nil, false
}

// subscriptionQueue returns the queue that RabbitMQ's headers put between a topic and its subscriber.
func (r *reader) subscriptionQueue(topic string, who Subscriber) Queue {
	l := lifetime{r.durable(false), r.flag("auto-delete", true), r.flag("exclusive", false)}
	var q Queue
	switch name, named := r.queueName(); {
	case named && r.mode == rabbitMQ:
		// It is a queue like any other, so feeding it is writing to it.
		q = r.queue(name, l, topic, name)
		q.Writes = append(q.Writes, name)
	case named:
		q = r.queue(name, l)
	case l.durable:
		q = r.queue(keyedName(topic, who.ID), l, topic)
	case r.mode == rabbitMQ:
		name := hidden("session", strconv.FormatUint(who.Session, 10), strconv.FormatUint(who.Seq, 10))
		if q = r.queue(name, lifetime{autoDelete: true, exclusive: true}, topic); !who.Acks && q.Arguments == (dest.Arguments{Other: q.Arguments.Other}) {
			return Queue{} // nobody could tell it from a plain subscription
		}
		return q
	default:
		return Queue{}
	}
	q.Private = !l.autoDelete
	return q
}

// durable also reads the header's older name, persistent, as RabbitMQ does even on a SEND.
func (r *reader) durable(otherwise bool) bool {
	if older, present := r.frame.Get("persistent"); present && r.mode == rabbitMQ {
		otherwise = strings.EqualFold(string(older), "true")
	}
	return r.flag("durable", otherwise)
}

func (r *reader) queueName() (name string, named bool) {
	name, named = r.name("x-queue-name")
	switch {
	case !named:
		return "", false
	case name == "":
		r.fail(limits.Syntax, "x-queue-name is empty")
	case r.mode == rabbitMQ:
		return literal(queuePrefix+strings.ReplaceAll(name, "/", "%2F"), wildcards), true
	}
	return hidden("name", name), true
}

func (r *reader) durableName(who Subscriber, subscription string) string {
	if who.ClientID == "" {
		r.fail(limits.Syntax, "activemq.subscriptionName needs a client-id in CONNECT")
	}
	return hidden("client", who.ClientID, subscription)
}

func keyedName(topic, id string) string { return hidden("id", topic, id) }

// hidden returns the name of a subscription queue that clients cannot name as a destination.
func hidden(kind string, parts ...string) string {
	name := route.SubscriptionPrefix + kind
	for _, part := range parts {
		name += "/" + url.PathEscape(part)
	}
	return name
}

// Prefetch reads 0 as each header's own broker does: no limit for RabbitMQ's,
// and one at a time for ActiveMQ's.
func (d *Dialect) Prefetch(f *frame.Frame, otherwise int) (int, *limits.Error) {
	r := reader{Dialect: d, frame: f}
	if n, present := r.number("prefetch-count"); present {
		if n == 0 {
			n = math.MaxInt
		}
		return int(n), r.err
	}
	if n, present := r.number("activemq.prefetchSize"); present {
		return max(1, int(n)), r.err
	}
	return otherwise, nil
}

// A Removal is the subscription queue that an UNSUBSCRIBE asks to delete.
type Removal struct {
	// Queue is empty if it asks for none.
	Queue string
	// Detached says that the frame is at fault if the queue still has its subscriber.
	Detached bool
}

// Unsubscribe reads an UNSUBSCRIBE. If its id is that of a live subscription,
// fed is the subscription queue behind that one, or empty if there is none.
func (d *Dialect) Unsubscribe(f *frame.Frame, who Subscriber, live bool, fed string) (Removal, *limits.Error) {
	r := reader{Dialect: d, frame: f}
	if subscription, present := r.name("activemq.subscriptionName"); present {
		queue := r.durableName(who, subscription)
		if r.mode == activeMQ && who.Version == frame.V10 && subscription != who.ClientID {
			r.fail(limits.Syntax, "in STOMP 1.0, ActiveMQ removes a subscription only if its name is also the client-id")
		}
		return Removal{Queue: queue, Detached: true}, r.err
	}
	if !r.durable(false) {
		return Removal{}, r.err
	}
	queue, named := r.queueName()
	if live {
		if strings.HasPrefix(fed, queuePrefix) && queue != fed {
			return Removal{}, r.err // RabbitMQ removes a named queue only if the frame names it
		}
		return Removal{Queue: fed}, r.err
	}
	topic, hasTopic := r.name("destination")
	if r.mode == rabbitMQ || !named && !hasTopic {
		r.fail(limits.NotFound, "there is no subscription %q to remove; subscribe to it again first", who.ID)
	} else if !named {
		queue = keyedName(topic, who.ID)
	}
	return Removal{Queue: queue}, r.err
}
