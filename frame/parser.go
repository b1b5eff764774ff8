package frame

import (
	"bytes"
	"cmp"
	"unsafe"

	"xtomp/limits"
)

// A Parser turns a stream of bytes into frames. It gives the same frames and
// the same error however the stream is split, looks at no byte twice to find a
// boundary, and checks limits as bytes arrive. A frame that lies whole in one
// piece of input is not copied.
//
// The zero value reads STOMP 1.2 up to the ceilings of package limits. The
// exported fields may change between frames.
type Parser struct {
	// Version decides which escapes are read.
	Version Version
	// MaxHeaders and MaxHeaderSize bound the headers of a frame.
	MaxHeaders, MaxHeaderSize int
	// BodyLimit, if set, sees each frame as soon as its headers are complete.
	// It returns the size that the body may have, or refuses the frame.
	BodyLimit func(head *Frame) (int, *limits.Error)

	progress
	frame   Frame
	lines   []line // the header lines found so far
	buf     []byte // the part of the frame that came in earlier input
	decoded []byte // holds the headers that had escapes
}

// progress is how far the parser has come in one frame. Offsets count from
// the frame's first byte, so they survive the move into Parser.buf.
type progress struct {
	state     state
	line      line          // the line being read
	headStart int           // where the headers begin
	bodyStart int           // where the body begins
	bodyLimit int           // the largest body allowed
	length    int           // the content-length, or -1
	fault     *limits.Error // reported after the headers, so that its ERROR can name the receipt
}

type state uint8

const (
	betweenFrames state = iota
	inCommand
	inHeaders
	inBody
)

// Next consumes input up to the end of one frame and returns the frame with
// the number of bytes consumed. If the input ends first, it consumes all of it
// and returns no frame.
//
// The frame may point into the input and into the parser, so it is valid until
// either is used again. An error comes with what could be read of the faulty
// frame's headers, and the parser must then be [Parser.Reset].
func (p *Parser) Next(in []byte) (*Frame, int, *limits.Error) {
	skipped := 0
	if p.state == betweenFrames {
		for skipped < len(in) && (in[skipped] == '\n' || in[skipped] == '\r') {
			skipped++
		}
		if in = in[skipped:]; len(in) == 0 {
			return nil, skipped, nil
		}
		p.Reset()
		p.state = inCommand
	}

	n := 0
	if p.state != inBody {
		var err *limits.Error
		if n, err = p.scanHead(in); err != nil {
			p.salvageHeaders(in)
			return &p.frame, skipped + len(in), err
		}
		if p.state != inBody {
			p.keep(in)
			return nil, skipped + len(in), nil
		}
		if err = p.finishHead(p.sofar(in[:n])); err != nil {
			return &p.frame, skipped + n, err
		}
		if len(p.buf) > 0 {
			skipped, in, n = skipped+n, in[n:], 0
		}
	}

	end, complete, err := p.scanBody(in, n)
	switch {
	case err != nil:
		return &p.frame, skipped + end, err
	case !complete:
		p.keep(in)
		return nil, skipped + len(in), nil
	}
	whole := p.sofar(in[:end])
	p.frame.Body = whole[p.bodyStart : len(whole)-1]
	p.state = betweenFrames
	return &p.frame, skipped + end, nil
}

// InFrame reports whether a frame has begun and not ended.
func (p *Parser) InFrame() bool { return p.state != betweenFrames }

// Retained returns the bytes of memory that the parser holds.
func (p *Parser) Retained() int {
	return int(unsafe.Sizeof(*p)) + cap(p.buf) + cap(p.decoded) +
		cap(p.lines)*int(unsafe.Sizeof(line{})) + cap(p.frame.Headers)*int(unsafe.Sizeof(Header{}))
}

// Reset forgets the current frame, and frees the memory of a large one.
func (p *Parser) Reset() {
	const worthKeeping = 16 << 10
	if cap(p.buf) > worthKeeping {
		p.buf, p.frame.Headers = nil, nil
	}
	p.progress = progress{}
	p.frame = Frame{Headers: p.frame.Headers[:0]}
	p.lines, p.buf = p.lines[:0], p.buf[:0]
}

// sofar returns the frame's bytes up to the end of in, copying only if the
// frame began in earlier input.
func (p *Parser) sofar(in []byte) []byte {
	if len(p.buf) == 0 {
		return in
	}
	p.keep(in)
	return p.buf
}

// keep adds in to the buffer. The buffer grows with what has arrived, never
// with what a content-length merely announces.
func (p *Parser) keep(in []byte) {
	need := len(p.buf) + len(in)
	if need <= cap(p.buf) {
		moved := len(p.buf) == 0
		p.buf = append(p.buf, in...)
		if moved {
			p.repoint()
		}
		return
	}
	size := max(need, 2*cap(p.buf))
	if p.state == inBody && p.length >= 0 {
		size = max(need, min(size, p.bodyStart+p.length+1))
	}
	p.buf = append(append(make([]byte, 0, size), p.buf...), in...)
	p.repoint()
}

// repoint makes finished headers follow their bytes into a new buffer.
func (p *Parser) repoint() {
	if p.state == inBody && len(p.frame.Headers) > 0 {
		p.setHeaders(p.buf)
	}
}

// finishHead checks the complete head and learns how the body will end.
func (p *Parser) finishHead(head []byte) *limits.Error {
	p.setHeaders(head)
	if p.fault != nil {
		return p.fault
	}
	p.length, p.bodyLimit = -1, limits.MessageSizeCeiling
	if value, ok := p.frame.Get("content-length"); ok {
		length, ok := Number(value)
		if !ok {
			return limits.BadLength.Errorf("content-length %.40q is not a plain decimal number", value)
		}
		p.length = int(min(length, limits.MessageSizeCeiling+1))
	}
	if p.BodyLimit != nil {
		limit, err := p.BodyLimit(&p.frame)
		if err != nil {
			return err
		}
		p.bodyLimit = min(limit, p.bodyLimit)
	}
	if p.length > p.bodyLimit {
		return p.bodyTooLarge()
	}
	return nil
}

// scanBody looks for the frame's NUL in in[from:], and returns the offset past it.
func (p *Parser) scanBody(in []byte, from int) (end int, complete bool, err *limits.Error) {
	seen := len(p.buf) + from - p.bodyStart
	if p.length >= 0 {
		nul := from + p.length - seen
		if nul >= len(in) {
			return len(in), false, nil
		}
		if in[nul] != 0 {
			return nul, false, limits.Syntax.Errorf("no NUL follows the %d bytes that content-length announced", p.length)
		}
		return nul + 1, true, nil
	}
	room := p.bodyLimit - seen
	if i := bytes.IndexByte(in[from:min(len(in), from+room+1)], 0); i >= 0 {
		return from + i + 1, true, nil
	}
	if len(in)-from > room {
		return len(in), false, p.bodyTooLarge()
	}
	return len(in), false, nil
}

func (p *Parser) bodyTooLarge() *limits.Error {
	return limits.MessageFull.Errorf("the body is over the %d bytes of max_message_size", p.bodyLimit)
}

func (p *Parser) maxHeaders() int    { return cmp.Or(p.MaxHeaders, limits.HeadersCeiling) }
func (p *Parser) maxHeaderSize() int { return cmp.Or(p.MaxHeaderSize, limits.HeaderSizeCeiling) }
