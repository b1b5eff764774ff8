package wire

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"xtomp/frame"
)

// STOMP is STOMP 1.2, with the destination names that most brokers share.
type STOMP struct{}

// Features implements [Protocol].
func (STOMP) Features() Features { return Features{Name: "STOMP", STOMP: true, Queues: true} }

// Hello implements [Protocol].
func (STOMP) Hello(g Greeting) []byte {
	f := frame.Frame{Command: frame.Connect}
	f.Add("accept-version", "1.2").Add("host", g.Host).Add("heart-beat", fmt.Sprintf("%d,%[1]d", g.HeartBeat.Milliseconds()))
	if g.Login != "" || g.Passcode != "" {
		f.Add("login", g.Login).Add("passcode", g.Passcode)
	}
	return f.Append(nil, frame.V12)
}

// Goodbye implements [Protocol].
func (STOMP) Goodbye() []byte { return []byte("DISCONNECT\nreceipt:bye\n\n\x00") }

// Topic implements [Protocol].
func (STOMP) Topic(name string) string { return "/topic/" + name }

// Queue implements [Protocol].
func (STOMP) Queue(name string) string { return "/queue/" + name }

// Escape implements [Protocol].
func (STOMP) Escape(destination string) []byte {
	line := frame.Header{Value: []byte(destination)}.Append(nil, frame.V12)
	return line[len(":") : len(line)-len("\n")]
}

// AppendSubscribe implements [Protocol].
func (STOMP) AppendSubscribe(dst []byte, s Subscription) []byte {
	// The first of two headers counts, so the caller's beat those below.
	f := frame.Frame{Command: frame.Subscribe, Headers: slices.Clone(s.Headers)}
	f.Add("id", s.ID).Add("destination", s.Destination)
	if s.Prefetch > 0 {
		n := strconv.Itoa(s.Prefetch)
		f.Add("ack", "client-individual").Add("prefetch-count", n).Add("activemq.prefetchSize", n)
	}
	if s.Confirm {
		f.Add("receipt", "subscribed")
	}
	return f.Append(dst, frame.V12)
}

// AppendRoute implements [Protocol].
func (STOMP) AppendRoute(dst, _ []byte) []byte { return dst }

// AppendHead implements [Protocol].
func (STOMP) AppendHead(dst []byte, e Envelope) []byte {
	dst = append(append(dst, "SEND\ndestination:"...), e.To...)
	if len(e.ReplyTo) > 0 {
		dst = append(append(dst, "\nreply-to:"...), e.ReplyTo...)
	}
	dst = appendIf(e.Confirm, append(dst, '\n'), "receipt:sent\n")
	for _, h := range e.Headers {
		dst = h.Append(dst, frame.V12)
	}
	dst = strconv.AppendInt(append(dst, "content-length:"...), int64(e.Size), 10)
	return append(dst, "\n\n"...)
}

// AppendTail implements [Protocol].
func (STOMP) AppendTail(dst []byte, _ bool) []byte { return append(dst, 0) }

// AppendAck implements [Protocol].
func (STOMP) AppendAck(dst, id []byte) []byte {
	return append(append(append(dst, "ACK\nid:"...), id...), "\n\n\x00"...)
}

func (STOMP) newDecoder(want Token) decoder { return &stompDecoder{want: want} }

type stompDecoder struct {
	parser frame.Parser
	want   Token
	token  []byte
}

func (d *stompDecoder) busy() bool      { return d.parser.InFrame() }
func (d *stompDecoder) trailer() string { return "\x00" }

func (d *stompDecoder) next(in []byte) (event, int, error) {
	f, n, fault := d.parser.Next(in)
	switch {
	case fault != nil:
		return event{}, n, fmt.Errorf("the broker's answer is not STOMP: %s", fault.Cause)
	case f == nil:
		return event{}, n, nil
	case f.Command == frame.Error:
		word, _ := f.Get("message")
		return event{}, n, fmt.Errorf("the broker sent ERROR %.100q: %.300q", word, bytes.TrimSpace(f.Body))
	case f.Command != frame.Message:
		return event{kind: confirmation}, n, nil
	case d.want == NoToken:
		return event{kind: delivery, body: f.Body}, n, nil
	}
	value, ok := f.Get(string(d.want))
	if !ok {
		return event{}, n, fmt.Errorf("a MESSAGE lacks its %s header", d.want)
	}
	// Tokens go back to the broker as they came, so the escapes are put back.
	d.token = frame.Header{Value: value}.Append(d.token[:0], frame.V12)
	return event{kind: delivery, body: f.Body, token: d.token[len(":") : len(d.token)-len("\n")]}, n, nil
}

func (d *stompDecoder) layout(head []byte) layout {
	return layout{token: findHeader(head, string(d.want)), length: findHeader(head, "content-length"), id: findHeader(head, "message-id")}
}

// findHeader returns where the first header with this name has its value.
func findHeader(head []byte, name string) span {
	at := 0
	for line := range bytes.Lines(head) {
		if key, value, ok := bytes.Cut(line, []byte(":")); ok && string(key) == name {
			from := at + len(key) + 1
			return span{from, from + len(bytes.TrimRight(value, "\r\n"))}
		}
		at += len(line)
	}
	return span{}
}

// Bare is what the bare write loop understands. Its publisher writes finished
// MESSAGE frames, as long as xtomp's, which the loop passes on unread.
type Bare struct{ STOMP }

// Features implements [Protocol].
func (Bare) Features() Features { return Features{Name: "the bare write loop"} }

// Hello implements [Protocol].
func (Bare) Hello(Greeting) []byte { return []byte("C") }

// AppendSubscribe implements [Protocol].
func (Bare) AppendSubscribe(dst []byte, _ Subscription) []byte { return append(dst, 'S') }

// AppendHead implements [Protocol].
func (Bare) AppendHead(dst []byte, e Envelope) []byte {
	return fmt.Appendf(dst, "MESSAGE\nsubscription:0\nmessage-id:100000\ndestination:%s\ncontent-length:%d\n\n", e.To, e.Size)
}
