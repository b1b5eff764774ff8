package loop_test

import (
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode"

	"xtomp/internal/stomptest"
)

// The words that need time, load or a stop are with those topics: timeout,
// slow consumer, conn flup and shutdown.
func TestErrorWords(t *testing.T) {
	t.Parallel()
	const directives = `max_headers 8; max_header_size 1k; max_subscriptions 2;
		destination { name /topic/*; max_message_size 100; }
		destination { name /queue/*; min_delivery 1; max_messages 1; }
		destination { name single; max_connections 1; }
		destination { name /xtomp/stat; }`
	const r = "receipt:r"
	long := strings.Repeat("x", 257)
	for _, test := range []struct {
		name, input string
		word        string
		names       string // what the body must mention
		unparsed    bool   // the frame cannot be read as far as its receipt
	}{
		{"unknown command", stomptest.Encode("PUBLISH", "", r), "syntax", "PUBLISH", true},
		{"lower-case command", stomptest.Encode("send", "", r), "syntax", "send", true},
		{"broker's command", stomptest.Encode("MESSAGE", "", r), "syntax", "MESSAGE", false},
		{"header without colon", stomptest.Send("/topic/a", "", r, "oops"), "syntax", "header", false},
		{"undefined escape", stomptest.Send("/topic/a", "", r, `k:\t`), "syntax", "escape", false},
		{"NUL in a header", stomptest.Send("/topic/a", "", r, "k:a\x00b"), "syntax", "NUL", false},
		{"body longer than announced", stomptest.Send("/topic/a", "abc", r, "content-length:2"), "syntax", "content-length", false},
		{"unknown ack mode", stomptest.Subscribe("0", "/queue/a", r, "ack:never"), "syntax", "ack", false},
		{"second CONNECT", stomptest.Encode("CONNECT", ""), "syntax", "CONNECT", true},
		{"transaction", stomptest.Encode("BEGIN", "", r, "transaction:t"), "syntax", "compat", false},
		{"selector", stomptest.Subscribe("0", "/topic/a", r, "selector:a ="), "syntax", "selector", false},
		{"id in use", stomptest.Subscribe("0", "/topic/a") + stomptest.Subscribe("0", "/topic/b", r), "syntax", "id", false},
		{"SEND to nowhere", stomptest.Encode("SEND", "", r), "destination unknown", "destination", false},
		{"SUBSCRIBE to nothing", stomptest.Encode("SUBSCRIBE", "", r, "id:0"), "destination unknown", "destination", false},
		{"name with a line break", stomptest.Send(`no\nsuch`, "", r), "destination unknown", "such", false},
		{"unconfigured name", stomptest.Subscribe("0", "nosuch", r), "destination unknown", "nosuch", false},
		{"bare ACK", stomptest.Encode("ACK", "", r), "id not opt", "id", false},
		{"bare NACK", stomptest.Encode("NACK", "", r), "id not opt", "id", false},
		{"bare UNSUBSCRIBE", stomptest.Encode("UNSUBSCRIBE", "", r), "id not opt", "id", false},
		{"negative length", stomptest.Send("/topic/a", "", r, "content-length:-1"), "len not +int", "content-length", false},
		{"signed length", stomptest.Send("/topic/a", "x", "content-length:+1", r), "len not +int", "content-length", false},
		{"hexadecimal length", stomptest.Send("/topic/a", "x", r, "content-length:0x1"), "len not +int", "content-length", false},
		{"empty length", stomptest.Send("/topic/a", "", r, "content-length:"), "len not +int", "content-length", false},
		{"writing statistics", stomptest.Send("/xtomp/stat", "", r), "blocked", "/xtomp/stat", false},
		{"many headers", stomptest.Send("/topic/a", "", append([]string{r}, series("k:", 7)...)...), "hdr flup", "max_headers", false},
		{"endless header", "SEND\nreceipt:r\nk:" + strings.Repeat("x", 1100), "hdr flup", "max_header_size", false},
		{"long name", stomptest.Send("/topic/"+long[7:], "", r), "hdr flup", "256", false},
		{"long id", stomptest.Subscribe(long, "/topic/a", r), "hdr flup", "256", false},
		{"announced body", "SEND\nreceipt:r\ndestination:/topic/a\ncontent-length:101\n\n", "msg flup", "max_message_size", false},
		{"length beyond 64 bits", "SEND\nreceipt:r\ndestination:/topic/a\ncontent-length:18446744073709551617\n\n", "msg flup", "max_message_size", false},
		{"endless body", "SEND\nreceipt:r\ndestination:/topic/a\n\n" + long[:101], "msg flup", "max_message_size", false},
		{"error before unread input", stomptest.Send("/topic/a", strings.Repeat("x", 4<<20), r), "msg flup", "max_message_size", false},
		{"full queue", stomptest.Send("/queue/a", "") + stomptest.Send("/queue/a", "", r), "q flup", "max_messages", false},
		{"second subscriber", stomptest.Subscribe("0", "single") + stomptest.Subscribe("1", "single", r), "dest flup", "max_connections", false},
		{"third subscription", stomptest.Subscribe("0", "/topic/a") + stomptest.Subscribe("1", "/topic/a") + stomptest.Subscribe("2", "/topic/a", r), "subs flup", "max_subscriptions", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := stomptest.Start(t, directives)
			bystander := b.Connect().Subscribe("0", "/topic/a")
			bystander.Send("/queue/kept", "accepted earlier")

			c := b.Connect()
			c.Write(test.input)
			f := c.Refused(test.word)
			checkCause(t, f, test.names)
			if !test.unparsed && f.Get("receipt-id") != "r" {
				t.Errorf("no receipt-id in %v", f)
			}

			bystander.Send("/topic/a", "unaffected")
			bystander.Message("unaffected")
			bystander.Subscribe("1", "/queue/kept").Message("accepted earlier")
		})
	}
}

func TestErrorWordsOfConnect(t *testing.T) {
	t.Parallel()
	connect := func(headers ...string) string { return stomptest.Encode("CONNECT", "", headers...) }
	for _, test := range []struct{ name, directives, input, word, names string }{
		{"frame before CONNECT", "", stomptest.Send("memq", "x"), "syntax", "CONNECT"},
		{"HTTP without websockets", "", "GET / HTTP/1.1\r\nHost: x\r\n\r\n", "syntax", "websockets"},
		{"one number", "", connect("heart-beat:1000"), "ecg err", "heart-beat"},
		{"three numbers", "", connect("heart-beat:0,0,0"), "ecg err", "heart-beat"},
		{"negative beats", "", connect("heart-beat:-1,0"), "ecg err", "heart-beat"},
		{"asks for fast beats", "", connect("heart-beat:0,99"), "ecg err", "heart_beat_write_min"},
		{"promises slow beats", "heart_beat_read 5s;", connect("heart-beat:5001,0"), "ecg err", "heart_beat_read"},
		{"no credentials", "login a; passcode b;", connect(), "auth err", "passcode"},
		{"no token", "secret s3cret;", connect("login:a", "passcode:b"), "sha auth err", "secret"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := stomptest.Start(t, test.directives).Dial()
			c.Write(test.input)
			checkCause(t, c.Refused(test.word), test.names)
		})
	}
}

// checkCause wants a body of one short line that mentions the setting.
func checkCause(t *testing.T, f stomptest.Frame, setting string) {
	t.Helper()
	if !strings.Contains(f.Body, setting) || strings.ContainsFunc(f.Body, unicode.IsControl) || len(f.Body) > 400 {
		t.Errorf("want one line that mentions %q, got %v", setting, f)
	}
}

func TestMaxDestinationsCountsOnlyThoseInUse(t *testing.T) {
	withEachLoopCount(t, "max_destinations 2;"+topicsAndQueues, func(t *testing.T, b *stomptest.Broker) {
		c := b.Connect().Subscribe("0", "/topic/a")
		c.Send("/queue/a", "held")
		for _, frame := range []string{stomptest.Send("/queue/b", ""), stomptest.Subscribe("0", "/topic/b")} {
			late := b.Connect()
			late.Write(frame)
			checkCause(t, late.Refused("dest flup"), "max_destinations")
		}
		for _, name := range series("/topic/", 12) {
			c.Do("UNSUBSCRIBE", "id:0")
			c.Subscribe("0", name)
		}
	})
}

func TestWorkerConnections(t *testing.T) {
	t.Parallel()
	cfg := stomptest.Config(t, "")
	cfg.WorkerConnections = 2
	b := stomptest.Serve(t, cfg)
	first, second := b.Connect(), b.Connect()
	for _, hello := range []string{"CONNECT\n\n\x00", ""} {
		late := b.Dial()
		late.Write(hello)
		checkCause(t, late.Refused("conn flup"), "worker_connections")
	}
	first.Sync()
	second.Do("DISCONNECT")
	second.Closed()
	b.Connect().Sync()
}

func TestFullBrokerAnswersInEachClientsProtocol(t *testing.T) {
	t.Parallel()
	certificate := stomptest.NewCertificate(t)
	cfg := stomptest.Config(t, "websockets on;"+certificate.Listener())
	cfg.WorkerConnections = 1
	b := stomptest.Serve(t, cfg)
	b.Connect()

	// The broker listens only briefly for a refused client's first bytes, and a busy machine can miss that.
	for _, answered := range []func() bool{
		func() bool {
			c := dialTLS(t, b, certificate.Trust())
			defer c.Close()
			_ = c.TryWrite("CONNECT\n\n\x00")
			f, _ := c.Read()
			return f.Get("message") == "conn flup"
		},
		func() bool {
			response, err := http.Get("http://" + b.Addr() + "/health_check")
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusServiceUnavailable
		},
	} {
		for start := time.Now(); !answered(); {
			if time.Since(start) > stomptest.Patience {
				t.Fatal("a client was never told that the broker is full")
			}
		}
	}
}
