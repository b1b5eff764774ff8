package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"xtomp/frame"
	"xtomp/limits"
)

func TestParseAddress(t *testing.T) {
	for in, want := range map[string]Address{
		"broker:1":             {"tcp", "broker:1", ""},
		":1":                   {"tcp", "127.0.0.1:1", ""},
		"[::1]:1":              {"tcp", "[::1]:1", ""},
		"TCP://broker/":        {"tcp", "broker:61613", ""},
		"tls://broker":         {"tls", "broker:61614", ""},
		"ws://broker":          {"ws", "broker:80", "/"},
		"wss://[::1]/ws?a=b":   {"wss", "[::1]:443", "/ws?a=b"},
		"unix:x.sock":          {"unix", "", "x.sock"},
		"unix:///run/a@b.sock": {"unix", "", "/run/a@b.sock"},
	} {
		got, err := ParseAddress(in)
		if again, _ := ParseAddress(got.String()); err != nil || got != want || again != want {
			t.Errorf("%q gave %#v, %v", in, got, err)
		}
	}
	for _, in := range []string{"", "broker", "a:", "a:0", "a:65536", "a:x", "http://a", "tcp://a/b", "unix:", "ws://ann:secret@a"} {
		if got, err := ParseAddress(in); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v, %v", in, got, err)
		}
	}
}

// serve starts a server for one connection, and returns how to reach it.
func serve(t *testing.T, scheme string, handle func(net.Conn)) (Address, *tls.Config) {
	t.Helper()
	web := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"v12.stomp"}})
		if err != nil {
			return
		}
		defer c.Close(websocket.StatusNormalClosure, "")
		handle(websocket.NetConn(r.Context(), c, websocket.MessageBinary))
	}))
	t.Cleanup(web.Close)
	a := Address{Scheme: scheme, Host: web.Listener.Addr().String(), Path: "/"}
	if scheme == "ws" {
		web.Start()
		return a, nil
	}
	web.StartTLS()
	trust := web.Client().Transport.(*http.Transport).TLSClientConfig
	if scheme == "wss" {
		return a, trust
	}

	network, address := "tcp", "127.0.0.1:0"
	if scheme == "unix" {
		network, address = "unix", filepath.Join(t.TempDir(), "s")
	}
	l, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	if scheme == "tls" {
		l = tls.NewListener(l, web.TLS)
	}
	go func() {
		defer l.Close()
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			handle(conn)
		}
	}()
	return Address{Scheme: scheme, Host: l.Addr().String(), Path: address}, trust
}

// skipFrame reads through the next NUL.
func skipFrame(conn net.Conn) {
	for c := []byte{1}; c[0] != 0; {
		if _, err := io.ReadFull(conn, c); err != nil {
			return
		}
	}
}

func TestEveryTransportCarriesFrames(t *testing.T) {
	for _, scheme := range []string{"tcp", "tls", "unix", "ws", "wss"} {
		t.Run(scheme, func(t *testing.T) {
			a, trust := serve(t, scheme, func(conn net.Conn) {
				skipFrame(conn)
				_, _ = io.WriteString(conn, "CONNECTED\nsession:7\n\n\x00")
				_, _ = io.Copy(conn, conn)
			})
			c, err := Connect(t.Context(), a, Options{TLS: trust})
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()

			_ = c.SetReadDeadline(time.Unix(1, 0))
			if _, err := c.Read(); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatalf("a read past its deadline gave %v", err)
			}
			_ = c.SetReadDeadline(time.Time{})
			for _, size := range []int{1, 200, 70_000} {
				body := bytes.Repeat([]byte{0xff}, size)
				if err := c.Send(&frame.Frame{Command: frame.Send, Body: body}); err != nil {
					t.Fatal(err)
				}
				if echo, err := c.Read(); err != nil || !bytes.Equal(echo.Body, body) {
					t.Fatalf("%d bytes did not come back: %v", size, err)
				}
			}
			if session, _ := c.Connected.Get("session"); string(session) != "7" {
				t.Errorf("the session is %q", session)
			}
		})
	}
}

func TestPingIsAnsweredAndCloseEndsTheStream(t *testing.T) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c, err := websocket.Accept(w, r, nil); err == nil {
			defer c.Close(websocket.StatusNormalClosure, "")
			if c.Ping(c.CloseRead(r.Context())) == nil {
				_ = c.Write(r.Context(), websocket.MessageText, []byte("ponged"))
			}
		}
	}))
	defer web.Close()
	conn, err := Dial(t.Context(), Address{"ws", web.Listener.Addr().String(), "/"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got, err := io.ReadAll(conn); err != nil || string(got) != "ponged" {
		t.Errorf("read %q, %v", got, err)
	}
}

func TestRawDialerReturnsTheSocket(t *testing.T) {
	a, _ := serve(t, "ws", skipFrame)
	conn, err := RawDialer{}.Dial(t.Context(), a)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, ok := conn.(*net.TCPConn); !ok {
		t.Errorf("got a %T", conn)
	}
}

func TestFailedLogins(t *testing.T) {
	for reply, want := range map[string]string{
		"ERROR\nmessage:auth err\n\nwrong\n\x00": limits.BadLogin.Errorf("wrong").Error(),
		"RECEIPT\n\n\x00":                        "answered CONNECT with RECEIPT",
		"HTTP/1.1 400 Bad Request\r\n":           "not STOMP",
		"":                                       ErrClosed.Error(),
	} {
		a, _ := serve(t, "tcp", func(conn net.Conn) {
			skipFrame(conn)
			_, _ = io.WriteString(conn, reply)
		})
		if _, err := Connect(t.Context(), a, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", reply, err, want)
		}
	}
}

func TestContextEndsTheWaitForCONNECTED(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	a, _ := serve(t, "tcp", func(conn net.Conn) {
		skipFrame(conn)
		cancel()
		skipFrame(conn)
	})
	if _, err := Connect(ctx, a, Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
