package ws

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/gobwas/ws"
	"github.com/klauspost/compress/flate"
)

// A compressed message is a series of deflate blocks. Ours begin with the bytes
// that differ between subscribers, in stored blocks, which hold them as they
// are. The rest refers to nothing before it, so it is compressed once for all.

// flushMark ends every flush of a deflate stream. RFC 7692 leaves it off the wire.
const flushMark = "\x00\x00\xff\xff"

// The sizes of a stored block.
const (
	StoredOverhead = 5              // what begins it
	MaxStored      = math.MaxUint16 // the most that it holds
)

// AppendCompressedHeader is [AppendHeader] for a compressed message. The caller
// adds so many stored bytes, and then so many that a [Compressor] made.
func AppendCompressedHeader(dst []byte, text bool, stored, compressed int) []byte {
	kind := ws.OpBinary
	if text {
		kind = ws.OpText
	}
	dst = append(appendHeader(dst, kind|compressedBit, StoredOverhead+stored+compressed), 0)
	return binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(dst, uint16(stored)), ^uint16(stored))
}

// A Compressor makes the ends of compressed messages. The same bytes always give
// the same result. The zero value is ready to use, and grows to about 1 MiB.
type Compressor struct {
	writer *flate.Writer
	out    bytes.Buffer
}

// Compress returns data compressed, in memory of its own.
func (c *Compressor) Compress(data []byte) []byte {
	const level = 5
	// The level is valid and a buffer takes every write, so nothing here can fail.
	if c.out.Reset(); c.writer == nil {
		c.writer, _ = flate.NewWriter(&c.out, level)
	}
	c.writer.Reset(&c.out)
	_, _ = c.writer.Write(data)
	_ = c.writer.Flush()
	return slices.Clone(c.out.Bytes()[:c.out.Len()-len(flushMark)])
}
