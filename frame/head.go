package frame

import (
	"bytes"
	"slices"

	"xtomp/limits"
)

// maxCommand is room for the longest command, with some to spare for quoting a
// wrong one.
const maxCommand = 32

// A lineSpan locates one header line in its frame, without its EOL.
type lineSpan struct{ start, end int }

// scanHead finds the command and header lines that in continues, and returns
// the offset at which the body starts, or len(in) if the head goes on.
func (p *Parser) scanHead(in []byte) (int, *limits.Error) {
	base, i := len(p.buf), 0
	if p.state == inCommand {
		window := p.window(in, maxCommand)
		for i < len(window) && window[i] != '\n' && window[i] != 0 {
			i++
		}
		switch {
		case i == len(in):
			return i, nil
		case i == len(window):
			return i, unknownCommand(p.text(in, maxCommand))
		case in[i] == 0:
			return i, unknownCommand(p.text(in, base+i+1))
		}
		if err := p.setCommand(p.text(in, p.lineEnd(in, i))); err != nil {
			return i, err
		}
		i++
		p.state, p.headStart, p.lineStart = inHeaders, base+i, base+i
	}

	// The blank line comes after headers that may take all of their limit.
	window := p.window(in, p.headStart+p.maxHeaderSize()+len("\r\n"))
	nul := bytes.IndexByte(window, 0)
	if nul >= 0 {
		window = window[:nul]
	}
	for i < len(window) {
		n := 0
		if window[i] != '\n' { // the blank line needs no search
			if n = bytes.IndexByte(window[i:], '\n'); n < 0 {
				break
			}
		}
		l := lineSpan{p.lineStart, p.lineEnd(in, i+n)}
		i += n + 1
		switch {
		case l.end == l.start:
			p.state, p.bodyStart = inBody, base+i
			return i, nil
		case base+i-p.headStart > p.maxHeaderSize():
			return i, p.headersTooLarge()
		case len(p.lines) == p.maxHeaders():
			return i, limits.HeadersFull.Errorf("the frame has more than the %d headers of max_headers", p.maxHeaders())
		}
		p.lines, p.lineStart = append(p.lines, l), base+i
	}
	switch {
	case nul >= 0:
		return nul, limits.Syntax.Errorf("a NUL came before the blank line that ends the headers")
	case len(window) < len(in):
		return len(window), p.headersTooLarge()
	default:
		return len(in), nil
	}
}

// window returns as much of in as lies before an offset in the frame.
func (p *Parser) window(in []byte, end int) []byte {
	return in[:max(0, min(len(in), end-len(p.buf)))]
}

// lineEnd returns where in the frame the EOL starts whose LF is in[lf]. A frame
// never starts with an EOL, so there is a byte before it.
func (p *Parser) lineEnd(in []byte, lf int) int {
	if lf > 0 && in[lf-1] == '\r' || lf == 0 && p.buf[len(p.buf)-1] == '\r' {
		lf--
	}
	return len(p.buf) + lf
}

// text returns the first few bytes of the frame, wherever they are now.
func (p *Parser) text(in []byte, n int) []byte {
	switch base := len(p.buf); {
	case base == 0:
		return in[:n]
	case n <= base:
		return p.buf[:n]
	default:
		return append(p.buf[:base], in[:n-base]...)
	}
}

func (p *Parser) setCommand(name []byte) *limits.Error {
	if p.frame.Command = commandNamed(name); p.frame.Command != "" {
		return nil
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
	headers := p.frame.Headers[:0]
	for i, l := range p.lines {
		text := head[l.start:l.end:l.end]
		colon := bytes.IndexByte(text, ':')
		if colon <= 0 {
			// The line is not quoted: it could be a password.
			p.postpone(limits.Syntax.Errorf("header line %d is not name:value", i+1))
			continue
		}
		headers = append(headers, Header{text[:colon:colon], text[colon+1:]})
	}
	p.frame.Headers, p.decoded = headers, p.decoded[:0]
	if bytes.IndexByte(head[:p.lineStart], '\\') >= 0 {
		for i, h := range headers {
			headers[i] = p.unescape(h)
		}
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
	rest, _, _ := bytes.Cut(head[p.lineStart:], []byte{0})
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
