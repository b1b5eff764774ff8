package loop_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

const allFramings = "websockets on; websockets_compress on; sockjs /app; "

var offerCompression = &websocket.DialOptions{CompressionMode: websocket.CompressionNoContextTakeover}

// A sockJSStream reads and writes the strings in SockJS's frames.
type sockJSStream struct {
	net.Conn
	ws     *websocket.Conn
	t      *testing.T
	unread []byte
	last   string // the frame that ended the stream
}

func (s *sockJSStream) Read(p []byte) (int, error) {
	for len(s.unread) == 0 {
		kind, message, err := s.ws.Read(s.t.Context())
		var texts []string
		switch {
		case err != nil:
			return 0, err
		case string(message) == "o":
		case kind != websocket.MessageText || message[0] != 'a' || json.Unmarshal(message[1:], &texts) != nil:
			s.last = string(message)
			return 0, io.EOF
		}
		s.unread = []byte(strings.Join(texts, ""))
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *sockJSStream) Write(p []byte) (int, error) {
	message, _ := json.Marshal([]string{string(p)})
	return len(p), s.ws.Write(s.t.Context(), websocket.MessageText, message)
}

func openSockJS(t *testing.T, b *stomptest.Broker, options *websocket.DialOptions) (*stomptest.Client, *sockJSStream) {
	raw := openBrowser(t, "ws://"+b.Addr()+"/app/1/x/websocket", options)
	stream := &sockJSStream{Conn: raw.stream, ws: raw.ws, t: t}
	c := stomptest.Wrap(t, stream)
	t.Cleanup(func() { _ = raw.ws.CloseNow() })
	return c, stream
}

func TestEveryFramingGetsItsOwnFrames(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, allFramings+"compat on;")
	openers := []func() *stomptest.Client{
		b.Dial,
		func() *stomptest.Client { return openBrowser(t, "ws://"+b.Addr(), offerCompression).Client },
		func() *stomptest.Client { c, _ := openSockJS(t, b, nil); return c },
		func() *stomptest.Client { c, _ := openSockJS(t, b, offerCompression); return c },
	}
	// Neighbours differ in the ways that decide whether they can be written the same bytes.
	ids := map[*stomptest.Client]string{}
	for _, open := range openers {
		for _, id := range []string{"aa", "aa", "bb", "bb", `c"`, `c"`, "longer"} {
			ids[open().Connect().Subscribe(id, "/topic/a")] = id
		}
		ids[open().Connect().Subscribe("aa", "/topic/*", "ack:client")] = "aa"
		ids[open().Connect("accept-version:1.0").Subscribe("aa", "/topic/a")] = "aa"
	}
	for _, open := range openers {
		publisher := open().Connect()
		for _, body := range []string{"", "small", strings.Repeat(`{"é":"\ "}`+"\n", 100), strings.Repeat("large", 20_000)} {
			publisher.Send("/topic/a", body, `note:a\cb`)
			for c, id := range ids {
				c.Message(body, "subscription:"+id)
			}
		}
	}
}

func TestCompressionSavesBytes(t *testing.T) {
	t.Parallel()
	b, body := stomptest.Start(t, allFramings), strings.Repeat(`{"price":1}`, 20_000)
	c, publisher := openBrowser(t, "ws://"+b.Addr(), offerCompression).Connect().Subscribe("0", "memtop"), b.Connect()
	publisher.Send("memtop", body)
	c.Message(body)
	c.Close()
	publisher.Close()
	totals := awaitTotals(t, b, func(totals loop.Totals) bool { return totals.Connections == 0 })
	if totals.BytesOut > uint64(len(body)/20) {
		t.Errorf("%d bytes were written", totals.BytesOut)
	}
}

// The socket takes each of these frames in parts, between which the broker may forget what it compressed.
func TestCompressedBacklog(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, allFramings+"max_memory 64m;")
	c, publisher := openBrowser(t, "ws://"+b.Addr(), offerCompression).Connect().Subscribe("0", "memtop"), b.Connect()
	random, bodies := rand.NewChaCha8([32]byte{}), make([]string, 24)
	for i := range bodies {
		bytes := make([]byte, 256<<10)
		_, _ = random.Read(bytes)
		bodies[i] = hex.EncodeToString(bytes)
		publisher.Send("memtop", bodies[i])
	}
	c.Messages(bodies...)
}

func TestLimitsApplyToInflatedBytes(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, allFramings)
	c := openBrowser(t, "ws://"+b.Addr(), offerCompression)
	c.Connect().Write(stomptest.Send("memq", strings.Repeat("x", 2<<20)))
	c.Refused("msg flup")

	// One small message holds many steps of frames, and the client's close frame follows it.
	const frames = 20_000
	c = openBrowser(t, "ws://"+b.Addr(), offerCompression)
	c.Connect().Write(strings.Repeat(stomptest.Send("memq", "x"), frames))
	stomptest.Must(t, c.ws.Close(websocket.StatusNormalClosure, ""))
	awaitTotals(t, b, func(totals loop.Totals) bool { return totals.Depth == frames })
}

func TestPaddingThatInflatesCountsTowardTheByteRate(t *testing.T) {
	t.Parallel()
	c, stream := openSockJS(t, stomptest.Start(t, allFramings+"max_byte_rate 200k;"), offerCompression)
	c.Connect()
	began := time.Now()
	stomptest.Must(t, stream.ws.Write(t.Context(), websocket.MessageText, []byte("["+strings.Repeat(" ", 300<<10)+"]")))
	c.Sync()
	if took := time.Since(began); took < 450*time.Millisecond {
		t.Errorf("a second and a half's worth took %v, with a burst of one second", took)
	}
}

func TestSockJSCarriesBinaryAndCloses(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, allFramings)
	c, stream := openSockJS(t, b, nil)
	c.Connect().Subscribe("0", "memtop")
	publisher := b.Connect()
	publisher.Send("memtop", "\xff\x00", "content-length:2", "after:1")
	c.Message(base64.StdEncoding.EncodeToString([]byte("\xff\x00")), "content-transfer-encoding:base64", "content-length:4", "after:1")
	publisher.Send("memtop", "text", "name:a\xffb")
	c.Message("text", "name:a?b", "content-transfer-encoding")

	c.Write("nonsense\n\n\x00")
	c.Refused("syntax")
	if stream.last != `c[1008,"syntax"]` {
		t.Errorf("the last frame is %q", stream.last)
	}
}

func TestLineFeedAfterFrames(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		mode, version string
		want          int
	}{{"", "1.0", 0}, {"compat on;", "1.1", 0}, {"compat on;", "1.0", 3}, {"dialect activemq;", "1.2", 3}, {"dialect rabbitmq;", "1.2", 3}} {
		b := stomptest.Start(t, c.mode)
		b.Connect().Send("/queue/a", "x")
		client := b.Dial()
		client.Write(stomptest.Encode("CONNECT", "", "accept-version:"+c.version), stomptest.Subscribe("0", "/queue/a"))
		awaitTotals(t, b, func(totals loop.Totals) bool { return totals.Delivered == 1 })
		client.Write(stomptest.Encode("DISCONNECT", "", "receipt:r"))
		wire, err := io.ReadAll(client.Conn)
		stomptest.Must(t, err)
		if strings.Count(string(wire), "\x00\n") != c.want || strings.Contains(string(wire), "redelivered:false") != strings.Contains(c.mode, "rabbitmq") {
			t.Errorf("%+v gave %q", c, wire)
		}
	}
}
