package ws

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A request is the head of an HTTP request. The proxies and clients in use bend
// HTTP more than net/http allows, so only what an answer depends on is checked.
type request struct {
	method, path, protocol string
	lines                  []string // its headers
}

func parseRequest(text string) request {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	method, rest, _ := strings.Cut(strings.TrimSpace(lines[0]), " ")
	target, protocol, _ := strings.Cut(rest, " ")
	path, _, _ := strings.Cut(target, "?")
	// In the absolute form, a scheme and a host come first.
	if scheme, rest, ok := strings.Cut(path, "://"); ok && !strings.Contains(scheme, "/") {
		_, path, _ = strings.Cut(rest, "/")
		path = "/" + path
	}
	return request{method, path, protocol, lines[1:]}
}

// values returns the value of each line of a header.
func (r *request) values(header string) (values []string) {
	for _, line := range r.lines {
		if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(strings.TrimSpace(name), header) {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

// get returns a header's value. Several lines mean the same as one with commas between them.
func (r *request) get(header string) string { return strings.Join(r.values(header), ",") }

// lists reports whether a header's value is a list that has this word, in any letter case.
func (r *request) lists(header, word string) bool {
	return slices.ContainsFunc(split(r.get(header), ","), func(item string) bool { return strings.EqualFold(item, word) })
}

// split returns the items of a list, without the space around them.
func split(list, separator string) []string {
	items := strings.Split(list, separator)
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}

const plainText = "text/plain; charset=utf-8"

// respond returns the last reply on a connection. Each of the headers is a whole line.
func (r *request) respond(status int, contentType, body string, headers ...string) []byte {
	reply := fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	for _, line := range headers {
		reply = append(append(reply, line...), "\r\n"...)
	}
	reply = fmt.Appendf(reply, "Connection: close\r\nContent-Type: %s\r\nX-Content-Type-Options: nosniff\r\nContent-Length: %d\r\n\r\n",
		contentType, len(body))
	if r.method == http.MethodHead {
		return reply
	}
	return append(reply, body...)
}

// refuse returns a refusal, whose body is the reason.
func (r *request) refuse(status int, reason string, headers ...string) Answer {
	return Answer{Outcome: Refused, Reason: reason, Reply: r.respond(status, plainText, reason+"\n", headers...)}
}
