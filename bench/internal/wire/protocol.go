package wire

import (
	"time"

	"xtomp/frame"
)

// A Protocol writes what a client says to one kind of broker. The broker
// answers Hello, Goodbye and anything marked Confirm with one confirmation.
type Protocol interface {
	Features() Features
	// Hello returns the bytes that open a session.
	Hello(Greeting) []byte
	// Goodbye returns the bytes that end one.
	Goodbye() []byte
	// Topic and Queue turn a bare name into a destination.
	Topic(name string) string
	Queue(name string) string
	// Escape returns the wire form of a destination.
	Escape(destination string) []byte
	// AppendSubscribe appends a subscription.
	AppendSubscribe(dst []byte, s Subscription) []byte
	// AppendRoute appends what must precede a message that goes elsewhere than the one before.
	AppendRoute(dst, to []byte) []byte
	// AppendHead and AppendTail append what goes before and after a body.
	AppendHead(dst []byte, e Envelope) []byte
	AppendTail(dst []byte, confirm bool) []byte
	// AppendAck appends the acknowledgement of the delivery that had this [AckID].
	AppendAck(dst, id []byte) []byte

	newDecoder(want Token) decoder
}

// Features say what a protocol has besides topics.
type Features struct {
	// Name is for telling a user what it lacks.
	Name string
	// STOMP stands for stored messages, acknowledgements, headers and heart-beats.
	STOMP bool
	// Queues are subscriptions that take turns, and messages that say where to reply.
	Queues bool
	// Framed says that it writes and reads WebSocket frames itself.
	Framed bool
}

// A Greeting is what a client says of itself, as far as the protocol has room for it.
type Greeting struct {
	Host, Login, Passcode string
	HeartBeat             time.Duration
}

// unadorned is the part of a protocol whose names are bare and whose messages are not acknowledged.
type unadorned struct{}

func (unadorned) Topic(name string) string         { return name }
func (unadorned) Queue(name string) string         { return name }
func (unadorned) Escape(destination string) []byte { return []byte(destination) }
func (unadorned) AppendRoute(dst, _ []byte) []byte { return dst }
func (unadorned) AppendAck(dst, _ []byte) []byte   { return dst }

func appendIf(wanted bool, dst []byte, text string) []byte {
	if wanted {
		return append(dst, text...)
	}
	return dst
}

// A Subscription asks for the messages of one destination.
type Subscription struct {
	ID, Destination string
	// Shared subscriptions take turns, where the protocol leaves that to the subscriber.
	Shared bool
	// Prefetch, if above zero, asks to acknowledge each message and bounds those outstanding.
	Prefetch int
	Headers  []frame.Header
	Confirm  bool
}

// An Envelope addresses one message. Its names are in wire form.
type Envelope struct {
	To, ReplyTo []byte
	Headers     []frame.Header
	Size        int
	Confirm     bool
}

// A Token names the one part of a delivery's head that its receiver needs.
type Token string

// The tokens, named after their STOMP headers.
const (
	NoToken   Token = ""
	AckID     Token = "ack"
	ReplyTo   Token = "reply-to"
	MessageID Token = "message-id"
)

// A decoder is the full, incremental parser of what a broker sends.
type decoder interface {
	// next consumes input up to the end of one frame, or all of it.
	next(in []byte) (event, int, error)
	// busy reports whether a frame has begun and not ended.
	busy() bool
	// layout finds the parts of a delivery's head.
	layout(head []byte) layout
	// trailer returns what follows a body.
	trailer() string
}

type event struct {
	kind        eventKind
	body, token []byte
}

type eventKind uint8

const (
	nothing eventKind = iota
	delivery
	confirmation
	ping
)
