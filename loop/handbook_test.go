package loop_test

import (
	"strings"
	"testing"

	"xtomp/conf"
	"xtomp/internal/stomptest"
)

func TestH1NoVersionNegotiation(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	for _, offer := range []string{"host:none", "accept-version:1.0", "accept-version:1.0,1.1", "accept-version:9.9", "accept-version:"} {
		c := b.Dial()
		c.Write(stomptest.Encode("CONNECT", "", offer))
		c.Next("CONNECTED", "version:1.2")
		c.Subscribe("0", "memtop").Send("memtop", offer, `only-in-1.2:\r`)
		c.Message(offer, `only-in-1.2:\r`)
	}
}

func TestH2RepliesHaveNoContentHeaders(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Dial()
	c.Write("CONNECT\n\n\x00", stomptest.Send("memtop", "", "receipt:r"), "NONSENSE\n\n\x00")
	for _, command := range []string{"CONNECTED", "RECEIPT", "ERROR"} {
		c.Next(command, "content-type", "content-length")
	}
}

func TestH3ContentLengthIsOptional(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Connect().Subscribe("0", "memtop")
	c.Send("memtop", "two\n\nparagraphs")
	c.Message("two\n\nparagraphs", "content-length:15")
	c.Send("memtop", "\x00a\x00", "content-length:3")
	c.Message("\x00a\x00")

	// Without a length, what follows the first NUL is taken for a frame.
	c.Write(stomptest.Send("/topic/unheard", "a\x00b\n\n"))
	c.Refused("syntax")
}

func TestH4EarlyFramesWaitForTheLogin(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "login app; passcode right;")
	early := func(passcode string) *stomptest.Client {
		c := b.Dial()
		c.Write(stomptest.Encode("CONNECT", "", "login:app", "passcode:"+passcode),
			stomptest.Send("memq", "first "+passcode, "receipt:1"), stomptest.Send("memq", "second "+passcode, "receipt:2"))
		return c
	}
	early("wrong").Refused("auth err")
	c := early("right")
	c.Next("CONNECTED")
	c.Next("RECEIPT", "receipt-id:1")
	c.Next("RECEIPT", "receipt-id:2")
	c.Subscribe("0", "memq").Messages("first right", "second right")
}

func TestH5AcceptsCRLFAndSendsLF(t *testing.T) {
	t.Parallel()
	c := stomptest.Start(t, "").Dial()
	c.Write("CONNECT\r\nhost:x\r\n\r\n\x00\r\n", "SUBSCRIBE\r\nid:0\r\ndestination:memtop\r\n\r\n\x00",
		"SEND\r\ndestination:memtop\nk:v\r\n\r\nbody\r\n\x00")
	connected := c.Next("CONNECTED")
	message := c.Message("body\r\n", "k:v", "subscription:0")
	if head := strings.Join(append(connected.Headers, message.Headers...), "\n"); strings.Contains(head, "\r") {
		t.Errorf("the broker sent a CR in %q", head)
	}
}

func TestH6HeadersAreNeverTrimmed(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	c := b.Connect().Subscribe(" 7 ", "memtop")
	c.Send("memtop", "", " padded name :\tpadded value ")
	c.Message("", "subscription: 7 ", " padded name :\tpadded value ")
	c.Write(stomptest.Send("/topic/unheard", "", "receipt: r "))
	c.Next("RECEIPT", "receipt-id: r ")

	for frame, word := range map[string]string{
		stomptest.Send(" memtop", ""):                                       "destination unknown",
		stomptest.Send("memtop ", ""):                                       "destination unknown",
		stomptest.Send("/topic/a ", ""):                                     "destination unknown",
		stomptest.Subscribe("0", "/queue/a\t"):                              "destination unknown",
		stomptest.Subscribe("0", "memq", "ack: client"):                     "syntax",
		stomptest.Subscribe("0", "memq", "ack:client", "prefetch-count: 1"): "syntax",
		stomptest.Send("memtop", "x", "content-length: 1"):                  "len not +int",
		stomptest.Send("memtop", "x", "content-length:1 "):                  "len not +int",
	} {
		c := b.Connect()
		c.Write(frame)
		c.Refused(word)
	}
	c = b.Dial()
	c.Write(stomptest.Encode("CONNECT", "", "heart-beat:1000, 1000"))
	c.Refused("ecg err")
}

func TestH7IDs(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	previous := -1
	for _, id := range []string{"0", "007", "sub-1", "ünï", `a\cb\\c`, strings.Repeat("x", 256)} {
		c := b.Connect().Subscribe(id, "memtop")
		c.Send("memtop", "")
		got := messageID(t, c.Message("", "subscription:"+id))
		if got <= previous || previous < 0 && got != 0 {
			t.Errorf("message id %d follows %d", got, previous)
		}
		previous = got
	}
}

func TestH8NoTransactions(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	for _, frame := range []string{
		stomptest.Encode("BEGIN", "", "transaction:t"), stomptest.Encode("COMMIT", "", "transaction:t"), stomptest.Encode("ABORT", "", "transaction:t"),
		stomptest.Send("memq", "refused", "transaction:t"), stomptest.Encode("ACK", "", "id:0", "transaction:t"),
	} {
		c := b.Connect()
		c.Write(frame, stomptest.Send("memq", "too late"))
		c.Refused("syntax")
	}
	holdsOnly(b, "memq")
}

// TestErrorWords has the step past each limit.
func TestH9EachLimitCanBeReached(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, `max_headers 4; max_subscriptions 2;
		destination { name /queue/*; min_delivery 1; max_messages 2; max_message_size 10; max_connections 1; }`)
	longest := "/queue/" + strings.Repeat("n", 256-len("/queue/"))
	c := b.Connect()
	c.Send(longest, "0123456789", "a:", "b:") // with destination and receipt, four headers
	c.Send(longest, "second")
	c.Subscribe("0", longest).Subscribe("1", "/queue/other").Messages("0123456789", "second")

	for _, over := range []string{"max_headers 1025;", "max_header_size 1025k;", "destination { name q; max_message_size 257m; }"} {
		if _, err := conf.Parse("xtomp { server { " + over + " } }"); err == nil {
			t.Errorf("%s passes a compiled ceiling", over)
		}
	}
}

func TestH10MessagesEndWithTheBroker(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	c := b.Connect()
	c.Send("memq", "forgotten")
	c.Close()
	b.Stop()
	holdsOnly(stomptest.Start(t, ""), "memq")
}

func TestH11TopicsAlwaysAutoAck(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	c := b.Connect()
	c.Send("memtop", "missed")
	c.Subscribe("0", "memtop", "ack:client", "prefetch-count:1").SendEach("memtop", "one", "two")
	got := c.Messages("one", "two")
	c.Do("NACK", ackOf(got[0]))
	c.Do("ACK", ackOf(got[1]))
	c.Do("ACK", "id:never delivered")
	c.Send("memtop", "three")
	c.Message("three")
}

func TestH12QueuesDeliverAtLeastOnce(t *testing.T) {
	t.Parallel()
	for mode, left := range map[string][]string{
		"auto": nil, "client": {"c"}, "client-individual": {"a", "c"},
	} {
		t.Run(mode, func(t *testing.T) {
			b := stomptest.Start(t, "")
			c := b.Connect()
			c.SendEach("memq", "a", "b", "c")
			got := c.Subscribe("0", "memq", "ack:"+mode).Messages("a", "b", "c")
			c.Do("ACK", "id:"+got[1].Get("message-id"))
			c.Do("DISCONNECT")
			c.Closed()
			holdsOnly(b, "memq", left...)
		})
	}
}
