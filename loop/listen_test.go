package loop_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
	"xtomp/limits"
	"xtomp/loop"
)

// The addresses of other machines in this file are only text: nothing connects to them.

func TestWildcardsBindWhatTheLogSays(t *testing.T) {
	t.Parallel()
	for directives, want := range map[string][]string{
		"listen 0.0.0.0:P;":                   {"IPv4 and IPv6"},
		"listen [::]:P;":                      {"IPv4 and IPv6"},
		"listen [::]:P ipv6only=on;":          {"IPv6"},
		"listen 0.0.0.0:P; listen [::]:P;":    {"IPv4", "IPv6"},
		"listen [::]:P; listen P backlog=50;": {"IPv6", "IPv4"},
		"listen 127.0.0.1:P; listen [::]:P;":  {"IPv4", "IPv6"},
	} {
		probe, err := net.Listen("tcp6", "[::1]:0")
		if err != nil {
			t.Skip("this machine has no IPv6:", err)
		}
		_ = probe.Close()
		if probe, err = net.Listen("tcp", ":0"); err != nil {
			t.Fatal(err)
		}
		_, port, _ := net.SplitHostPort(probe.Addr().String())
		_ = probe.Close()

		b := stomptest.Start(t, strings.ReplaceAll(directives, "P", port))
		for i, binds := range want {
			b.Log.Await(fmt.Sprintf(`"address":"%s","binds":"%s"`, b.Addrs()[i+1], binds))
		}
		stomptest.Dial(t, "[::1]:"+port).Connect().Close()
		if strings.Contains(fmt.Sprint(want), "IPv4") {
			stomptest.Dial(t, "127.0.0.1:"+port).Connect().Close()
		}
		b.Stop()
	}
}

func TestAnAddressHasOnlyItsShareOfConnections(t *testing.T) {
	t.Parallel()
	path := socketPath(t)
	b := stomptest.Start(t, "max_address_connections 2; listen unix:"+path+";")
	first := b.Connect()
	b.Connect()
	third := b.Dial()
	third.Write("CONNECT\n\n\x00")
	if f := third.Refused("conn flup"); !strings.Contains(f.Body, "max_address_connections") {
		t.Errorf("the ERROR says %q", f.Body)
	}
	for range 3 {
		dialUnix(t, path).Connect()
	}
	first.Do("DISCONNECT")
	first.Closed()
	b.Connect()
}

func proxyHeader(client string) string { return "PROXY TCP4 " + client + " 127.0.0.1 5555 61613\r\n" }

func TestAProxiedClientIsListedAndLimitedByItsRealAddress(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "listen 127.0.0.1:0 proxy_protocol; set_real_ip_from 127.0.0.1; max_address_connections 1;")
	from := func(client string) *stomptest.Client {
		c := stomptest.Dial(t, b.Addrs()[1].String())
		c.Write(proxyHeader(client), "CONNECT\n\n\x00")
		return c
	}
	from("192.0.2.1").Next("CONNECTED")
	from("192.0.2.2").Next("CONNECTED")
	from("192.0.2.1").Refused("conn flup")
	if remote := b.Log.Await("max_address_connections")["remote"]; remote != "192.0.2.1:5555" {
		t.Errorf("the refusal is logged for %v", remote)
	}
	expectRemotes(t, b, "192.0.2.1:5555", "192.0.2.2:5555")
}

func expectRemotes(t *testing.T, b *stomptest.Broker, want ...string) {
	t.Helper()
	page, _, err := b.Connections(loop.ConnectionQuery{Limit: 10})
	stomptest.Must(t, err)
	var got []string
	for _, c := range page {
		got = append(got, c.Remote)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the connections are from %q, want %q", got, want)
	}
}

func TestTLSFollowsTheProxyHeader(t *testing.T) {
	t.Parallel()
	certificate, path := stomptest.NewCertificate(t), socketPath(t)
	b := stomptest.Start(t, certificate.Listener()+"listen unix:"+path+" ssl proxy_protocol;")
	raw := dialUnix(t, path)
	raw.Write(proxyHeader("192.0.2.1"))
	stomptest.Wrap(t, tls.Client(raw.Conn, certificate.Trust())).Connect()
	expectRemotes(t, b, "192.0.2.1:5555")
}

func TestABadProxyIsClosedAndLogged(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ directives, sent, logged string }{
		{"set_real_ip_from 10.0.0.0/8;", proxyHeader("192.0.2.1"), "set_real_ip_from does not name"},
		{"set_real_ip_from 127.0.0.1;", "CONNECT\n\n\x00", "does not begin with a PROXY header"},
		{"set_real_ip_from 127.0.0.1; timeout 50ms;", "PROXY TC", "the PROXY header was not completed"},
	} {
		b := stomptest.Start(t, "listen 127.0.0.1:0 proxy_protocol;"+c.directives)
		client := stomptest.Dial(t, b.Addrs()[1].String())
		_ = client.TryWrite(c.sent) // it may be closed already
		if f, err := client.Read(); err == nil {
			t.Errorf("%q was answered with %v", c.sent, f)
		}
		b.Log.Await(c.logged)
	}
}

func TestDialForFollowsTheRulesAboutAddresses(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "set_real_ip_from 10.0.0.0/8; max_address_connections 1;")
	dial := func(peer string, forwardedFor ...string) error {
		conn, err := b.DialFor(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(peer)), forwardedFor, false)
		if err == nil {
			stomptest.Wrap(t, conn).Connect()
		}
		return err
	}
	stomptest.Must(t, errors.Join(dial("10.0.0.1:1", "192.0.2.9", "192.0.2.1"), dial("192.0.2.2:1", "192.0.2.3")))
	if why, _ := errors.AsType[*limits.Error](dial("10.0.0.2:1", "192.0.2.2")); why == nil || why.Word != limits.ConnectionsFull {
		t.Errorf("a second connection from one address got %v", why)
	}
	expectRemotes(t, b, "192.0.2.1:0", "192.0.2.2:1")
}
