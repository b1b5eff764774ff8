package realip

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/iotest"
)

func at(ip string) net.Addr { return tcpAddr(netip.MustParseAddr(ip), 1) }

func registry(limit int) *Registry {
	r := new(Registry)
	r.Configure(Rules{Proxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Limit: limit})
	return r
}

func TestAddressesThatCountTogether(t *testing.T) {
	for _, c := range []struct {
		first, second net.Addr
		together      bool
	}{
		{at("192.0.2.1"), at("192.0.2.1"), true},
		{at("192.0.2.1"), &net.TCPAddr{IP: net.ParseIP("::ffff:192.0.2.1")}, true},
		{at("192.0.2.1"), at("192.0.2.2"), false},
		{at("2001:db8::1"), at("2001:db8::ffff:0:0:2"), true},
		{at("2001:db8::1"), at("2001:db8:0:1::1"), false},
		{at("10.0.0.1"), at("10.0.0.1"), false},
		{&net.UnixAddr{}, &net.UnixAddr{}, false},
	} {
		r := registry(1)
		first, _ := r.Open(c.first)
		second, err := r.Open(c.second)
		if (err != nil) != c.together {
			t.Errorf("%v after %v: %v", c.second, c.first, err)
		}
		first.Close()
		first.Close()
		if second.Close(); len(r.counts) > 0 {
			t.Errorf("%v is left", r.counts)
		}
	}
}

func TestOnlyProxiesAreBelieved(t *testing.T) {
	for _, c := range []struct{ peer, list, want string }{
		{"192.0.2.7", "192.0.2.1", "192.0.2.7:1"},
		{"10.0.0.1", "", "10.0.0.1:1"},
		{"10.0.0.1", "192.0.2.9, 192.0.2.1", "192.0.2.1:0"},
		{"10.0.0.1", "192.0.2.9,192.0.2.1:77,\t10.0.0.2", "192.0.2.1:77"},
		{"10.0.0.1", "10.0.0.3, 10.0.0.2", "10.0.0.3:0"},
		{"10.0.0.1", "192.0.2.9, unknown", "10.0.0.1:1"},
		{"10.0.0.1", "[2001:db8::1]:77", "[2001:db8::1]:77"},
		{"10.0.0.1", "fe80::1%<script>", "[fe80::1]:0"},
	} {
		o, _ := registry(1).Open(at(c.peer))
		if err := o.Forward(c.list); err != nil || o.Addr().String() != c.want {
			t.Errorf("%+v: got %v (error: %v)", c, o.Addr(), err)
		}
	}
}

var headers = map[string]string{
	"PROXY TCP4 192.0.2.1 192.0.2.2 5555 443\r\n":     "192.0.2.1:5555",
	"PROXY TCP6 2001:db8::1 2001:db8::2 5555 443\r\n": "[2001:db8::1]:5555",
	"PROXY UNKNOWN\r\n":                               "<nil>",
	"PROXY UNKNOWN ::1 ::1 1 1\r\n":                   "<nil>",
	"PROXY TCP4 2001:db8::1 192.0.2.2 5555 443\r\n":   "malformed",
	"PROXY TCP4 192.0.2.1 192.0.2.2 65536 443\r\n":    "malformed",
	"PROXY TCP4 192.0.2.1 192.0.2.2 5555 443\n":       "malformed",
	"PROXY " + strings.Repeat("x", 200):               "malformed",
	"CONNECT\n\n\x00":                                 "does not begin",

	binarySignature + "\x21\x11\x00\x10\xc0\x00\x02\x01\xc0\x00\x02\x02\x15\xb3\x01\xbb\x04\x00\x01x": "192.0.2.1:5555",
	binarySignature + "\x21\x21\x00\x24\x20\x01" + strings.Repeat("\x00", 30) + "\x15\xb3\x01\xbb":    "[2001::]:5555",
	binarySignature + "\x20\x00\x00\x00":         "<nil>",
	binarySignature + "\x21\x31\x00\x06socket":   "<nil>",
	binarySignature + "\x21\x11\x00\x02\xc0\x00": "too short",
	binarySignature + "\x31\x11\x00\x00":         "unknown version",
}

func TestProxyHeaders(t *testing.T) {
	for header, want := range headers {
		in := strings.NewReader(header + "rest")
		addr, err := ReadProxyHeader(iotest.HalfReader(in))
		if rest, _ := io.ReadAll(in); err == nil && (fmt.Sprint(addr) != want || string(rest) != "rest") {
			t.Errorf("%q gave %v and left %q", header, addr, rest)
		} else if err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", header, err)
		}
	}
}

func FuzzProxyHeader(f *testing.F) {
	for header := range headers {
		f.Add(header)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if addr, err := ReadProxyHeader(strings.NewReader(header)); addr != nil && (err != nil || !ipOf(addr).IsValid()) {
			t.Errorf("got %v (error: %v)", addr, err)
		}
	})
}
