package ws

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/gobwas/ws"
)

// maxRequest bounds the upgrade request. Browsers send the site's cookies.
const maxRequest = 16 << 10

// subprotocols are the names of STOMP over WebSocket, best first.
var subprotocols = []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}

// An Outcome is what has become of an HTTP request.
type Outcome uint8

// The outcomes. All but More are final.
const (
	More     Outcome = iota // the request goes on
	Accepted                // write the reply; the rest of the input is WebSocket data
	Answered                // write the reply to this health check, and close
	Refused                 // write the reply, and close
)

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
	reason    string
}

// Feed consumes input up to the end of the request, and returns how much that
// was. Browsers must come from one of the origins: "*" is any, and none is
// loopback only.
func (u *Upgrade) Feed(in []byte, origins []string) (n int, reply []byte, outcome Outcome) {
	for outcome == More && n < len(in) {
		piece := in[n:]
		if lf := bytes.IndexByte(piece, '\n'); lf >= 0 {
			piece = piece[:lf+1]
		}
		n += len(piece)
		reply, outcome = u.add(piece, origins)
	}
	if outcome != More {
		u.request, u.lineStart = nil, 0
	}
	return n, reply, outcome
}

// Reason says in one printable line why the request was refused.
func (u *Upgrade) Reason() string { return u.reason }

// Retained returns the bytes of memory that an unfinished request holds.
func (u *Upgrade) Retained() int { return cap(u.request) }

// add takes in a line, or a part of one.
func (u *Upgrade) add(piece []byte, origins []string) ([]byte, Outcome) {
	need := len(u.request) + len(piece)
	if need > maxRequest {
		return u.refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Sprintf("the request is over %d bytes", maxRequest))
	}
	if need > cap(u.request) {
		u.request = append(make([]byte, 0, min(max(2*need, 256), maxRequest)), u.request...)
	}
	u.request = append(u.request, piece...)

	line, whole := bytes.CutSuffix(u.request[u.lineStart:], []byte("\n"))
	switch {
	case !whole:
		return nil, More
	case u.lineStart == 0 && !bytes.Contains(line, []byte(" HTTP/1.")):
		return u.refuse(http.StatusBadRequest, "the first line is neither HTTP/1.1 nor a STOMP command")
	case len(line) == 0 || string(line) == "\r":
		return u.answer(origins)
	}
	u.lineStart = len(u.request)
	return nil, More
}

// answer decides on the complete request.
func (u *Upgrade) answer(origins []string) ([]byte, Outcome) {
	method, rest, _ := bytes.Cut(u.request, []byte(" "))
	path := rest[:max(0, bytes.IndexAny(rest, " ?"))]
	healthCheck := string(path) == "/health_check"
	switch {
	case healthCheck && string(method) == http.MethodHead:
		return bytes.TrimSuffix(response(http.StatusOK, "ok"), []byte("ok\n")), Answered
	case string(method) != http.MethodGet:
		return u.refuse(http.StatusMethodNotAllowed, fmt.Sprintf("the method is %.20q, not GET", method))
	}

	reply, err := handshake(u.request, origins)
	var rejected *ws.ConnectionRejectedError
	switch {
	case err == nil:
		return reply, Accepted
	case healthCheck:
		return response(http.StatusOK, "ok"), Answered
	case errors.Is(err, ws.ErrHandshakeBadUpgrade):
		return u.refuse(http.StatusUpgradeRequired, "this port serves STOMP and WebSocket, and the request asks for no upgrade to websocket")
	case errors.As(err, &rejected) && rejected.StatusCode() < http.StatusInternalServerError:
		return u.refuse(rejected.StatusCode(), err.Error())
	default:
		return u.refuse(http.StatusBadRequest, err.Error())
	}
}

// handshake returns the 101 reply to a request, or why it deserves none.
func handshake(request []byte, origins []string) ([]byte, error) {
	best := len(subprotocols)
	upgrader := ws.Upgrader{
		OnHeader: func(name, value []byte) error {
			if !bytes.EqualFold(name, []byte("Origin")) || AllowedOrigin(string(value), origins) {
				return nil
			}
			reason := fmt.Sprintf("origin %.100q is not in websockets_origin", value)
			return ws.RejectConnectionError(ws.RejectionStatus(http.StatusForbidden), ws.RejectionReason(reason))
		},
		// Offers may span several headers, so the choice waits for the last.
		ProtocolCustom: func(offers []byte) (string, bool) {
			for offer := range strings.SplitSeq(string(offers), ",") {
				if i := slices.Index(subprotocols, strings.TrimSpace(offer)); i >= 0 {
					best = min(best, i)
				}
			}
			return "", true
		},
		OnBeforeUpgrade: func() (ws.HandshakeHeader, error) {
			if best == len(subprotocols) {
				return nil, nil
			}
			return ws.HandshakeHeaderString("Sec-WebSocket-Protocol: " + subprotocols[best] + "\r\n"), nil
		},
	}
	var reply bytes.Buffer
	_, err := upgrader.Upgrade(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(request), &reply})
	return reply.Bytes(), err
}

func (u *Upgrade) refuse(status int, reason string) ([]byte, Outcome) {
	u.reason = reason
	return response(status, reason), Refused
}

// response returns a last reply, whose body is one line of text.
func response(status int, line string) []byte {
	headers := "Connection: close\r\n"
	switch status {
	case http.StatusMethodNotAllowed:
		headers += "Allow: GET\r\n"
	case http.StatusUpgradeRequired:
		headers = "Connection: Upgrade, close\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
	}
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n%s"+
		"Content-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\nContent-Length: %d\r\n\r\n%s\n",
		status, http.StatusText(status), headers, len(line)+1, line)
}
