package output

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"hash/maphash"
	"time"
	"unicode/utf8"

	"xtomp/internal/memory"
	"xtomp/internal/ws"
)

// An encoding is a change to the part of a message that all its subscribers share.
type encoding uint8

const (
	inBase64   encoding = iota // its body is made fit for a text frame
	escaped                    // it is the end of a SockJS frame
	compressed                 // it is the end of a compressed message
)

// Encodings remembers how a loop has lately encoded messages, so that each is
// encoded once however many subscribers it has. It goes by their bytes, since
// wildcards, replays and copies bring one message in many runs. What it has
// forgotten it encodes again, with the same result.
//
// It has two generations. What is used moves to the young one, and the old one
// is dropped whenever the young one is full or has had its time.
type Encodings struct {
	// Room is the size at which a generation is full, and Account has the memory of both.
	Room    int
	Account memory.Account

	young, old map[encodingKey][]byte
	youngSize  int
	due        time.Duration // when the young one has had its time
	effort     int           // of its work for the current write
	compressor ws.Compressor
}

type encodingKey struct {
	id, hash uint64
	encoding encoding
}

var hashSeed = maphash.MakeSeed()

// get returns an encoding of the data of message id. The result never changes.
func (c *Encodings) get(how encoding, id uint64, data []byte) []byte {
	const entrySize = 128
	key := encodingKey{id, maphash.Bytes(hashSeed, data), how}
	c.effort += len(data) / 128
	result := c.young[key]
	if result != nil {
		return result
	}
	result = c.old[key]
	if result == nil {
		result = c.encode(how, data)
		c.effort += 200 + len(data)/2
	}
	if c.young == nil {
		c.young = map[encodingKey][]byte{}
	}
	c.young[key] = result
	c.youngSize += entrySize + cap(result)
	c.Account.Add(entrySize + cap(result))
	return result
}

func (c *Encodings) encode(how encoding, data []byte) []byte {
	switch how {
	case inBase64:
		return bodyInBase64(data)
	case escaped:
		return append(ws.AppendEscaped(make([]byte, 0, len(data)+len(data)/4), data), ws.SockJSEnd...)
	default:
		return c.compressor.Compress(data)
	}
}

// bodyInBase64 returns a copy of a message whose body is UTF-8, and says so if it was not.
func bodyInBase64(data []byte) []byte {
	const lengthHeader = "\ncontent-length:"
	headers, body, _ := bytes.Cut(data[:len(data)-1], []byte("\n\n"))
	if utf8.Valid(body) {
		return bytes.Clone(data)
	}
	before, after, _ := bytes.Cut(headers, []byte(lengthHeader))
	result := fmt.Appendf(nil, "%s%s%d\ncontent-transfer-encoding:base64%s\n\n",
		before, lengthHeader, base64.StdEncoding.EncodedLen(len(body)), bytes.TrimLeft(after, "0123456789"))
	return append(base64.StdEncoding.AppendEncode(result, body), 0)
}

// makeRoom is called between writes, so that a large message's encodings stay together.
func (c *Encodings) makeRoom() {
	if c.youngSize > c.Room {
		c.turnOver()
	}
}

func (c *Encodings) turnOver() {
	c.Account.Set(c.youngSize)
	c.old, c.young, c.youngSize, c.due = c.young, nil, 0, 0
	if c.old == nil {
		c.compressor = ws.Compressor{}
	}
}

// Age forgets what has not been used for a second or two. It returns when to
// call it again, or 0 if nothing is left.
func (c *Encodings) Age(now time.Duration) (due time.Duration) {
	if c.due != 0 && c.due <= now {
		c.turnOver()
	}
	if c.due == 0 && c.Account.Held() > 0 {
		c.due = now + time.Second
	}
	return c.due
}
