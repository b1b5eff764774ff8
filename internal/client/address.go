package client

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// An Address says where a broker is and how to reach it.
type Address struct {
	// Scheme is "tcp", "tls", "ws", "wss" or "unix".
	Scheme string
	// Host is HOST:PORT, and empty for a unix socket.
	Host string
	// Path is a WebSocket's path and query, or the file of a unix socket.
	Path string
}

// defaultPorts has the customary port of each scheme that takes one.
var defaultPorts = map[string]string{"tcp": "61613", "tls": "61614", "ws": "80", "wss": "443"}

// ParseAddress reads HOST:PORT, unix:PATH, or a tcp, tls, ws or wss URL. A
// missing host is the loopback address, and a URL may leave out its port.
func ParseAddress(s string) (Address, error) {
	if path, ok := strings.CutPrefix(s, "unix:"); ok {
		if path = strings.TrimPrefix(path, "//"); path == "" {
			return Address{}, fmt.Errorf("address %q names no socket file", s)
		}
		return Address{Scheme: "unix", Path: path}, nil
	}
	if strings.Contains(s, "@") {
		// The address is not quoted: it could hold a password.
		return Address{}, errors.New("an address cannot carry a login")
	}
	text := s
	if !strings.Contains(s, "://") {
		if _, port, err := net.SplitHostPort(s); err != nil || port == "" {
			return Address{}, fmt.Errorf("address %q is neither HOST:PORT nor a URL", s)
		}
		text = "tcp://" + s
	}
	u, err := url.Parse(text)
	if err != nil {
		return Address{}, fmt.Errorf("address %q is malformed: %w", s, err)
	}
	port, known := defaultPorts[u.Scheme]
	if !known {
		return Address{}, fmt.Errorf("address %q has a scheme other than tcp, tls, ws, wss and unix", s)
	}
	port = cmp.Or(u.Port(), port)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return Address{}, fmt.Errorf("address %q needs a port from 1 to 65535", s)
	}

	a := Address{Scheme: u.Scheme, Host: net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), port)}
	if a.WebSocket() {
		a.Path = u.RequestURI()
	} else if u.RequestURI() != "/" {
		return Address{}, fmt.Errorf("address %q has a path, which only ws and wss take", s)
	}
	return a, nil
}

// WebSocket reports whether STOMP travels inside WebSocket messages.
func (a Address) WebSocket() bool { return a.Scheme == "ws" || a.Scheme == "wss" }

// Secure reports whether the connection uses TLS.
func (a Address) Secure() bool { return a.Scheme == "tls" || a.Scheme == "wss" }

// String returns the address as a URL.
func (a Address) String() string { return a.Scheme + "://" + a.Host + a.Path }

func (a Address) hostname() string {
	host, _, _ := net.SplitHostPort(a.Host)
	return cmp.Or(host, "localhost")
}
