package cluster

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"xtomp/internal/uplink"
)

// An envelope is the payload of one NATS message. STOMP headers travel inside
// it, because NATS's own are trimmed and lose CR and LF.
//
//	version   one byte, 1
//	origin    the node that sent it           each a varint,
//	sequence  its number among that node's    and 0 in a queue
//	previous  that node's last on the same subject, or 0 if unknown
//
// One or more messages follow, and a queue's envelope has exactly one:
//
//	flags     one byte; 1 is a dead letter, and other bits are ignored
//	expires   a varint of Unix milliseconds, or 0
//	length    a varint
//	text      the header lines as in STOMP 1.2, an empty line and the body
//
// Streams outlive releases: whatever is added, this version must still open.
type envelope struct {
	origin, sequence, previous uint64
	messages                   []uplink.Message
}

const (
	envelopeVersion = 1
	deadFlag        = 1

	// The most that an envelope, and each message in it, add to the texts.
	envelopeOverhead = 1 + 3*binary.MaxVarintLen64
	messageOverhead  = 1 + 2*binary.MaxVarintLen64
)

var errMalformed = errors.New("the envelope is malformed")

func (e *envelope) appendTo(buf []byte) []byte {
	buf = append(buf, envelopeVersion)
	for _, n := range [...]uint64{e.origin, e.sequence, e.previous} {
		buf = binary.AppendUvarint(buf, n)
	}
	for _, m := range e.messages {
		var flags byte
		if m.Dead {
			flags = deadFlag
		}
		buf = binary.AppendUvarint(append(buf, flags), uint64(m.Expires))
		buf = append(binary.AppendUvarint(buf, uint64(len(m.Text))), m.Text...)
	}
	return buf
}

// open decodes a payload. The messages point into it.
func open(payload []byte) (e envelope, err error) {
	if len(payload) == 0 {
		return e, errMalformed
	}
	if payload[0] != envelopeVersion {
		return e, fmt.Errorf("the envelope has version %d, which this release cannot read", payload[0])
	}
	rest, ok := payload[1:], true
	number := func() uint64 {
		n, size := binary.Uvarint(rest)
		rest, ok = rest[max(size, 0):], ok && size > 0
		return n
	}
	e.origin, e.sequence, e.previous = number(), number(), number()
	for ok && len(rest) > 0 {
		flags := rest[0]
		rest = rest[1:]
		expires, length := number(), number()
		if !ok || expires > math.MaxInt64 || length > uint64(len(rest)) {
			return envelope{}, errMalformed
		}
		m := uplink.Message{Text: rest[:length], Expires: int64(expires), Dead: flags&deadFlag != 0}
		e.messages, rest, ok = append(e.messages, m), rest[length:], m.Valid()
	}
	if !ok || len(e.messages) == 0 {
		return envelope{}, errMalformed
	}
	return e, nil
}
