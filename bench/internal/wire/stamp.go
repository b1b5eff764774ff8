// Package wire speaks the client side of STOMP and its peers' protocols, with no I/O.
//
// All protocols share one hot path. A [Session] parses a delivery in full
// only when it does not have the shape of the one before, so no protocol
// is cheaper to measure than another.
package wire

import (
	"encoding/binary"
	"slices"
	"time"
)

// StampSize is the room that a stamp takes, and so the smallest body.
const StampSize = 24

// A run's mark and a stream's number share 48 bits.
const (
	streamBits  = 26
	MostStreams = 1 << streamBits
	MostRuns    = 1<<(48-streamBits) - 1
)

// A Stamp opens every body and says which message it is.
type Stamp struct {
	// Run is the mark of the run that sent it, from 1 to MostRuns.
	Run uint32
	// Stream stands for one publisher's messages to one topic, and is below MostStreams.
	Stream uint32
	// Sequence counts from 0 within the stream.
	Sequence uint64
	// Due is when the message was to be sent, as the low 48 bits of the Unix time.
	Due time.Duration
}

// Put writes the stamp over the start of body.
func (s Stamp) Put(body []byte) {
	_ = body[StampSize-1]
	binary.LittleEndian.PutUint64(body, spread(uint64(s.Run)<<streamBits|uint64(s.Stream)))
	binary.LittleEndian.PutUint64(body[8:], spread(s.Sequence))
	binary.LittleEndian.PutUint64(body[16:], spread(uint64(s.Due)))
}

// Age returns the time from when the message was due until now, a Unix time.
func (s Stamp) Age(now time.Duration) time.Duration { return (now - s.Due) << 16 >> 16 }

// isStamped reports whether body opens with what could be a stamp.
func isStamped(body []byte) bool {
	return len(body) >= StampSize && !slices.ContainsFunc(body[:StampSize], func(c byte) bool { return c-'0' >= 64 })
}

func readStamp(body []byte) Stamp {
	_ = body[StampSize-1]
	stream := gather(binary.LittleEndian.Uint64(body))
	return Stamp{
		Run:      uint32(stream >> streamBits),
		Stream:   uint32(stream % MostStreams),
		Sequence: gather(binary.LittleEndian.Uint64(body[8:])),
		Due:      time.Duration(gather(binary.LittleEndian.Uint64(body[16:]))),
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
