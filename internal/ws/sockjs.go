package ws

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// SockJS puts frames of its own in WebSocket's text messages. The server sends
// "o" first, then "a" with a JSON array of strings for data, "h" as a heart-beat
// and "c" to close. The client sends bare arrays of strings.
const (
	sockJSOpen = "\x81\x01o"
	// SockJSBeat is SockJS's heart-beat, ready for the wire.
	SockJSBeat = "\x81\x01h"
	// SockJSBeatInterval is how often SockJS's own servers send it.
	SockJSBeatInterval = 25 * time.Second
	// SockJSStart and SockJSEnd go around the result of [AppendEscaped].
	SockJSStart = `a["`
	SockJSEnd   = `"]`
)

// An endpoint is what a path means to SockJS.
type endpoint uint8

const (
	notSockJS      endpoint = iota
	sockJSInfo              // PREFIX/info
	sockJSSocket            // PREFIX/SERVER/SESSION/websocket
	sockJSFallback          // another transport in the place of websocket
)

func (s *Site) sockJSEndpoint(path string) endpoint {
	found := notSockJS
	for _, prefix := range s.SockJS {
		rest, under := strings.CutPrefix(path, strings.TrimRight(prefix, "/")+"/")
		switch transport := under && strings.Count(rest, "/") == 2; {
		case under && rest == "info":
			return sockJSInfo
		case transport && strings.HasSuffix(rest, "/websocket"):
			return sockJSSocket
		case transport:
			found = sockJSFallback
		}
	}
	return found
}

// sockJSInfo answers the request that SockJS's client begins with. It comes with
// credentials, so a browser wants its own origin in the answer, and not "*".
func (s *Site) sockJSInfo(r *request) Answer {
	if refusal, ok := s.checkOrigin(r); !ok {
		return refusal
	}
	headers := []string{"Cache-Control: no-store", "Vary: Origin", "Access-Control-Allow-Credentials: true", "Access-Control-Allow-Methods: OPTIONS, GET"}
	for _, echo := range [][2]string{{"Origin", "Origin"}, {"Access-Control-Request-Headers", "Headers"}} {
		if value := r.get(echo[0]); value != "" && !strings.ContainsFunc(value, unicode.IsControl) {
			headers = append(headers, "Access-Control-Allow-"+echo[1]+": "+value)
		}
	}
	body := fmt.Sprintf(`{"websocket":true,"origins":["*:*"],"cookie_needed":false,"entropy":%d}`, rand.Uint32())
	return Answer{Outcome: Answered, Reply: r.respond(http.StatusOK, "application/json; charset=utf-8", body, headers...)}
}

// AppendEscaped appends text as it must be written inside a JSON string. Each
// byte that is not UTF-8 becomes a question mark, which keeps the text's length.
func AppendEscaped(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	for len(text) > 0 {
		c, size := text[0], 1
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, '\\', 'n')
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		case c < utf8.RuneSelf:
			dst = append(dst, c)
		default:
			if _, size = utf8.DecodeRune(text); size == 1 {
				dst = append(dst, '?')
			} else {
				dst = append(dst, text[:size]...)
			}
		}
		text = text[size:]
	}
	return dst
}

// AppendSockJSClose appends SockJS's last frame, which goes before WebSocket's.
func AppendSockJSClose(dst []byte, code uint16, reason string) []byte {
	text := fmt.Appendf(nil, `c[%d,"%s"]`, code, AppendEscaped(nil, []byte(reason)))
	return append(AppendHeader(dst, true, len(text)), text...)
}

// An unquoter joins the contents of the JSON strings in a stream that comes in
// pieces. With encoding/json a whole message would have to be kept before any
// limit could be applied to the frames in it.
type unquoter struct {
	unit  uint16 // the digits of a \u escape so far
	high  uint16 // the first half of a surrogate pair, while the second is awaited
	state uint8
}

// The states of an unquoter. In a \u escape it is inUnit plus the digits read.
const (
	betweenStrings = iota
	inString
	inEscape
	inUnit
)

// unquote appends what a piece holds, and reports whether it was valid to its end.
func (u *unquoter) unquote(dst, piece []byte) (_ []byte, ok bool) {
	for len(piece) > 0 {
		c := piece[0]
		if u.state == inString && c != '\\' {
			plain := piece
			if end := bytes.IndexAny(piece, `"\`); end >= 0 {
				plain = piece[:end]
			}
			if dst = append(u.endPair(dst), plain...); len(plain) > 0 {
				piece = piece[len(plain):]
				continue
			}
		}
		if dst, ok = u.step(dst, c); !ok {
			return dst, false
		}
		piece = piece[1:]
	}
	return dst, true
}

// step takes one byte that does not stand for itself.
func (u *unquoter) step(dst []byte, c byte) (_ []byte, ok bool) {
	switch {
	case u.state == betweenStrings && c == '"':
		u.state = inString
	case u.state == betweenStrings:
		return dst, strings.IndexByte("[], \t\r\n", c) >= 0
	case u.state == inString && c == '"':
		u.state = betweenStrings
	case u.state == inString:
		u.state = inEscape
	case u.state == inEscape && c == 'u':
		u.state = inUnit
	case u.state == inEscape:
		i := strings.IndexByte(`"\/bfnrt`, c)
		if i < 0 {
			return dst, false
		}
		dst, u.state = append(u.endPair(dst), "\"\\/\b\f\n\r\t"[i]), inString
	default:
		digit := strings.IndexRune("0123456789abcdef", unicode.ToLower(rune(c)))
		if digit < 0 {
			return dst, false
		}
		if u.unit, u.state = u.unit<<4|uint16(digit), u.state+1; u.state == inUnit+4 {
			dst, u.state = u.endUnit(dst), inString
		}
	}
	return dst, true
}

func (u *unquoter) endUnit(dst []byte) []byte {
	if r := utf16.DecodeRune(rune(u.high), rune(u.unit)); r != unicode.ReplacementChar {
		u.high = 0
		return utf8.AppendRune(dst, r)
	}
	if dst = u.endPair(dst); utf16.IsSurrogate(rune(u.unit)) {
		u.high = u.unit
		return dst
	}
	return utf8.AppendRune(dst, rune(u.unit))
}

// endPair gives up on a surrogate's other half, as a browser's encoder does.
func (u *unquoter) endPair(dst []byte) []byte {
	if u.high == 0 {
		return dst
	}
	u.high = 0
	return utf8.AppendRune(dst, unicode.ReplacementChar)
}
