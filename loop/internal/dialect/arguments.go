package dialect

import (
	"fmt"
	"strings"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// ownKey ends a dead-letter name in place of a key, where each message keeps its own.
const ownKey = "*"

// A Queue is one that a frame declares.
type Queue struct {
	*dest.Declaration
	// Writes are the names to which the declaration can cause messages to be
	// sent, so the client needs the right to write to them. They may be patterns.
	Writes []string
}

// Declare returns the queue that a SEND or SUBSCRIBE declares by naming it. It
// has no Declaration if the frame declares nothing.
func (d *Dialect) Declare(f *frame.Frame, name Name, r *route.Route) (Queue, *limits.Error) {
	if d.mode != rabbitMQ || name.Existing || !r.Rule.Queue {
		return Queue{}, nil
	}
	read := reader{Dialect: d, frame: f}
	durable := read.durable(true)
	q := read.queue(name.Native, lifetime{durable, read.flag("auto-delete", !durable), read.flag("exclusive", !durable)}, name.Native)
	if !r.Shared {
		return q, read.err
	}
	if q.Arguments != (dest.Arguments{Other: lifetime{durable: true}.String()}) {
		read.fail(limits.Syntax, "%q is shared, so it cannot have arguments, or be exclusive or temporary", name.Native)
	}
	return Queue{}, read.err
}

// A lifetime says what ends a queue.
type lifetime struct{ durable, autoDelete, exclusive bool }

func (l lifetime) String() string {
	if l == (lifetime{durable: true}) {
		return "" // as most are
	}
	return fmt.Sprintf("durable:%t auto-delete:%t exclusive:%t", l.durable, l.autoDelete, l.exclusive)
}

// queue declares a queue whose messages come by the keys of some names.
func (r *reader) queue(name string, l lifetime, reachedBy ...string) Queue {
	q := Queue{Declaration: &dest.Declaration{Name: name, Arguments: r.arguments(), AutoDelete: l.autoDelete, Exclusive: l.exclusive}}
	q.Arguments.Other = l.String()
	if prefix, keeps := strings.CutSuffix(q.Arguments.DeadLetter, ownKey); keeps {
		for _, name := range reachedBy {
			q.Writes = append(q.Writes, prefix+keyOf(name))
		}
	} else if prefix != "" {
		q.Writes = []string{prefix}
	}
	return q
}

func keyOf(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

func (r *reader) arguments() (a dest.Arguments) {
	const noStreams = "there are no streams; a topic with history replays its messages"
	r.refuse("x-stream-offset", noStreams)
	r.refuse("x-max-length-bytes", "max_bytes in the queue's block bounds its size")
	if kind, _ := r.get("x-queue-type"); string(kind) == "stream" {
		r.refuse("x-queue-type", noStreams)
	}
	if overflow, _ := r.get("x-overflow"); string(overflow) != "drop-head" {
		r.refuse("x-overflow", "x-max-length always drops the oldest, and max_messages in the queue's block refuses the newest")
	}

	levels, _ := r.number("x-max-priority")
	if a.MaxPriority = int(levels); levels > 255 {
		r.fail(limits.Mismatch, "x-max-priority is over 255")
	}
	var present bool
	if a.Expiry, present = r.milliseconds("x-message-ttl"); present && a.Expiry == 0 {
		a.Expiry = dest.Fleeting
	}
	if a.IdleExpiry, present = r.milliseconds("x-expires"); present && a.IdleExpiry == 0 {
		r.fail(limits.Mismatch, "x-expires must be more than 0")
	}
	length, present := r.number("x-max-length")
	if a.MaxLength = int(length); present && length == 0 {
		a.MaxLength = -1
	}
	a.DeadLetter = r.deadLetterName()
	return a
}

func (r *reader) deadLetterName() string {
	exchange, hasExchange := r.name("x-dead-letter-exchange")
	key, hasKey := r.name("x-dead-letter-routing-key")
	if !hasExchange {
		if hasKey {
			r.fail(limits.Mismatch, "x-dead-letter-routing-key needs x-dead-letter-exchange")
		}
		return ""
	}
	prefix, _, err := r.exchange(exchange)
	switch {
	case err != nil:
		r.fail(err.Word, "%s", err.Cause)
	case strings.Contains(key, "/"):
		r.fail(limits.Mismatch, "x-dead-letter-routing-key %q has a slash", key)
	case strings.HasSuffix(literal(key, wildcards), ownKey):
		r.fail(limits.Mismatch, "x-dead-letter-routing-key %q has a word that ends in %s", key, ownKey)
	case !hasKey:
		return prefix + ownKey
	}
	return literal(prefix+key, wildcards)
}
