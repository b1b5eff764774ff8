package wire

// A Protocol writes what a client says to one kind of broker. The broker
// answers Hello, Goodbye and anything marked Confirm with one confirmation.
type Protocol interface {
	// Hello returns the bytes that open a session.
	Hello() []byte
	// Goodbye returns the bytes that end one.
	Goodbye() []byte
	// Topic and Queue turn a bare name into a destination.
	Topic(name string) string
	Queue(name string) string
	// Escape returns the wire form of a destination.
	Escape(destination string) []byte
	// AppendSubscribe appends a subscription.
	AppendSubscribe(dst []byte, s Subscription) []byte
	// AppendHead and AppendTail append what goes before and after a body.
	AppendHead(dst []byte, e Envelope) []byte
	AppendTail(dst []byte, confirm bool) []byte
	// AppendAck appends the acknowledgement of the delivery that had this [AckID].
	AppendAck(dst, id []byte) []byte

	newDecoder(want Token) decoder
}

// A Subscription asks for the messages of one destination.
type Subscription struct {
	ID, Destination string
	// Shared subscriptions take turns, where the protocol leaves that to the subscriber.
	Shared bool
	// Prefetch, if above zero, asks to acknowledge each message and bounds those outstanding.
	Prefetch int
	// Headers are further STOMP headers, as name and value.
	Headers [][2]string
	Confirm bool
}

// An Envelope addresses one message. Its names are in wire form.
type Envelope struct {
	To, ReplyTo []byte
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
