package ws

import (
	"bytes"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// maxRequest bounds the upgrade request. Browsers send the site's cookies.
const maxRequest = 16 << 10

// subprotocols are the names of STOMP over WebSocket, best first.
var subprotocols = []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}

// A Site is what a listener offers over HTTP.
type Site struct {
	// Origins are those that browsers may come from, as for [AllowedOrigin].
	Origins []string
	// Compress accepts permessage-deflate.
	Compress bool
	// SockJS has the prefixes of the paths at which SockJS is served.
	SockJS []string
	// Server is the name that the health check gives, and Stopping makes it fail.
	Server   string
	Stopping bool
}

// An Outcome is what has become of an HTTP request.
type Outcome uint8

// The outcomes. All but More are final.
const (
	More     Outcome = iota // the request goes on
	Accepted                // write the reply; the rest of the input is WebSocket data
	Answered                // it asked for no upgrade: write the reply, and close
	Refused                 // write the reply, and close
)

// A Mode is the set of options that a connection has agreed on.
type Mode uint8

// The options.
const (
	Deflate Mode = 1 << iota // messages may be compressed, each by itself
	SockJS                   // messages are SockJS's frames
)

// An Answer is the outcome of a request, and the reply to write.
type Answer struct {
	Outcome Outcome
	Reply   []byte
	// Reason says in one printable line why the request was refused.
	Reason string
	// Mode and ForwardedFor, the value of X-Forwarded-For, are those of an accepted one.
	Mode         Mode
	ForwardedFor string
}

// LooksLikeHTTP reports whether a connection that starts with this byte speaks
// HTTP. The methods that share a letter with a STOMP command are left out.
func LooksLikeHTTP(first byte) bool {
	return first == 'G' || first == 'H' || first == 'P' || first == 'O'
}

// An Upgrade reads the HTTP request that opens a WebSocket. The zero value is
// ready to use.
type Upgrade struct {
	request   []byte
	lineStart int // where the unfinished line begins in request
}

// Feed consumes input up to the end of the request, and returns how much that was.
func (u *Upgrade) Feed(in []byte, site *Site) (n int, answer Answer) {
	for piece := range bytes.Lines(in) {
		n += len(piece)
		if answer = u.add(piece, site); answer.Outcome != More {
			*u = Upgrade{}
			break
		}
	}
	return n, answer
}

// Retained returns the bytes of memory that an unfinished request holds.
func (u *Upgrade) Retained() int { return cap(u.request) }

// add takes in a line, or a part of one.
func (u *Upgrade) add(piece []byte, site *Site) Answer {
	need := len(u.request) + len(piece)
	if need > maxRequest {
		return new(request).refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the request is over %d bytes", maxRequest))
	}
	if need > cap(u.request) {
		u.request = append(make([]byte, 0, min(max(2*need, 256), maxRequest)), u.request...)
	}
	u.request = append(u.request, piece...)

	line, whole := bytes.CutSuffix(u.request[u.lineStart:], []byte("\n"))
	switch {
	case !whole:
		return Answer{}
	case u.lineStart == 0 && !bytes.Contains(line, []byte(" HTTP/1.")):
		return new(request).refuse(http.StatusBadRequest, "the first line is neither HTTP/1.1 nor a STOMP command")
	case len(line) == 0 || string(line) == "\r":
		r := parseRequest(string(u.request))
		return site.answer(&r)
	}
	u.lineStart = len(u.request)
	return Answer{}
}

// answer decides on a complete request.
func (s *Site) answer(r *request) Answer {
	reads := r.method == http.MethodGet || r.method == http.MethodHead || r.method == http.MethodOptions
	upgrades := r.method == http.MethodGet && r.lists("Upgrade", "websocket")
	switch endpoint := s.sockJSEndpoint(r.path); {
	case upgrades && endpoint == sockJSSocket:
		return s.upgrade(r, SockJS)
	case upgrades:
		return s.upgrade(r, 0)
	case reads && r.path == "/health_check":
		return s.health(r)
	case reads && endpoint == sockJSInfo:
		return s.sockJSInfo(r)
	case endpoint == sockJSFallback:
		return r.refuse(http.StatusNotFound, "of SockJS's transports, only websocket is served")
	case r.method != http.MethodGet:
		return r.refuse(http.StatusMethodNotAllowed, fmt.Sprintf("the method is %.20q, not GET", r.method), "Allow: GET")
	default:
		return upgradeRequired(r, "this port serves STOMP and WebSocket, and the request asks for no upgrade to websocket")
	}
}

// health answers a health check, which any page may read.
func (s *Site) health(r *request) Answer {
	status, body := http.StatusOK, "ok\n"
	if s.Stopping {
		status, body = http.StatusServiceUnavailable, "stopping\n"
	}
	return Answer{Outcome: Answered, Reply: r.respond(status, plainText, body,
		"Server: "+s.Server, "Access-Control-Allow-Origin: *", "Access-Control-Expose-Headers: server", "Cache-Control: no-store")}
}

func upgradeRequired(r *request, reason string) Answer {
	return r.refuse(http.StatusUpgradeRequired, reason, "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13")
}

// checkOrigin refuses a request from a page that may not connect.
func (s *Site) checkOrigin(r *request) (refusal Answer, ok bool) {
	for _, origin := range r.values("Origin") {
		if !AllowedOrigin(origin, s.Origins) {
			return r.refuse(http.StatusForbidden, fmt.Sprintf("origin %.100q is not in websockets_origin", origin)), false
		}
	}
	return refusal, true
}

// upgrade answers a request for a WebSocket, by section 4.2 of RFC 6455.
func (s *Site) upgrade(r *request, mode Mode) Answer {
	const keyLength, keySuffix = 24, "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
	if refusal, ok := s.checkOrigin(r); !ok {
		return refusal
	}
	key := r.get("Sec-WebSocket-Key")
	switch {
	case r.protocol != "HTTP/1.1":
		return r.refuse(http.StatusBadRequest, "an upgrade needs HTTP/1.1; in nginx, set proxy_http_version 1.1")
	case slices.ContainsFunc(r.lines, func(line string) bool { return !strings.Contains(line, ":") }):
		return r.refuse(http.StatusBadRequest, "a header has no colon")
	case r.values("Host") == nil || len(key) != keyLength || !r.lists("Connection", "Upgrade") || r.values("Sec-WebSocket-Version") == nil:
		return r.refuse(http.StatusBadRequest, "an upgrade needs Host, Connection: Upgrade, Sec-WebSocket-Version and a Sec-WebSocket-Key of 24 bytes")
	case !r.lists("Sec-WebSocket-Version", "13"):
		return upgradeRequired(r, "Sec-WebSocket-Version is not 13")
	}

	proof := sha1.Sum([]byte(key + keySuffix))
	reply := "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " +
		base64.StdEncoding.EncodeToString(proof[:])
	offers := split(r.get("Sec-WebSocket-Protocol"), ",")
	if best := slices.IndexFunc(subprotocols, func(name string) bool { return slices.Contains(offers, name) }); best >= 0 {
		reply += "\r\nSec-WebSocket-Protocol: " + subprotocols[best]
	}
	if terms, ok := agreeToDeflate(r.get("Sec-WebSocket-Extensions")); ok && s.Compress {
		reply, mode = reply+"\r\nSec-WebSocket-Extensions: "+terms, mode|Deflate
	}
	if reply += "\r\n\r\n"; mode&SockJS != 0 {
		reply += sockJSOpen
	}
	return Answer{Outcome: Accepted, Reply: []byte(reply), Mode: mode, ForwardedFor: r.get("X-Forwarded-For")}
}

// agreeToDeflate returns our terms for the first offer of permessage-deflate that
// we can meet. Neither side keeps a context, so an idle connection holds none.
// What is compressed for everybody uses the whole window, so a smaller is declined.
func agreeToDeflate(offers string) (terms string, ok bool) {
	for offer := range strings.SplitSeq(offers, ",") {
		parameters := split(offer, ";")
		terms, ok = "permessage-deflate; server_no_context_takeover; client_no_context_takeover", parameters[0] == "permessage-deflate"
		for _, parameter := range parameters[1:] {
			switch name, value, _ := strings.Cut(parameter, "="); strings.TrimSpace(name) {
			case "server_no_context_takeover", "client_no_context_takeover", "client_max_window_bits":
			case "server_max_window_bits":
				terms, ok = terms+"; server_max_window_bits=15", ok && strings.Trim(value, `" `) == "15"
			default:
				ok = false
			}
		}
		if ok {
			return terms, true
		}
	}
	return "", false
}
