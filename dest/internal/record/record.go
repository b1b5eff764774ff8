// Package record writes and reads a sequence of fields. A number is a varint as
// in encoding/binary, and a string is its length and then its bytes.
//
// One [Codec] does both, so a record's layout is written down once and its
// writer and reader cannot disagree.
package record

import (
	"encoding/binary"
	"errors"
)

// A Codec appends the fields that it is shown, or else fills them in.
type Codec struct {
	data            []byte
	reading, broken bool
}

// Writer returns a codec that appends to buf.
func Writer(buf []byte) Codec { return Codec{data: buf} }

// Reader returns a codec that reads a record. Once the record has run out,
// fields read as zero and [Codec.End] says so.
func Reader(record []byte) Codec { return Codec{data: record, reading: true} }

// Written returns what a writer has made.
func (c *Codec) Written() []byte { return c.data }

// End returns an error unless a reader has read exactly all of its record.
func (c *Codec) End() error {
	if c.broken || len(c.data) > 0 {
		return errors.New("a record does not have the fields of its kind")
	}
	return nil
}

// Number codes an integer, which must fit its type.
func Number[T ~int | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint64](c *Codec, n *T) {
	if !c.reading {
		c.data = binary.AppendVarint(c.data, int64(*n))
		return
	}
	value, size := binary.Varint(c.data)
	if *n = T(value); size <= 0 || int64(*n) != value {
		*n, c.data, c.broken = 0, nil, true
		return
	}
	c.data = c.data[size:]
}

// Flags codes up to 63 booleans as one number, the first as its lowest bit.
func (c *Codec) Flags(flags ...*bool) {
	var bits int64
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	if Number(c, &bits); c.reading {
		for i, flag := range flags {
			*flag = bits>>i&1 == 1
		}
		c.broken = c.broken || bits>>len(flags) != 0
	}
}

// Bytes codes a string of bytes. What is read points into the record.
func (c *Codec) Bytes(b *[]byte) {
	length := len(*b)
	Number(c, &length)
	switch {
	case !c.reading:
		c.data = append(c.data, *b...)
	case length < 0 || length > len(c.data):
		*b, c.data, c.broken = nil, nil, true
	default:
		*b, c.data = c.data[:length], c.data[length:]
	}
}

// Strings codes strings.
func (c *Codec) Strings(all ...*string) {
	for _, s := range all {
		if c.reading {
			var b []byte
			c.Bytes(&b)
			*s = string(b)
		} else {
			c.data = append(binary.AppendVarint(c.data, int64(len(*s))), *s...)
		}
	}
}
