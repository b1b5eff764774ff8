package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"xtomp/frame"
)

// NATS is the core NATS protocol, where a PING asks for confirmation.
type NATS struct {
	Login, Passcode string
}

// Hello implements [Protocol].
func (p NATS) Hello() []byte {
	options := map[string]any{"verbose": false, "pedantic": false, "name": "xtomp bench"}
	if p.Login != "" || p.Passcode != "" {
		options["user"], options["pass"] = p.Login, p.Passcode
	}
	encoded, _ := json.Marshal(options) // strings and booleans always encode
	return fmt.Appendf(nil, "CONNECT %s\r\nPING\r\n", encoded)
}

// Goodbye implements [Protocol].
func (NATS) Goodbye() []byte { return []byte("PING\r\n") }

// Topic implements [Protocol].
func (NATS) Topic(name string) string { return name }

// Queue implements [Protocol].
func (NATS) Queue(name string) string { return name }

// Escape implements [Protocol].
func (NATS) Escape(destination string) []byte { return []byte(destination) }

// AppendSubscribe implements [Protocol].
func (NATS) AppendSubscribe(dst []byte, s Subscription) []byte {
	group := ""
	if s.Shared {
		group = "workers "
	}
	return appendPing(fmt.Appendf(dst, "SUB %s %s%s\r\n", s.Destination, group, s.ID), s.Confirm)
}

// AppendHead implements [Protocol].
func (NATS) AppendHead(dst []byte, e Envelope) []byte {
	dst = append(append(append(dst, "PUB "...), e.To...), ' ')
	if len(e.ReplyTo) > 0 {
		dst = append(append(dst, e.ReplyTo...), ' ')
	}
	return append(strconv.AppendInt(dst, int64(e.Size), 10), "\r\n"...)
}

// AppendTail implements [Protocol].
func (NATS) AppendTail(dst []byte, confirm bool) []byte {
	return appendPing(append(dst, "\r\n"...), confirm)
}

// AppendAck implements [Protocol]. Core NATS has no acknowledgements.
func (NATS) AppendAck(dst, _ []byte) []byte { return dst }

func appendPing(dst []byte, confirm bool) []byte {
	if confirm {
		return append(dst, "PING\r\n"...)
	}
	return dst
}

func (NATS) newDecoder(Token) decoder { return &natsDecoder{} }

const (
	longestNATSLine = 64 << 10
	largestNATSBody = 64 << 20
)

type natsDecoder struct {
	buf     []byte // the frame so far
	head    int    // the length of a MSG's first line, once it is complete
	size    int    // the length of that whole MSG
	replyTo span
}

func (d *natsDecoder) busy() bool      { return len(d.buf) > 0 }
func (d *natsDecoder) trailer() string { return "\r\n" }

func (d *natsDecoder) next(in []byte) (event, int, error) {
	n := 0
	if d.head == 0 {
		if n = bytes.IndexByte(in, '\n') + 1; n == 0 {
			if d.buf = append(d.buf, in...); len(d.buf) > longestNATSLine {
				return event{}, len(in), notNATS(d.buf)
			}
			return event{}, len(in), nil
		}
		line := append(d.buf, in[:n]...)
		if !bytes.HasPrefix(line, []byte("MSG ")) {
			d.buf = line[:0]
			kind, err := natsControl(bytes.TrimSpace(line))
			return event{kind: kind}, n, err
		}
		parts := d.layout(line)
		size, ok := frame.Number(line[parts.length.from:parts.length.to])
		if !ok || size > largestNATSBody {
			return event{}, n, notNATS(line)
		}
		d.buf, d.head, d.size, d.replyTo = line, len(line), len(line)+int(size)+len("\r\n"), parts.token
	}

	end := min(len(in), n+d.size-len(d.buf))
	if d.buf = append(d.buf, in[n:end]...); len(d.buf) < d.size {
		return event{}, end, nil
	}
	whole, head := d.buf, d.head
	d.buf, d.head = d.buf[:0], 0
	body, ok := bytes.CutSuffix(whole[head:], []byte("\r\n"))
	if !ok {
		return event{}, end, notNATS(whole)
	}
	return event{kind: delivery, body: body, token: whole[d.replyTo.from:d.replyTo.to]}, end, nil
}

// layout reads "MSG subject sid [reply-to] length".
func (d *natsDecoder) layout(head []byte) (l layout) {
	line := bytes.TrimRight(head, "\r\n")
	l.length = span{bytes.LastIndexByte(line, ' ') + 1, len(line)}
	if bytes.Count(line, []byte(" ")) == 4 {
		l.token = span{bytes.LastIndexByte(line[:l.length.from-1], ' ') + 1, l.length.from - 1}
	}
	return l
}

func natsControl(line []byte) (eventKind, error) {
	verb, rest, _ := bytes.Cut(line, []byte(" "))
	switch string(verb) {
	case "INFO", "+OK":
		return nothing, nil
	case "PING":
		return ping, nil
	case "PONG":
		return confirmation, nil
	case "-ERR":
		return nothing, fmt.Errorf("the broker sent -ERR %.300q", bytes.Trim(rest, "'"))
	}
	return nothing, notNATS(line)
}

func notNATS(text []byte) error { return fmt.Errorf("the broker's answer is not NATS: %.40q", text) }
