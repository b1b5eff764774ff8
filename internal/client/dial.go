package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsflate"
)

// Dial returns a stream of STOMP bytes to the broker, whatever the transport.
// The context bounds only the dialing. A nil config trusts the system's roots.
func Dial(ctx context.Context, a Address, config *tls.Config) (net.Conn, error) {
	conn, err := RawDialer{TLS: config}.Dial(ctx, a)
	if err != nil || !a.WebSocket() {
		return conn, err
	}
	return newWebSocket(conn), nil
}

// A RawDialer leaves the framing of a WebSocket to its caller.
type RawDialer struct {
	// TLS is for tls and wss addresses; nil trusts the system's roots.
	TLS *tls.Config
	// Source is the local address to connect from, or nil for any.
	Source net.Addr
	// Deflate requires a WebSocket server to compress, with no context kept.
	Deflate bool
	// Wrap, if set, replaces the socket before anything is said on it.
	Wrap func(net.Conn) net.Conn
}

// Dial connects and shakes hands. For tcp and ws the result is the socket
// itself, unless the server sent data unasked behind its upgrade.
func (d RawDialer) Dial(ctx context.Context, a Address) (net.Conn, error) {
	network, address := "tcp", a.Host
	if a.Scheme == "unix" {
		network, address = "unix", a.Path
	}
	conn, err := (&net.Dialer{LocalAddr: d.Source}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if d.Wrap != nil {
		conn = d.Wrap(conn)
	}
	if a.Secure() {
		config := cmp.Or(d.TLS.Clone(), new(tls.Config))
		config.ServerName = cmp.Or(config.ServerName, a.hostname())
		secure := tls.Client(conn, config)
		if err := handshake(ctx, conn, secure.Handshake); err != nil {
			return nil, err
		}
		conn = secure
	}
	if !a.WebSocket() {
		return conn, nil
	}
	var upgraded net.Conn
	err = handshake(ctx, conn, func() (err error) {
		upgraded, err = d.upgrade(conn, a)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("WebSocket upgrade at %s: %w", a.Host, err)
	}
	return upgraded, nil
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

func (d RawDialer) upgrade(conn net.Conn, a Address) (net.Conn, error) {
	u, err := url.Parse(a.String())
	if err != nil {
		return nil, err
	}
	offer := ws.Dialer{Protocols: []string{"v12.stomp"}}
	if d.Deflate {
		offer.Extensions = append(offer.Extensions, wsflate.DefaultParameters.Option())
	}
	early, agreed, err := offer.Upgrade(conn, u)
	if err == nil && d.Deflate && len(agreed.Extensions) == 0 {
		err = errors.New("the server does not accept permessage-deflate")
	}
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
