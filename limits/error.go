package limits

import "fmt"

// A Word is the message header of an ERROR frame. Clients match on it, so the
// set only ever grows.
type Word string

// The error words.
const (
	Syntax             Word = "syntax"              // a malformed or misplaced frame
	DestinationUnknown Word = "destination unknown" // missing, or matches nothing configured
	IDRequired         Word = "id not opt"          // ACK, NACK or UNSUBSCRIBE names no target
	BadLength          Word = "len not +int"        // content-length is not a plain decimal
	BadHeartBeat       Word = "ecg err"             // heart-beat is malformed or out of bounds
	BadLogin           Word = "auth err"            // credentials are missing or wrong
	BadToken           Word = "sha auth err"        // the same, where tokens are the only method
	Blocked            Word = "blocked"             // an access rule forbids it
	HeadersFull        Word = "hdr flup"            // too many or too long headers, names or ids
	MessageFull        Word = "msg flup"            // the body is over max_message_size
	QueueFull          Word = "q flup"              // max_messages or max_memory is reached
	DestinationFull    Word = "dest flup"           // max_connections or max_destinations is reached
	SubscriptionsFull  Word = "subs flup"           // max_subscriptions is reached
	ConnectionsFull    Word = "conn flup"           // worker_connections or the descriptor limit is reached
	SlowConsumer       Word = "slow consumer"       // the client does not read fast enough
	Timeout            Word = "timeout"             // the client fell silent
	Shutdown           Word = "shutdown"            // the broker is stopping
	General            Word = "general"             // a fault in the broker
)

// The words for queues that clients declare. They are the names of AMQP's codes.
const (
	NotFound Word = "not_found"           // the exchange or queue that was named does not exist
	Mismatch Word = "precondition_failed" // a queue's arguments are faulty, or not those that it has
	Locked   Word = "resource_locked"     // the queue is exclusive to another connection
)

// An Error is a refusal, as the client will read it in an ERROR frame.
type Error struct {
	// Word is the frame's message header.
	Word Word
	// Cause is the frame's body: one line that names what went wrong and the
	// setting involved.
	Cause string
}

// Errorf returns an error with this word. Text from a client belongs in a %q
// verb, which keeps the cause to one printable line.
func (w Word) Errorf(format string, args ...any) *Error {
	return &Error{Word: w, Cause: fmt.Sprintf(format, args...)}
}

// Error returns the word and the cause.
func (e *Error) Error() string { return string(e.Word) + ": " + e.Cause }
