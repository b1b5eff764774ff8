package frame

import (
	"bytes"
	"slices"

	"xtomp/limits"
)

// maxCommand is room for the longest command, with some to spare for quoting a
// wrong one.
const maxCommand = 32

// A line locates one line of a frame's head, without its EOL.
type line struct {
	start, end int
	colon      int  // the first colon; 0 for none, since a command comes first
	escaped    bool // it has a backslash
}

// notable marks the bytes that mean something in a head.
var notable = [256]bool{'\n': true, ':': true, '\\': true, 0: true}

// scanHead reads the command and header lines that in continues, and returns
// the offset at which the body starts, or len(in) if the head goes on.
func (p *Parser) scanHead(in []byte) (int, *limits.Error) {
	base := len(p.buf)
	window := p.window(in)
	for i := 0; i < len(window); i++ {
		if !notable[window[i]] {
			continue
		}
		switch window[i] {
		case 0:
			if p.state == inCommand {
				return i, unknownCommand(p.text(in, 0, base+i+1))
			}
			return i, limits.Syntax.Errorf("a NUL came before the blank line that ends the headers")
		case '\\':
			p.line.escaped = true
		case ':':
			if p.line.colon == 0 {
				p.line.colon = base + i
			}
		case '\n':
			if err := p.endLine(in, base+i); err != nil || p.state == inBody {
				return i + 1, err
			}
			window = p.window(in)
		}
	}
	switch {
	case len(window) == len(in):
		return len(in), nil
	case p.state == inCommand:
		return len(window), unknownCommand(p.text(in, 0, maxCommand))
	default:
		return len(window), p.headersTooLarge()
	}
}

// window returns as much of in as the command, or else the headers, may take.
func (p *Parser) window(in []byte) []byte {
	end := maxCommand
	if p.state != inCommand {
		// The blank line comes after headers that may take all of their limit.
		end = p.headStart + p.maxHeaderSize() + len("\r\n")
	}
	return in[:max(0, min(len(in), end-len(p.buf)))]
}

// endLine takes in the line whose LF is at the given offset.
func (p *Parser) endLine(in []byte, lf int) *limits.Error {
	l := p.line
	if l.end = lf; lf > l.start && p.text(in, lf-1, lf)[0] == '\r' {
		l.end--
	}
	switch {
	case p.state == inCommand:
		p.state, p.headStart, p.line = inHeaders, lf+1, line{start: lf + 1}
		return p.setCommand(p.text(in, 0, l.end))
	case l.end == l.start:
		p.state, p.bodyStart = inBody, lf+1
	case lf+1-p.headStart > p.maxHeaderSize():
		return p.headersTooLarge()
	case len(p.lines) == p.maxHeaders():
		return limits.HeadersFull.Errorf("the frame has more than the %d headers of max_headers", p.maxHeaders())
	case l.colon <= l.start:
		// The line is not quoted: it could be a password.
		p.postpone(limits.Syntax.Errorf("header line %d is not name:value", len(p.lines)+1))
	default:
		p.lines = append(p.lines, l)
	}
	p.line = line{start: lf + 1}
	return nil
}

// text returns a few of the frame's bytes, wherever they are now.
func (p *Parser) text(in []byte, from, to int) []byte {
	switch base := len(p.buf); {
	case from >= base:
		return in[from-base : to-base]
	case to <= base:
		return p.buf[from:to]
	default:
		return append(p.buf[from:base], in[:to-base]...)
	}
}

func (p *Parser) setCommand(name []byte) *limits.Error {
	for _, c := range commands {
		if string(name) == string(c) {
			p.frame.Command = c
			return nil
		}
	}
	// What does not even look like a command may never be followed by headers.
	if bytes.ContainsFunc(name, func(r rune) bool { return r < 'A' || r > 'Z' }) {
		return unknownCommand(name)
	}
	p.postpone(unknownCommand(name))
	return nil
}

func (p *Parser) postpone(err *limits.Error) {
	if p.fault == nil {
		p.fault = err
	}
}

// setHeaders fills in the frame's headers from the lines found in head.
func (p *Parser) setHeaders(head []byte) {
	p.frame.Headers, p.decoded = p.frame.Headers[:0], p.decoded[:0]
	for _, l := range p.lines {
		h := Header{slices.Clip(head[l.start:l.colon]), slices.Clip(head[l.colon+1 : l.end])}
		if l.escaped {
			h = p.unescape(h)
		}
		p.frame.Headers = append(p.frame.Headers, h)
	}
}

func (p *Parser) unescape(h Header) Header {
	v := p.frame.Command.dialect(p.Version)
	if v == V10 {
		return h
	}
	start := len(p.decoded)
	text, nameOK := appendUnescaped(p.decoded, h.Name, v)
	middle := len(text)
	text, valueOK := appendUnescaped(text, h.Value, v)
	if !nameOK || !valueOK {
		p.postpone(limits.Syntax.Errorf("header %.40q has an escape that STOMP %v does not define", h.Name, v))
		return h
	}
	p.decoded = text
	return Header{slices.Clip(text[start:middle]), slices.Clip(text[middle:])}
}

// salvageHeaders gives a frame that failed before its blank line the headers
// it had, and a receipt that lies further on in the input at hand.
func (p *Parser) salvageHeaders(in []byte) {
	head := p.sofar(in)
	p.setHeaders(head)
	rest, _, _ := bytes.Cut(head[p.line.start:], []byte{0})
	for text := range bytes.Lines(rest) {
		text, whole := bytes.CutSuffix(text, []byte("\n"))
		text = bytes.TrimSuffix(text, []byte("\r"))
		if !whole || len(text) == 0 {
			return
		}
		if name, value, _ := bytes.Cut(text, []byte(":")); string(name) == "receipt" {
			p.frame.Headers = append(p.frame.Headers, p.unescape(Header{name, value}))
			return
		}
	}
}

func (p *Parser) headersTooLarge() *limits.Error {
	return limits.HeadersFull.Errorf("the headers are over the %d bytes of max_header_size", p.maxHeaderSize())
}

func unknownCommand(name []byte) *limits.Error {
	return limits.Syntax.Errorf("unknown command %q", name)
}
