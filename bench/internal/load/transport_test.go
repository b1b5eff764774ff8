package load

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/coder/websocket"
	"github.com/nats-io/nats-server/v2/server"

	"xtomp/bench/internal/link"
	"xtomp/bench/internal/wire"
	"xtomp/internal/bare"
	"xtomp/internal/client"
)

// gateway serves WebSocket clients by passing their bytes to a broker.
func gateway(broker string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		socket, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = socket.CloseNow() }()
		far, err := net.Dial("tcp", broker)
		if err != nil {
			return
		}
		defer far.Close()
		near := websocket.NetConn(r.Context(), socket, websocket.MessageBinary)
		go func() { _, _ = far.(*net.TCPConn).WriteTo(near) }()
		_, _ = far.(*net.TCPConn).ReadFrom(near)
	})
}

func TestEveryTransport(t *testing.T) {
	nats := startNATS(t, server.Options{})
	plain, secure := httptest.NewServer(gateway(nats)), httptest.NewTLSServer(gateway(nats))
	defer plain.Close()
	defer secure.Close()
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(secure.Certificate())

	encrypted := tls.NewListener(listen(t), &tls.Config{Certificates: secure.TLS.Certificates})
	unix, err := net.Listen("unix", t.TempDir()+"/socket")
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close()
	for _, l := range []net.Listener{encrypted, unix} {
		go func() { _ = bare.Serve(l) }()
	}

	for _, c := range []struct {
		address  client.Address
		protocol wire.Protocol
		kinds    []string
	}{
		{client.Address{Scheme: "ws", Host: plain.Listener.Addr().String()}, wire.NATS{}, []string{Fanout, Request}},
		{client.Address{Scheme: "wss", Host: secure.Listener.Addr().String()}, wire.NATS{}, []string{Fanout, Request}},
		{client.Address{Scheme: "tls", Host: encrypted.Addr().String()}, wire.Bare{}, []string{Fanout}},
		{client.Address{Scheme: "unix", Path: unix.Addr().String()}, wire.Bare{}, []string{Fanout}},
	} {
		for _, kind := range c.kinds {
			t.Run(c.address.Scheme+"/"+kind, func(t *testing.T) {
				to := target("", c.protocol, patient)
				to.Publish[0] = link.Endpoint{Address: c.address, Dialer: client.RawDialer{TLS: trust}}
				to.Subscribe = to.Publish
				if r := Run(t.Context(), small(t, kind), to); r.Failure() != "" || r.Delivered == 0 {
					t.Errorf("got %+v", r)
				}
			})
		}
	}
}
