package wire

import (
	"bytes"
	"fmt"
	"strconv"

	"xtomp/frame"
)

// Redis is Redis's pub/sub, at its cheapest for the server. Replies are turned
// off, so that a PUBLISH is no more answered than a SEND is, and turned on for a
// moment to ask for confirmation. RESP3 lets a subscriber publish too.
type Redis struct{ unadorned }

const redisConfirm = "CLIENT REPLY ON\r\nCLIENT REPLY OFF\r\n"

// Features implements [Protocol].
func (Redis) Features() Features { return Features{Name: "Redis pub/sub"} }

// Hello implements [Protocol].
func (Redis) Hello(Greeting) []byte { return []byte("CLIENT REPLY OFF\r\nHELLO 3\r\n" + redisConfirm) }

// Goodbye implements [Protocol].
func (Redis) Goodbye() []byte { return []byte(redisConfirm) }

// AppendSubscribe implements [Protocol].
func (Redis) AppendSubscribe(dst []byte, s Subscription) []byte {
	dst = fmt.Appendf(dst, "*2\r\n$9\r\nSUBSCRIBE\r\n$%d\r\n%s\r\n", len(s.Destination), s.Destination)
	return appendIf(s.Confirm, dst, redisConfirm)
}

// AppendHead implements [Protocol].
func (Redis) AppendHead(dst []byte, e Envelope) []byte {
	dst = strconv.AppendInt(append(dst, "*3\r\n$7\r\nPUBLISH\r\n$"...), int64(len(e.To)), 10)
	dst = append(append(append(dst, "\r\n"...), e.To...), "\r\n$"...)
	return append(strconv.AppendInt(dst, int64(e.Size), 10), "\r\n"...)
}

// AppendTail implements [Protocol].
func (Redis) AppendTail(dst []byte, confirm bool) []byte {
	return appendIf(confirm, append(dst, "\r\n"...), redisConfirm)
}

func (Redis) newDecoder(Token) decoder {
	return &sizedDecoder{protocol: "RESP3", read: outlineRedis, end: "\r\n"}
}

// outlineRedis reads a status line or a push. A push's head is six lines: the
// count of its parts, two lines each for its kind and its channel, and then
// either the length of a message or the count that answers SUBSCRIBE.
func outlineRedis(start []byte) (outline, error) {
	const pushLines = 6
	at, lines := 0, 0
	for line := range bytes.Lines(start) {
		text, whole := bytes.CutSuffix(line, []byte("\r\n"))
		from := at
		at, lines = at+len(line), lines+1
		switch {
		case !whole:
		case start[0] == '+':
			return outline{kind: confirmation, head: at}, nil
		case start[0] == '-':
			return outline{}, fmt.Errorf("the broker sent the error %.300q", text[1:])
		case start[0] != '>':
			return outline{}, notProtocol("RESP3", start)
		case lines < pushLines:
		case line[0] == ':':
			return outline{head: at}, nil
		default:
			size, ok := frame.Number(bytes.TrimPrefix(text, []byte("$")))
			if !ok || size > largestBody {
				return outline{}, notProtocol("RESP3", start)
			}
			return outline{kind: delivery, head: at, body: int(size), layout: layout{length: span{from, at}}}, nil
		}
	}
	return outline{}, nil
}
