package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"xtomp/frame"
)

// NATS is the core NATS protocol, where a PING asks for confirmation.
type NATS struct{ unadorned }

// Features implements [Protocol].
func (NATS) Features() Features { return Features{Name: "core NATS", Queues: true} }

// Hello implements [Protocol].
func (NATS) Hello(g Greeting) []byte {
	options := map[string]any{"verbose": false, "pedantic": false, "name": "xtomp bench"}
	if g.Login != "" || g.Passcode != "" {
		options["user"], options["pass"] = g.Login, g.Passcode
	}
	encoded, _ := json.Marshal(options) // strings and booleans always encode
	return fmt.Appendf(nil, "CONNECT %s\r\nPING\r\n", encoded)
}

// Goodbye implements [Protocol].
func (NATS) Goodbye() []byte { return []byte("PING\r\n") }

// AppendSubscribe implements [Protocol].
func (NATS) AppendSubscribe(dst []byte, s Subscription) []byte {
	group := ""
	if s.Shared {
		group = "workers "
	}
	return appendIf(s.Confirm, fmt.Appendf(dst, "SUB %s %s%s\r\n", s.Destination, group, s.ID), "PING\r\n")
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
	return appendIf(confirm, append(dst, "\r\n"...), "PING\r\n")
}

func (NATS) newDecoder(Token) decoder {
	return &sizedDecoder{protocol: "NATS", read: outlineNATS, end: "\r\n"}
}

// outlineNATS reads a line. That of a delivery is "MSG subject sid [reply-to] length".
func outlineNATS(start []byte) (outline, error) {
	o := outline{head: bytes.IndexByte(start, '\n') + 1}
	if o.head == 0 {
		return o, nil
	}
	line := bytes.TrimRight(start[:o.head], "\r\n")
	verb, rest, _ := bytes.Cut(line, []byte(" "))
	switch string(verb) {
	case "INFO", "+OK":
	case "PING":
		o.kind = ping
	case "PONG":
		o.kind = confirmation
	case "MSG":
		last := bytes.LastIndexByte(line, ' ')
		size, ok := frame.Number(line[last+1:])
		if !ok || size > largestBody {
			return o, notProtocol("NATS", line)
		}
		o.kind, o.body, o.layout.length = delivery, int(size), span{last + 1, len(line)}
		if bytes.Count(line, []byte(" ")) == 4 {
			o.layout.token = span{bytes.LastIndexByte(line[:last], ' ') + 1, last}
		}
	case "-ERR":
		return o, fmt.Errorf("the broker sent -ERR %.300q", bytes.Trim(rest, "'"))
	default:
		return o, notProtocol("NATS", line)
	}
	return o, nil
}
