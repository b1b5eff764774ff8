package frame

import (
	"bytes"
	"slices"

	"xtomp/limits"
)

// maxCommand is room for the longest command, with some to spare for quoting a
// wrong one.
const maxCommand = 32

// A lineSpan locates one header line in its frame, without its EOL. Its colon
// is 0 if it has none.
type lineSpan struct{ start, colon, end int32 }

// startFrame takes the frequent commands without a search.
func (p *Parser) startFrame(in []byte) {
	switch {
	case len(in) >= 5 && string(in[:5]) == "SEND\n":
		p.startHeaders(Send, 5)
	case len(in) >= 4 && string(in[:4]) == "ACK\n":
		p.startHeaders(Ack, 4)
	default:
		p.state = inCommand
	}
}

// scanCommand looks for the end of the command line that in continues.
func (p *Parser) scanCommand(in []byte) *limits.Error {
	base, window := len(p.buf), p.window(in, maxCommand)
	i := bytes.IndexAny(window, "\n\x00")
	switch {
	case i < 0 && len(window) == len(in):
		return nil
	case i < 0:
		return unknownCommand(p.text(in, maxCommand))
	case in[i] == 0:
		return unknownCommand(p.text(in, base+i+1))
	}
	name := bytes.TrimSuffix(p.text(in, base+i), []byte("\r"))
	command := commandNamed(name)
	if command == "" {
		// What does not even look like a command may never be followed by headers.
		if bytes.ContainsFunc(name, func(r rune) bool { return r < 'A' || r > 'Z' }) {
			return unknownCommand(name)
		}
		p.postpone(unknownCommand(name))
	}
	p.startHeaders(command, base+i+1)
	return nil
}

func (p *Parser) startHeaders(command Command, at int) {
	p.frame.Command, p.state, p.headStart, p.lineStart = command, inHeaders, at, at
}

// scanHeaders finds the header lines that in continues, and returns the offset
// at which the body starts, or len(in) if the headers go on.
func (p *Parser) scanHeaders(in []byte) (int, *limits.Error) {
	// The blank line comes after headers that may take all of their limit.
	base, limit := len(p.buf), p.headStart+p.maxHeaderSize()
	window := p.window(in, limit+len("\r\n"))
	for i := max(0, p.headStart-base); i < len(window); i += wordSize {
		for m := marksOf(wordAt(window, i)); m != 0; m = m.rest() {
			j := i + m.first()
			switch at := base + j; window[j] {
			case ':':
				if p.colon == 0 {
					p.colon = at
				}
			case '\\':
				p.irregular = true
			case '\r':
				p.afterCR = at + 1
			case 0:
				return j, limits.Syntax.Errorf("a NUL came before the blank line that ends the headers")
			case '\n':
				end := at
				if p.afterCR == at {
					end--
				}
				switch {
				case end == p.lineStart:
					p.state, p.bodyStart = inBody, at+1
					return j + 1, nil
				case at >= limit:
					return j, p.headersTooLarge()
				case len(p.lines) == p.maxHeaders():
					return j, p.tooManyHeaders()
				}
				p.lines = append(p.lines, lineSpan{int32(p.lineStart), int32(p.colon), int32(end)})
				p.lineStart, p.colon = at+1, 0
			}
		}
	}
	if len(window) < len(in) {
		return len(window), p.headersTooLarge()
	}
	return len(in), nil
}

// window returns as much of in as lies before an offset in the frame.
func (p *Parser) window(in []byte, end int) []byte {
	return in[:max(0, min(len(in), end-len(p.buf)))]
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

func (p *Parser) postpone(err *limits.Error) {
	if p.fault == nil {
		p.fault = err
	}
}

// setHeaders fills in the frame's headers from the lines found in head.
func (p *Parser) setHeaders(head []byte) {
	if cap(p.frame.Headers) < len(p.lines) {
		p.frame.Headers = make([]Header, cap(p.lines))
	}
	headers := p.frame.Headers[:len(p.lines)]
	for i, l := range p.lines {
		if l.colon > l.start {
			h := &headers[i]
			h.Name, h.Value = head[l.start:l.colon:l.colon], head[l.colon+1:l.end:l.end]
		} else {
			headers[i] = Header{}
			p.irregular = true
		}
	}
	if p.frame.Headers = headers; p.irregular {
		p.mendHeaders()
	}
	if p.Lenient && p.speaks10() {
		for i := range p.frame.Headers {
			h := &p.frame.Headers[i]
			h.Value = bytes.Trim(h.Value, padding)
		}
	}
}

// padding is what clients of STOMP 1.0 put around a value.
const padding = " \t"

// speaks10 reports whether the frame is from a client of STOMP 1.0. A CONNECT
// comes before a version is agreed, so it tells by what it offers.
func (p *Parser) speaks10() bool {
	if p.frame.Command != Connect {
		return p.Version == V10
	}
	offer, present := p.frame.Get("accept-version")
	return !present || string(bytes.Trim(offer, padding)) == V10.String()
}

// mendHeaders drops the lines that are no headers, and reads the escapes.
func (p *Parser) mendHeaders() {
	nameless := func(h Header) bool { return h.Name == nil }
	if i := slices.IndexFunc(p.frame.Headers, nameless); i >= 0 {
		// The line is not quoted: it could be a password.
		p.postpone(limits.Syntax.Errorf("header line %d is not name:value", i+1))
		p.frame.Headers = slices.DeleteFunc(p.frame.Headers, nameless)
	}
	p.decoded = p.decoded[:0]
	for i, h := range p.frame.Headers {
		p.frame.Headers[i] = p.unescape(h)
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
	p.decoded = p.decoded[:0]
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

func (p *Parser) tooManyHeaders() *limits.Error {
	return limits.HeadersFull.Errorf("the frame has more than the %d headers of max_headers", p.maxHeaders())
}

func unknownCommand(name []byte) *limits.Error {
	return limits.Syntax.Errorf("unknown command %q", name)
}
