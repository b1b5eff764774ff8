package pipe

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"xtomp/limits"
)

// maxLine has room for the largest message in base64.
const maxLine = 2 * limits.MessageSizeCeiling

// A lineReader reads lines without their LF or CRLF. A byte order mark is
// obeyed and dropped, and all other bytes pass as they are.
type lineReader struct {
	in   *bufio.Reader
	line []byte
	done bool // a terminal reports its end only once
}

func newLineReader(r io.Reader) (*lineReader, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	first, err := in.Peek(1)
	if errors.Is(err, io.EOF) {
		return &lineReader{done: true}, nil
	} else if err != nil {
		return nil, err
	}
	// Looking for a mark waits for three bytes, which would hold up a short line.
	if first[0] >= 0xef {
		in = bufio.NewReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	}
	return &lineReader{in: in}, nil
}

// next returns a line that is valid until the next call, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	for r.line = r.line[:0]; !r.done; {
		piece, err := r.in.ReadSlice('\n')
		r.line = append(r.line, piece...)
		switch {
		case len(r.line) > maxLine:
			return nil, fmt.Errorf("the line is over %d bytes", maxLine)
		case err == nil:
			return bytes.TrimSuffix(r.line[:len(r.line)-1], []byte("\r")), nil
		case errors.Is(err, io.EOF):
			r.done = true
		case !errors.Is(err, bufio.ErrBufferFull):
			return nil, err
		}
	}
	if len(r.line) == 0 {
		return nil, io.EOF
	}
	return bytes.TrimSuffix(r.line, []byte("\r")), nil
}
