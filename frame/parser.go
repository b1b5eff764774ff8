package frame

import (
	"bytes"
	"slices"
	"unsafe"

	"xtomp/limits"
)

// A Parser turns a stream of bytes into frames. It gives the same frames and
// the same error however the stream is split, never goes back over earlier input to
// find a boundary, and checks limits as bytes arrive. A frame that lies whole in one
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
	// Lenient forgives three habits of clients: a NUL between frames, a
	// content-length on a frame other than SEND, and padding around the header
	// values of STOMP 1.0.
	Lenient bool

	progress
	frame   Frame
	lines   []lineSpan // the header lines found so far
	buf     []byte     // the part of the frame that came in earlier input
	decoded []byte     // holds the headers that had escapes
}

// progress is how far the parser has come in one frame. Offsets count from
// the frame's first byte, so they survive the move into Parser.buf.
type progress struct {
	state     state
	sized     bool          // a content-length says that the body takes all of bodyLimit
	irregular bool          // a line has a backslash, or is no header
	lineStart int           // where the line being read begins
	colon     int           // where its first colon is, or 0
	afterCR   int           // where the last CR ended
	headStart int           // where the headers begin
	bodyStart int           // where the body begins
	bodyLimit int           // the largest body allowed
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
	start := 0
	if p.state == betweenFrames {
		p.Reset()
		for start < len(in) && (in[start] == '\n' || in[start] == '\r' || in[start] == 0 && p.Lenient) {
			start++
		}
		if in = in[start:]; len(in) == 0 {
			return nil, start, nil
		}
		p.startFrame(in)
	}

	var n int
	var err *limits.Error
	if p.state == inBody {
		n, err = p.readBody(in, 0)
	} else {
		n, err = p.readHead(in)
	}
	if err == nil && p.InFrame() {
		return nil, start + len(in), nil
	}
	return &p.frame, start + n, err
}

// readHead continues the head, and then the body. It returns how much of in
// belongs to the frame.
func (p *Parser) readHead(in []byte) (head int, err *limits.Error) {
	if p.state == inCommand {
		err = p.scanCommand(in)
	}
	if p.state == inHeaders {
		head, err = p.scanHeaders(in)
	}
	switch {
	case err != nil:
		p.salvageHeaders(in)
		return len(in), err
	case p.state != inBody:
		p.keep(in)
		return len(in), nil
	}
	length, err := p.finishHead(p.sofar(in[:head]))
	switch end := head + length; {
	case err != nil:
		return head, err
	case len(p.buf) > 0: // the head has moved to the buffer
		body, err := p.readBody(in[head:], 0)
		return head + body, err
	case end < len(in) && in[end] == 0: // as most do, it ends where expected
		p.frame.Body, p.state = in[head:end:end], betweenFrames
		return end + 1, nil
	default:
		return p.readBody(in, head)
	}
}

// readBody continues the body at in[from]. All of in is new to the buffer.
func (p *Parser) readBody(in []byte, from int) (int, *limits.Error) {
	nul, err := p.findEnd(in[from:], len(p.buf)+from-p.bodyStart)
	switch {
	case err != nil:
		return len(in), err
	case nul < 0:
		p.keep(in)
		return len(in), nil
	}
	whole := p.sofar(in[:from+nul+1])
	p.frame.Body = slices.Clip(whole[p.bodyStart : len(whole)-1])
	p.state = betweenFrames
	return from + nul + 1, nil
}

// InFrame reports whether a frame has begun and not ended.
func (p *Parser) InFrame() bool { return p.state != betweenFrames }

// Head returns the unfinished frame, which has its headers once they are all complete.
func (p *Parser) Head() *Frame { return &p.frame }

// Retained returns the bytes of memory that the parser holds.
func (p *Parser) Retained() int {
	return int(unsafe.Sizeof(*p)) + cap(p.buf) + cap(p.decoded) +
		cap(p.lines)*int(unsafe.Sizeof(lineSpan{})) + cap(p.frame.Headers)*int(unsafe.Sizeof(Header{}))
}

// Reset forgets the current frame, and frees the memory of a large one.
// Between frames, [Parser.Next] does so too.
func (p *Parser) Reset() {
	const worthKeeping = 16 << 10
	if p.Retained() > worthKeeping {
		p.buf, p.decoded, p.lines, p.frame.Headers = nil, nil, nil, nil
	}
	p.progress = progress{}
	p.frame.Command, p.frame.Headers, p.frame.Body = "", p.frame.Headers[:0], nil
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
// with what a content-length merely announces, nor past what the body may need.
func (p *Parser) keep(in []byte) {
	moved := len(p.buf) == 0
	if need := len(p.buf) + len(in); need > cap(p.buf) {
		size := 2 * cap(p.buf)
		if p.state == inBody {
			size = min(size, p.bodyStart+p.bodyLimit+1)
		}
		p.buf, moved = append(make([]byte, 0, max(need, size)), p.buf...), true
	}
	p.buf = append(p.buf, in...)
	if moved && len(p.frame.Headers) > 0 {
		p.setHeaders(p.buf) // finished headers follow their bytes
	}
}

// finishHead checks the complete head and learns how the body will end. It
// returns the content-length, or 0 if there is none.
func (p *Parser) finishHead(head []byte) (int, *limits.Error) {
	p.setHeaders(head)
	if p.fault != nil {
		return 0, p.fault
	}
	var length int64
	for i := range p.frame.Headers { // as Get does, but a comparison with a constant needs no call
		if h := &p.frame.Headers[i]; string(h.Name) == "content-length" {
			if p.Lenient && p.frame.Command != Send {
				break
			}
			if length, p.sized = Number(h.Value); !p.sized {
				return 0, limits.BadLength.Errorf("content-length %.40q is not a plain decimal number", h.Value)
			}
			break
		}
	}
	p.bodyLimit = limits.MessageSizeCeiling
	if p.BodyLimit != nil {
		limit, err := p.BodyLimit(&p.frame)
		if err != nil {
			return 0, err
		}
		p.bodyLimit = min(limit, p.bodyLimit)
	}
	if length > int64(p.bodyLimit) {
		return 0, p.bodyTooLarge()
	}
	if p.sized {
		p.bodyLimit = int(length)
	}
	return int(length), nil
}

// findEnd returns the offset of the NUL that ends the frame, or -1 if it has
// yet to come. The body had seen bytes before this piece of it.
func (p *Parser) findEnd(piece []byte, seen int) (int, *limits.Error) {
	room := p.bodyLimit - seen
	if !p.sized {
		nul := bytes.IndexByte(piece[:min(len(piece), room+1)], 0)
		if nul < 0 && len(piece) > room {
			return -1, p.bodyTooLarge()
		}
		return nul, nil
	}
	switch {
	case len(piece) <= room:
		return -1, nil
	case piece[room] != 0:
		return -1, limits.Syntax.Errorf("no NUL follows the %d bytes that content-length announced", p.bodyLimit)
	}
	return room, nil
}

func (p *Parser) bodyTooLarge() *limits.Error {
	if c := p.frame.Command; c != Send && c != Message {
		return limits.MessageFull.Errorf("%s has no use for a body, and this one is over %d bytes", c, p.bodyLimit)
	}
	return limits.MessageFull.Errorf("the body is over the %d bytes of max_message_size", p.bodyLimit)
}

func (p *Parser) maxHeaders() int    { return capped(p.MaxHeaders, limits.HeadersCeiling) }
func (p *Parser) maxHeaderSize() int { return capped(p.MaxHeaderSize, limits.HeaderSizeCeiling) }

func capped(limit, ceiling int) int {
	if limit <= 0 {
		return ceiling
	}
	return min(limit, ceiling)
}
