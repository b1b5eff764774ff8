package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"

	"github.com/gobwas/ws"
)

// Dial returns a stream of STOMP bytes to the broker, whatever the transport.
// The context bounds only the dialing. A nil config trusts the system's roots.
func Dial(ctx context.Context, a Address, config *tls.Config) (net.Conn, error) {
	conn, err := DialRaw(ctx, a, config)
	if err != nil || !a.WebSocket() {
		return conn, err
	}
	return newWebSocket(conn), nil
}

// DialRaw is [Dial], but after a WebSocket upgrade it leaves the framing to
// the caller. For tcp and ws the result is a *net.TCPConn, unless the server
// sent data unasked behind its upgrade.
func DialRaw(ctx context.Context, a Address, config *tls.Config) (net.Conn, error) {
	conn, err := dialSocket(ctx, a, config)
	if err != nil || !a.WebSocket() {
		return conn, err
	}
	var upgraded net.Conn
	err = handshake(ctx, conn, func() (err error) {
		upgraded, err = upgrade(conn, a)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("WebSocket upgrade at %s: %w", a.Host, err)
	}
	return upgraded, nil
}

func dialSocket(ctx context.Context, a Address, config *tls.Config) (net.Conn, error) {
	switch {
	case a.Scheme == "unix":
		return new(net.Dialer).DialContext(ctx, "unix", a.Path)
	case a.Secure():
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", a.Host)
	default:
		return new(net.Dialer).DialContext(ctx, "tcp", a.Host)
	}
}

// handshake runs exchange, and closes conn if it fails or the context ends first.
func handshake(ctx context.Context, conn net.Conn, exchange func() error) error {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err := exchange()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		conn.Close()
	}
	return err
}

func upgrade(conn net.Conn, a Address) (net.Conn, error) {
	u, err := url.Parse(a.String())
	if err != nil {
		return nil, err
	}
	early, _, err := ws.Dialer{Protocols: []string{"v12.stomp"}}.Upgrade(conn, u)
	if err != nil || early == nil {
		return conn, err
	}
	return readAhead{conn, early}, nil
}

// A readAhead is a connection whose first bytes are in a buffer already.
type readAhead struct {
	net.Conn
	buffered io.Reader
}

func (c readAhead) Read(p []byte) (int, error) { return c.buffered.Read(p) }
