package statefile

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"
	"time"
)

const (
	magic   = "xtomp state\n"
	version = 1

	wordSize   = 4 // of the version, a length and a checksum
	bufferSize = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Header is what a broker carries on with, apart from its destinations.
type Header struct {
	// Stopped is when the file was written.
	Stopped time.Time `json:"stopped"`
	// Epoch tells this sequence of message ids from any other.
	Epoch string `json:"epoch"`
	// NextMessage and LastSession keep ids from being given out twice.
	NextMessage uint64 `json:"next_message"`
	LastSession uint64 `json:"last_session"`
	// ReplyKey signs the names of temporary queues, which stored messages may
	// have in reply-to.
	ReplyKey []byte `json:"reply_key"`
}

// Records gives each record to write, in order, and stops at its first error.
// A record is not empty, and write does not keep it.
type Records func(write func(record []byte) error) error

// An encoder writes blocks. Its checksum runs on from each to the next, so that
// one that is missing, repeated or out of place is noticed too.
type encoder struct {
	out  *bufio.Writer
	sum  uint32
	word [wordSize]byte
}

// Encode writes a whole file.
func Encode(w io.Writer, h Header, records Records) error {
	header, err := json.Marshal(h)
	if err != nil {
		return err
	}
	// The buffer remembers its first error, so only the last write of a block is checked.
	e := &encoder{out: bufio.NewWriterSize(w, bufferSize)}
	_, _ = e.out.Write(binary.BigEndian.AppendUint32([]byte(magic), version))
	_ = e.block(header)
	err = records(func(record []byte) error {
		if len(record) == 0 || int64(len(record)) > math.MaxUint32 {
			return fmt.Errorf("a record of %d bytes does not fit the format", len(record))
		}
		return e.block(record)
	})
	if err != nil {
		return err
	}
	_ = e.block(nil)
	return e.out.Flush()
}

func (e *encoder) block(data []byte) error {
	binary.BigEndian.PutUint32(e.word[:], uint32(len(data)))
	e.sum = crc32.Update(crc32.Update(e.sum, castagnoli, e.word[:]), castagnoli, data)
	_, _ = e.out.Write(e.word[:])
	_, _ = e.out.Write(data)
	binary.BigEndian.PutUint32(e.word[:], e.sum)
	_, err := e.out.Write(e.word[:])
	return err
}

// A Reader reads one file. It gives out nothing whose checksum is wrong.
type Reader struct {
	Header
	in           *bufio.Reader
	offset, size int64
	sum          uint32
	buffer       []byte
}

// NewReader reads the header of a file of this size.
func NewReader(in io.Reader, size int64) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(in, int(min(size, bufferSize))), size: size}
	start, err := r.take(min(size, int64(len(magic))))
	if err != nil {
		return nil, err
	}
	if string(start) != magic[:len(start)] {
		return nil, errors.New("it is not a state file, or its start is damaged")
	}
	word, err := r.take(wordSize)
	if err != nil {
		return nil, err
	}
	if found := binary.BigEndian.Uint32(word); found != version {
		return nil, fmt.Errorf("it has version %d of the format and this broker reads version %d, so a newer broker wrote it, or it is damaged", found, version)
	}
	header, err := r.block()
	if err != nil {
		return nil, err
	}
	if json.Unmarshal(header, &r.Header) != nil || r.Epoch == "" || len(r.ReplyKey) == 0 {
		return nil, errors.New("it is damaged: its header cannot be read")
	}
	return r, nil
}

// Each gives every record to use, which must not keep it, and stops at the
// first error. Only if it returns nil was the file whole.
func (r *Reader) Each(use func(record []byte) error) error {
	for {
		record, err := r.block()
		switch {
		case err != nil:
			return err
		case len(record) == 0 && r.offset < r.size:
			return fmt.Errorf("it is damaged: %d bytes follow its end", r.size-r.offset)
		case len(record) == 0:
			return nil
		}
		if err := use(record); err != nil {
			return err
		}
	}
}

func (r *Reader) block() ([]byte, error) {
	start := r.offset
	word, err := r.take(wordSize)
	if err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(word))
	r.sum = crc32.Update(r.sum, castagnoli, word)
	data, err := r.take(length + wordSize)
	if err != nil {
		return nil, err
	}
	r.sum = crc32.Update(r.sum, castagnoli, data[:length])
	if r.sum != binary.BigEndian.Uint32(data[length:]) {
		return nil, fmt.Errorf("it is damaged: the checksum of the block at byte %d is wrong", start)
	}
	return data[:length], nil
}

// take returns the next n bytes, which are valid until the next call. A damaged
// length cannot make it allocate more than the file holds.
func (r *Reader) take(n int64) ([]byte, error) {
	if n > r.size-r.offset {
		return nil, fmt.Errorf("it is damaged or cut short: it has %d bytes, and needs at least %d", r.size, r.offset+n)
	}
	r.offset += n
	r.buffer = slices.Grow(r.buffer[:0], int(n))[:n]
	_, err := io.ReadFull(r.in, r.buffer)
	return r.buffer, err
}
