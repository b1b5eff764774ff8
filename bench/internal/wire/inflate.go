package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
)

// An inflater reads messages that were compressed each by itself (RFC 7692).
// As no context is kept, all connections share a few.
type inflater struct {
	source bytes.Reader
	stream io.Reader
	buf    [32 << 10]byte
}

var inflaters = sync.Pool{New: func() any { return &inflater{stream: flate.NewReader(nil)} }}

// deflateEnd is the four bytes that a sender leaves off, and a final empty block.
const deflateEnd = "\x00\x00\xff\xff\x01\x00\x00\xff\xff"

// inflate passes the contents of a message to s.
func (s *Session) inflate(message []byte) error {
	z := inflaters.Get().(*inflater)
	defer inflaters.Put(z)
	z.source.Reset(append(message, deflateEnd...))
	err := z.stream.(flate.Resetter).Reset(&z.source, nil)
	for err == nil {
		var n int
		n, err = z.stream.Read(z.buf[:])
		if fault := s.scan(z.buf[:n]); fault != nil {
			return fault
		}
	}
	if !errors.Is(err, io.EOF) {
		return fmt.Errorf("the broker sent a message that does not inflate: %s", err.Error())
	}
	return nil
}
