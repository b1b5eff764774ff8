package loop_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"xtomp/internal/stomptest"
)

// A browser is a STOMP client over another author's WebSocket library.
type browser struct {
	*stomptest.Client
	ws     *websocket.Conn
	stream *messageStream
}

// A messageStream reads WebSocket messages as bytes, and writes text.
type messageStream struct {
	net.Conn
	ws     *websocket.Conn
	unread []byte
	// What the last message was.
	kind    websocket.MessageType
	message string
}

func (s *messageStream) Read(p []byte) (n int, err error) {
	if len(s.unread) == 0 {
		ctx, cancel := context.WithTimeout(context.Background(), stomptest.Patience)
		defer cancel()
		s.kind, s.unread, err = s.ws.Read(ctx)
		if s.message = string(s.unread); websocket.CloseStatus(err) != -1 {
			err = io.EOF
		}
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, err
}

func openBrowser(t *testing.T, url string, options *websocket.DialOptions) browser {
	t.Helper()
	ws, _, err := websocket.Dial(t.Context(), url, options) //nolint:bodyclose // the connection has the body
	stomptest.Must(t, err)
	stream := &messageStream{Conn: websocket.NetConn(context.Background(), ws, websocket.MessageText), ws: ws}
	c := stomptest.Wrap(t, stream)
	t.Cleanup(func() { _ = ws.CloseNow() })
	return browser{c, ws, stream}
}

// overWSAndWSS runs a test with and without TLS.
func overWSAndWSS(t *testing.T, directives string, test func(*testing.T, *stomptest.Broker, func() browser)) {
	t.Parallel()
	for i, scheme := range []string{"ws", "wss"} {
		t.Run(scheme, func(t *testing.T) {
			certificate := stomptest.NewCertificate(t)
			b := stomptest.Start(t, "websockets on;"+certificate.Listener()+directives)
			client := &http.Client{Transport: &http.Transport{TLSClientConfig: certificate.Trust()}}
			test(t, b, func() browser {
				return openBrowser(t, fmt.Sprintf("%s://%s/any/path?q", scheme, b.Addrs()[i]), &websocket.DialOptions{HTTPClient: client})
			})
		})
	}
}

func TestWebSocketMessageIsOneFrame(t *testing.T) {
	overWSAndWSS(t, "", func(t *testing.T, b *stomptest.Broker, open func() browser) {
		c := open()
		c.Connect().Subscribe("0", "memtop").Subscribe("1", "memq")
		tests := []struct {
			body string
			kind websocket.MessageType
		}{
			{"", websocket.MessageText},
			{"h\u00e9llo\x00", websocket.MessageText},
			{"\xff\x00\xfe", websocket.MessageBinary},
			{strings.Repeat("a", 300), websocket.MessageText},
			{strings.Repeat("\xff", 70_000), websocket.MessageBinary},
		}
		for _, destination := range []string{"memtop", "memq"} {
			var frames []string
			for _, test := range tests {
				frames = append(frames, stomptest.Send(destination, test.body, fmt.Sprint("content-length:", len(test.body))))
			}
			b.Connect().Write(frames...)
			for _, test := range tests {
				f := c.Message(test.body)
				if c.stream.kind != test.kind || c.stream.message != stomptest.Encode(f.Command, f.Body, f.Headers...) {
					t.Errorf("%v came as the %v %.200q", f, c.stream.kind, c.stream.message)
				}
			}
		}
	})
}

func TestWebSocketInputIsAByteStream(t *testing.T) {
	overWSAndWSS(t, "", func(t *testing.T, _ *stomptest.Broker, open func() browser) {
		c := open()
		c.Write("CONNECT\n\n\x00", stomptest.Subscribe("0", "memtop"), "SEND\ndestin")
		c.Write("ation:memtop\n\nsplit ")
		stomptest.Must(t, c.ws.Write(t.Context(), websocket.MessageBinary, []byte("\xff\x00")))
		c.Next("CONNECTED")
		c.Message("split \xff")

		fragments, err := c.ws.Writer(t.Context(), websocket.MessageText)
		stomptest.Must(t, err)
		for _, piece := range []string{"SEND\ndestination:memtop\n\n", padding, padding, "\x00"} {
			_, err = io.WriteString(fragments, piece)
			stomptest.Must(t, err)
		}
		stomptest.Must(t, fragments.Close())
		c.Message(padding + padding)
	})
}

func TestWebSocketAckAndCloseHandshake(t *testing.T) {
	overWSAndWSS(t, "", func(t *testing.T, b *stomptest.Broker, open func() browser) {
		c := open()
		c.Connect().Subscribe("0", "memq", individually).SendEach("memq", "done", "undone")
		got := c.Messages("done", "undone")
		c.Write(stomptest.Encode("ACK", "", ackOf(got[0])))
		next := b.Connect().Subscribe("0", "memq")
		stomptest.Must(t, c.ws.Close(websocket.StatusNormalClosure, "bye"))
		next.Message("undone", "redelivered:true")
	})
}

func TestWebSocketEndsWithACloseFrame(t *testing.T) {
	overWSAndWSS(t, "", func(_ *testing.T, b *stomptest.Broker, open func() browser) {
		polite, rude, staying := open().Connect(), open().Connect(), open().Connect()
		polite.Do("DISCONNECT")
		polite.Closed()
		rude.Write("NONSENSE\n\n\x00")
		rude.Refused("syntax")
		go b.Stop()
		staying.Refused("shutdown")
	})
}

// Unix sockets keep the backlog in the broker, where TCP would take it all.
func TestWebSocketBacklog(t *testing.T) {
	t.Parallel()
	for scheme, option := range map[string]string{"ws": "", "wss": "ssl"} {
		certificate, path := stomptest.NewCertificate(t), socketPath(t)
		b := stomptest.Start(t, fmt.Sprintf("websockets on; listen unix:%s %s; %s", path, option, certificate.Listener()))
		conn := dialUnix(t, path).Conn
		client := &http.Client{Transport: &http.Transport{
			TLSClientConfig: certificate.Trust(),
			DialContext:     func(context.Context, string, string) (net.Conn, error) { return conn, nil },
		}}
		subscriber := openBrowser(t, scheme+"://"+b.Addr(), &websocket.DialOptions{HTTPClient: client}).Connect().Subscribe("0", "memtop")
		publisher := b.Connect()
		stomptest.Must(t, sendBulk(publisher, "memtop", 80))
		publisher.Sync()
		stomptest.Must(t, readBulk(subscriber, 80))
	}
}

func TestPongCountsAsAHeartBeat(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "websockets on;")
	pings := make(chan bool, 100)
	answering := openBrowser(t, "ws://"+b.Addr(), &websocket.DialOptions{OnPingReceived: func(context.Context, []byte) bool {
		pings <- true
		return true
	}})
	answering.Connect("heart-beat:750,0").Subscribe("0", "memtop")
	wait := inBackground(t, func() error { return readBulk(answering.Client, 1) }) // reading answers pings
	for range 2 {
		select {
		case <-pings:
		case <-time.After(stomptest.Patience):
			t.Fatal("no ping came")
		}
	}
	b.Connect().Send("memtop", bulky(0))
	wait()
}

func TestSilentWebSocketIsDropped(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]int{"on": 1, "off": 0} {
		b, pings := stomptest.Start(t, "websockets on; websockets_ping "+setting+";"), 0
		c := openBrowser(t, "ws://"+b.Addr(), &websocket.DialOptions{OnPingReceived: func(context.Context, []byte) bool {
			pings++
			return false
		}})
		if c.Connect("heart-beat:50,0").Refused("timeout"); pings != want {
			t.Errorf("websockets_ping %s: %d pings", setting, pings)
		}
	}
}

func TestWebSocketSubprotocol(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "websockets on;")
	for offer, want := range map[string]string{
		"": "", "stomp": "stomp", "mqtt v10.stomp": "v10.stomp", "v12.stomp v11.stomp v10.stomp": "v12.stomp",
	} {
		c := openBrowser(t, "ws://"+b.Addr(), &websocket.DialOptions{Subprotocols: strings.Fields(offer)})
		if c.Connect(); c.ws.Subprotocol() != want {
			t.Errorf("offered %q and got %q", offer, c.ws.Subprotocol())
		}
	}
}

func TestHTTPRequests(t *testing.T) {
	t.Parallel()
	const upgrade = "GET / HTTP/1.1\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n" +
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
	const listed = "websockets_origin https://a.example,https://b.example;"
	for _, test := range []struct {
		name, directives, request string
		status                    int
	}{
		{"health check", "", "GET /health_check HTTP/1.1\r\n", 200},
		{"no origin", listed, upgrade, 101},
		{"loopback origin", "", upgrade + "Origin: http://localhost:3000\r\n", 101},
		{"foreign origin", "", upgrade + "Origin: http://localhost.example\r\n", 403},
		{"opaque origin", "", upgrade + "Origin: null\r\n", 403},
		{"listed origin", listed, upgrade + "Origin: https://b.example\r\n", 101},
		{"unlisted origin", listed, upgrade + "Origin: http://localhost\r\n", 403},
		{"any origin", "websockets_origin *;", upgrade + "Origin: https://c.example\r\n", 101},
		{"old version", "", strings.Replace(upgrade, ": 13", ": 8", 1), 426},
		{"endless request", "", upgrade + "Cookie: " + strings.Repeat(padding, 16) + "\r\n", 431},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := stomptest.Start(t, "websockets on;"+test.directives).Dial()
			c.Write(test.request, "Host: broker\r\n\r\n")
			expectStatus(t, c, test.status)
		})
	}
}

func expectStatus(t *testing.T, c *stomptest.Client, status int) {
	t.Helper()
	stomptest.Must(t, c.Conn.SetReadDeadline(time.Now().Add(stomptest.Patience)))
	line, err := bufio.NewReader(c.Conn).ReadString('\n')
	if !strings.HasPrefix(line, fmt.Sprint("HTTP/1.1 ", status)) {
		t.Errorf("want status %d, got %q (error: %v)", status, line, err)
	}
}
