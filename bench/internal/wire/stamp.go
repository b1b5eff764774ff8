// Package wire speaks the client side of STOMP and NATS, with no I/O.
//
// Both protocols share one hot path. A [Session] parses a delivery in full
// only when it does not have the shape of the one before, so neither protocol
// is cheaper to measure than the other.
package wire

import (
	"encoding/binary"
	"time"
)

// StampSize is the room that a stamp takes, and so the smallest body.
const StampSize = 24

// A Stamp opens every body and says which message it is.
type Stamp struct {
	// Publisher and Topic, 24 bits each, name a stream of messages.
	Publisher, Topic uint32
	// Sequence counts from 0 within the stream.
	Sequence uint64
	// Due is when the message was to be sent, on the run's clock.
	Due time.Duration
}

// Put writes the stamp over the start of body.
func (s Stamp) Put(body []byte) {
	_ = body[StampSize-1]
	binary.LittleEndian.PutUint64(body, spread(uint64(s.Publisher)<<24|uint64(s.Topic)))
	binary.LittleEndian.PutUint64(body[8:], spread(s.Sequence))
	binary.LittleEndian.PutUint64(body[16:], spread(uint64(s.Due)))
}

func readStamp(body []byte) Stamp {
	_ = body[StampSize-1]
	stream := gather(binary.LittleEndian.Uint64(body))
	return Stamp{
		Publisher: uint32(stream >> 24),
		Topic:     uint32(stream & (1<<24 - 1)),
		Sequence:  gather(binary.LittleEndian.Uint64(body[8:])),
		Due:       time.Duration(gather(binary.LittleEndian.Uint64(body[16:]))),
	}
}

// zeros is eight '0' characters.
const zeros = 0x3030303030303030

// spread turns 48 bits into eight printable characters of six bits each, so
// that a body is plain text to any broker.
func spread(v uint64) uint64 {
	v = v&0xffffff | v>>24&0xffffff<<32
	v = v&0x00000fff00000fff | v&0x00fff00000fff000<<4
	v = v&0x003f003f003f003f | v&0x0fc00fc00fc00fc0<<2
	return v + zeros
}

// gather undoes spread.
func gather(v uint64) uint64 {
	v -= zeros
	v = v&0x003f003f003f003f | v>>2&0x0fc00fc00fc00fc0
	v = v&0x00000fff00000fff | v>>4&0x00fff00000fff000
	return v&0xffffff | v>>32<<24
}

// NewBody returns the body that every message has, apart from its stamp.
func NewBody(size int) []byte {
	body := make([]byte, size)
	for i := range body {
		body[i] = 'a' + byte(i%26)
	}
	return body
}
