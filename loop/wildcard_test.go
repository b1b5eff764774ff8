package loop_test

import (
	"slices"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
)

func TestWildcards(t *testing.T) {
	topics := []string{"a", "a.b", "a.c", "a.b.c", "ab", "x.b", "sub/a.b"}
	withEachLoopCount(t, "", func(t *testing.T, b *stomptest.Broker) {
		publisher := b.Connect().Subscribe("0", "/topic/a.c") // one topic exists, and the rest will
		for pattern, matches := range map[string]string{
			"a.*": "a.b a.c", "*.b": "a.b x.b", "*": "a ab", "a.*.c": "a.b.c", "a.>": "a.b a.b.c a.c",
			"a.#": "a a.b a.b.c a.c", "*.b.#": "a.b a.b.c x.b", ">": "a a.b a.b.c a.c ab x.b", "sub/#": "sub/a.b",
		} {
			c := b.Connect().Subscribe("0", "/topic/"+pattern).Subscribe("end", "memtop")
			for _, name := range topics {
				publisher.Send("/topic/"+name, name)
			}
			publisher.Send("memtop", "end")
			var got []string
			for f := c.Next("MESSAGE"); f.Body != "end"; f = c.Next("MESSAGE") {
				got = append(got, strings.TrimPrefix(f.Get("destination"), "/topic/"))
			}
			if slices.Sort(got); strings.Join(got, " ") != matches {
				t.Errorf("%s matched %q, want %s", pattern, got, matches)
			}
		}
	})
}

func TestUnsubscribingAWildcard(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		c := b.Connect().Subscribe("0", "/topic/#")
		for _, name := range series("/topic/", 12) {
			c.Send(name, name)
			c.Message(name)
		}
		c.Write(stomptest.Encode("UNSUBSCRIBE", "", "id:0"), receiptedSends(series("/topic/", 24), "unheard"))
		expectReceipts(c, series("/topic/", 24))
		c.Subscribe("0", "memtop").Send("memtop", "end")
		c.Message("end")
	})
}

func TestWildcardSkipsWhatTheClientMayNotHave(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, `listen 127.0.0.1:0 web;
		account { name root; passcode pw; } account { name ann; passcode pw; read /t/a.ok*; }
		destination { name /t/*; }
		destination { name /t/a.ok-filtered; filter on; filter_header to; }
		destination { name /t/a.ok-queue; min_delivery 1; }
		destination { name /t/a.ok-inside; web_read_block on; }`)
	c, publisher := stomptest.Dial(t, b.Addrs()[1].String()).Connect(as("ann")...).Subscribe("0", "/t/a.*"), b.Connect(as("root")...)
	for _, name := range []string{"/t/a.private", "/t/a.ok-filtered", "/t/a.ok-queue", "/t/a.ok-inside", "/t/a.ok"} {
		publisher.Send(name, name, "to:ann")
	}
	c.Message("/t/a.ok")
}

func TestMisplacedWildcards(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "")
	for frame, word := range map[string]string{
		stomptest.Send("/topic/a.*", ""):                  "destination unknown",
		stomptest.Send("/queue/#", ""):                    "destination unknown",
		stomptest.Subscribe("0", "/>"):                    "destination unknown",
		stomptest.Subscribe("0", "/queue/a.>"):            "destination unknown",
		stomptest.Subscribe("0", "/topic/a.*", "since:0"): "syntax",
		stomptest.Subscribe("0", "/topic/a.#", "last:1"):  "syntax",
	} {
		c := b.Connect()
		c.Write(frame)
		checkCause(t, c.Refused(word), "wildcard")
	}
}

func TestStaleEpochIsAGapOnAWildcardsFirstMessage(t *testing.T) {
	withEachLoopCount(t, "", func(_ *testing.T, b *stomptest.Broker) {
		for _, name := range series("/topic/", 12) {
			c := b.Connect().Subscribe("0", "/topic/*", "epoch:1")
			c.Send(name, name)
			c.Message(name, "gap:true")
			c.Close()
		}
	})
}

func TestCrowdOnOneWildcardFitsInLittleMemory(t *testing.T) {
	t.Parallel()
	cfg := stomptest.Config(t, "max_memory 2m;")
	cfg.Loops = 16 // the pattern spans families, so each loop has a part in it
	c := stomptest.Serve(t, cfg).Connect()
	ids := series("", 200)
	for _, id := range ids {
		c.Subscribe(id, "/topic/>")
	}
	c.Send("/topic/a", "for all")
	for range ids {
		c.Message("for all")
	}
}
