// Package dialect translates what clients of ActiveMQ and RabbitMQ write into
// the broker's own terms: a name into destinations, and headers into options.
// It is the only part of the core that knows those brokers.
//
// It grants nothing. Rights are checked afterwards, on the names that it returns.
package dialect

import (
	"bytes"
	"time"

	"xtomp/frame"
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// A mode is a way to run the broker, or a set of them.
type mode uint8

const (
	native mode = 1 << iota
	compat
	activeMQ
	rabbitMQ
)

// A Dialect reads frames as one version of the settings asks.
type Dialect struct {
	// Foreign says that the broker stands in for one other. Every name must then
	// be translated, and an ACK that the connection cannot owe is an error.
	Foreign bool
	// Stamps says that every SEND must go through [Dialect.Send].
	Stamps bool
	// LateAcks forgives an ACK whose subscription has ended.
	LateAcks bool
	// ReceiptFirst puts a SUBSCRIBE's receipt before the messages that waited for it.
	ReceiptFirst bool
	// UniqueClientIDs refuses a second connection with the same client-id.
	UniqueClientIDs bool
	// MarksFirstDeliveries puts redelivered:false in each message that is not a redelivery.
	MarksFirstDeliveries bool
	// Likeness ends the server header. Clients look there for the name of their broker.
	Likeness string

	mode     mode
	settings *route.Settings
}

// Of returns the dialect that some settings ask for.
func Of(s *route.Settings) Dialect {
	switch {
	case s.Dialect == "activemq":
		return Dialect{
			mode: activeMQ, settings: s, Foreign: true, Likeness: " (like ActiveMQ)",
			Stamps: true, LateAcks: true, ReceiptFirst: true, UniqueClientIDs: true,
		}
	case s.Dialect == "rabbitmq":
		return Dialect{mode: rabbitMQ, settings: s, Foreign: true, Likeness: " (like RabbitMQ)", MarksFirstDeliveries: true}
	case s.Compat:
		return Dialect{mode: compat, settings: s}
	default:
		return Dialect{mode: native, settings: s}
	}
}

// CheckNack refuses a NACK in a version that has none, if the other broker would.
func (d *Dialect) CheckNack(v frame.Version) *limits.Error {
	if d.mode == activeMQ && v == frame.V10 {
		return limits.Syntax.Errorf("ActiveMQ takes NACK only in STOMP 1.1 and 1.2; offer one in accept-version")
	}
	return nil
}

// Requeues reports whether a NACK returns its message to the queue.
func (d *Dialect) Requeues(nack *frame.Frame) bool {
	requeue, _ := nack.Get("requeue")
	return d.mode != activeMQ && !bytes.EqualFold(requeue, []byte("false"))
}

// NotOwed returns the error for an ACK or NACK of a message that its connection does not hold.
func (d Dialect) NotOwed(id string) *limits.Error {
	word := limits.Syntax
	if d.mode == rabbitMQ {
		word = limits.Mismatch
	}
	return word.Errorf("this connection owes no ACK or NACK for %q: it was never delivered here, or is settled already", id)
}

// A reader takes the headers that a mode honours out of one frame, and keeps the first fault.
type reader struct {
	*Dialect
	frame *frame.Frame
	err   *limits.Error
}

func (r *reader) fail(word limits.Word, format string, args ...any) {
	if r.err == nil {
		r.err = word.Errorf(format, args...)
	}
}

// get returns a header, unless it means nothing in this mode.
func (r *reader) get(header string) (value []byte, present bool) {
	if value, present = r.frame.Get(header); !present || !r.honours(header) {
		return nil, false
	}
	return value, true
}

// name reads a header that is limited as names and ids are.
func (r *reader) name(header string) (value string, present bool) {
	text, present := r.get(header)
	if err := route.CheckLength(header, text); err != nil && r.err == nil {
		r.err = err
	}
	return string(text), present
}

func (r *reader) number(header string) (n int64, present bool) {
	value, present := r.get(header)
	n, ok := frame.Number(value)
	if present && !ok {
		r.fail(limits.Syntax, "%s %.40q is not a plain decimal number", header, value)
	}
	return n, present
}

func (r *reader) milliseconds(header string) (time.Duration, bool) {
	n, present := r.number(header)
	return route.Milliseconds(n), present
}

// flag reads true or false, in any letter case.
func (r *reader) flag(header string, otherwise bool) bool {
	switch value, present := r.get(header); {
	case !present:
		return otherwise
	case bytes.EqualFold(value, []byte("true")):
		return true
	case !bytes.EqualFold(value, []byte("false")):
		r.fail(limits.Syntax, "%s %.40q is neither true nor false", header, value)
	}
	return false
}

// refuse fails if the frame has a header that this mode would have to act on, and cannot.
func (r *reader) refuse(header, why string) {
	if _, present := r.get(header); present {
		r.fail(limits.Syntax, "%s is not supported: %s", header, why)
	}
}
