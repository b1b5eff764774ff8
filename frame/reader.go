package frame

import (
	"errors"
	"io"
)

// A Reader reads frames from a stream, such as a client's connection to a broker.
type Reader struct {
	// Parser has the version and the limits, which may change between frames.
	Parser Parser

	source      io.Reader
	buf, unread []byte
	sourceErr   error // came with the bytes in unread, and is reported after them
	syntaxErr   error
}

// NewReader returns a reader of STOMP 1.2. It reads ahead, so nothing else may read r.
func NewReader(r io.Reader) *Reader { return &Reader{source: r, buf: make([]byte, 16<<10)} }

// Read returns the next frame, which is the caller's to keep. It skips heart-beats.
//
// The error is [io.EOF] if the stream ends between frames, and
// [io.ErrUnexpectedEOF] if it ends inside one. A faulty frame is a *limits.Error,
// and so is every Read after it. After an error of the stream's own, such as a
// deadline, Read may be called again and loses nothing.
func (r *Reader) Read() (*Frame, error) {
	for r.syntaxErr == nil {
		if len(r.unread) == 0 {
			if err := r.fill(); err != nil {
				return nil, err
			}
			continue
		}
		f, n, err := r.Parser.Next(r.unread)
		r.unread = r.unread[n:]
		if err != nil {
			r.syntaxErr = err
		} else if f != nil {
			return f.Clone(), nil
		}
	}
	return nil, r.syntaxErr
}

func (r *Reader) fill() error {
	if err := r.sourceErr; err != nil {
		r.sourceErr = nil
		if errors.Is(err, io.EOF) && r.Parser.InFrame() {
			return io.ErrUnexpectedEOF
		}
		return err
	}
	n, err := r.source.Read(r.buf)
	r.unread, r.sourceErr = r.buf[:n], err
	return nil
}
