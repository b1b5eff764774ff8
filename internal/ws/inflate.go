package ws

import (
	"errors"
	"io"
	"iter"
	"sync"

	"github.com/klauspost/compress/flate"
)

// An inflater decompresses one message as its bytes arrive, a piece at a time.
// The decompressor can only pull its input, so it runs as a coroutine, which
// pauses when it has a piece to give or has run out.
type inflater struct {
	input []byte // what has arrived and is not read yet
	whole bool   // the message has no more than that
	tail  string // what is left to read after it
	// starved says that the decompressor is waiting for input.
	starved bool
	err     error

	reader io.ReadCloser
	piece  [16 << 10]byte
	next   func() ([]byte, bool)
	yield  func([]byte) bool
	stop   func()
}

// inflaterSize is about the memory of an inflater: its window, tables, piece and stack.
const inflaterSize = 72 << 10

var inflaters = sync.Pool{New: func() any { return &inflater{reader: flate.NewReader(nil)} }}

func newInflater() *inflater {
	const finalBlock = "\x01" + flushMark
	f := inflaters.Get().(*inflater)
	f.whole, f.tail, f.starved, f.err = false, flushMark+finalBlock, true, nil
	f.next, f.stop = iter.Pull(f.run)
	return f
}

func (f *inflater) run(yield func([]byte) bool) {
	f.yield = yield
	for f.err = f.reader.(flate.Resetter).Reset(f, nil); f.err == nil; {
		var n int
		if n, f.err = f.reader.Read(f.piece[:]); n > 0 && !yield(f.piece[:n]) {
			return
		}
	}
}

// feed gives a starved inflater more of the message.
func (f *inflater) feed(input []byte, last bool) {
	f.input, f.whole, f.starved = input, last, len(input) == 0 && !last
}

// inflate returns the next piece, which is good until the next call, and
// reports whether the message has ended. An empty piece only says "not yet".
func (f *inflater) inflate() (piece []byte, ended bool, err error) {
	piece, running := f.next()
	switch {
	case running:
		return piece, false, nil
	case !errors.Is(f.err, io.EOF):
		return nil, true, f.err
	}
	// A sender may end the stream itself, with a final block. What follows that is padding.
	f.input, f.starved = nil, true
	return nil, f.whole, nil
}

// ReadByte is for the decompressor, which reads nothing ahead from a source that has it.
func (f *inflater) ReadByte() (byte, error) {
	var one [1]byte
	_, err := f.Read(one[:])
	return one[0], err
}

// Read is for the decompressor.
func (f *inflater) Read(p []byte) (n int, err error) {
	for len(f.input) == 0 && !f.whole {
		if f.starved = true; !f.yield(nil) {
			return 0, io.ErrClosedPipe
		}
	}
	switch {
	case len(f.input) > 0:
		n = copy(p, f.input)
		f.input = f.input[n:]
	case f.tail != "":
		n = copy(p, f.tail)
		f.tail = f.tail[n:]
	default:
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// close ends the coroutine. The inflater must not be used again.
func (f *inflater) close() {
	f.stop()
	f.input, f.next, f.yield, f.stop = nil, nil, nil, nil
	inflaters.Put(f)
}
