package loop_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

func TestConnected(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	sessions := map[string]bool{"": true, "0": true}
	for _, hello := range []string{"CONNECT\n\n\x00", "STOMP\nhost:any\\thing\n\n\x00", "\n\r\nCONNECT\ncontent-length:0\nreceipt:r\n\n\x00"} {
		c := b.Dial()
		c.Write(hello)
		f := c.Next("CONNECTED", "heart-beat:0,0")
		if sessions[f.Get("session")] || !strings.HasPrefix(f.Get("server"), "xtomp/") {
			t.Errorf("%q got %v", hello, f)
		}
		sessions[f.Get("session")] = true
		c.Sync() // CONNECT's own receipt would come first
	}
}

func TestEveryFrameTakesAReceiptAndAZeroLength(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "compat on;").Connect()
	for _, line := range []string{
		"SEND destination:memtop", "SUBSCRIBE id:0 destination:memtop", "ACK id:9", "NACK id:9", "UNSUBSCRIBE id:0",
		"BEGIN transaction:a", "COMMIT transaction:a", "BEGIN transaction:a", "ABORT transaction:a", "DISCONNECT",
	} {
		words := strings.Fields(line)
		c.Do(words[0], append(words[1:], "content-length:0")...)
	}
	c.Closed()
}

func TestNothingFollowsAFramesNUL(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Dial()
	c.Write("CONNECT\n\n\x00\n\r\n\n", stomptest.Send("memtop", "", "receipt:a"), "\n", stomptest.Encode("DISCONNECT", "", "receipt:b"))
	stomptest.Must(t, c.Conn.SetReadDeadline(time.Now().Add(stomptest.Patience)))
	all, err := io.ReadAll(c.Conn)
	stomptest.Must(t, err)
	if _, rest, _ := strings.Cut(string(all), "\x00"); rest != "RECEIPT\nreceipt-id:a\n\n\x00RECEIPT\nreceipt-id:b\n\n\x00" {
		t.Errorf("after CONNECTED came %q", rest)
	}
}

func TestInputMayArriveAByteAtATime(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Dial()
	input := "CONNECT\r\n\r\n\x00" + stomptest.Subscribe("0", "memtop") + stomptest.Send("memtop", "a\x00b", "content-length:3", `k:\n`)
	for i := range len(input) {
		c.Write(input[i : i+1])
	}
	c.Next("CONNECTED")
	c.Message("a\x00b", `k:\n`)
}

func TestMessageHeaders(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	for name, test := range map[string]struct{ sent, want []string }{
		"keep their order":      {[]string{"z:1", "a:2", "content-type:a/b"}, []string{"z:1", "a:2", "content-type:a/b"}},
		"keep their escapes":    {[]string{`a\cb:\r\n\c\\`}, []string{`a\cb:\r\n\c\\`}},
		"may hold a raw colon":  {[]string{"at:12:30"}, []string{`at:12\c30`}},
		"may be empty":          {[]string{"empty:"}, []string{"empty:"}},
		"count the first time":  {[]string{"destination:/topic/elsewhere", "content-length:4", "content-length:1"}, nil},
		"of other brokers pass": {[]string{"persistent:true", "priority:9", "x-a:b"}, []string{"persistent:true", "priority:9", "x-a:b"}},
		"of the broker cannot be forged": {[]string{
			"subscription:x", "message-id:x", "ack:x", "redelivered:true", "delivery-count:9", "dropped:9", "gap:true",
		}, nil},
	} {
		for _, destination := range []string{"memtop", "memq"} {
			c := b.Connect().Subscribe("s", destination)
			c.Send(destination, "body", test.sent...)
			f := c.Message("body")
			own := []string{"subscription:s", fmt.Sprint("message-id:", messageID(t, f)), "destination:" + destination, "content-length:4"}
			if want := append(own, test.want...); !slices.Equal(f.Headers, want) {
				t.Errorf("headers %s: got %q, want %q", name, f.Headers, want)
			}
			c.Do("DISCONNECT")
		}
	}
}

func TestAckHeaderEqualsMessageID(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Connect()
	for i, mode := range []string{"ack:client", individually} {
		for _, kind := range []string{"/topic/", "/queue/"} {
			name := fmt.Sprint(kind, i)
			c.Subscribe(name, name, mode).Send(name, "")
			if f := c.Message(""); f.Get("ack") != f.Get("message-id") {
				t.Errorf("with %s: %v", mode, f)
			}
		}
	}
}

func TestSubscriptionIDs(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Connect()
	c.Do("SUBSCRIBE", "destination:memtop")
	c.Send("memtop", "named by its destination")
	c.Message("named by its destination", "subscription:memtop")
	c.Do("UNSUBSCRIBE", "destination:memtop")
	c.Do("UNSUBSCRIBE", "id:unknown")
	c.Send("memtop", "unheard")

	c.Write(stomptest.Subscribe("a", "/topic/old"), stomptest.Encode("UNSUBSCRIBE", "", "id:a"), stomptest.Subscribe("a", "/topic/new"))
	c.Subscribe("b", "/topic/new").Send("/topic/old", "unheard")
	c.Send("/topic/new", "twice")
	if got := c.Messages("twice", "twice"); got[0].Get("subscription") == got[1].Get("subscription") {
		t.Errorf("one subscription got both: %v", got)
	}
}

func TestLargestMessageArrivesWhole(t *testing.T) {
	t.Parallel()
	body := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	c := stomptest.Start(t, "max_pending 64k;").Connect() // one message always fits
	for _, destination := range []string{"memtop", "memq"} {
		c.Subscribe(destination, destination).Send(destination, string(body), "content-length:1048576")
		c.Message(string(body))
	}
}
