package dispatch_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// Input that comes a byte at a time is never taken as a repeat, so it shows what is right.
func TestRepeatedHeadsFareAsIfEachWereParsed(t *testing.T) {
	heads := []string{
		"SEND\ndestination:/topic/a\ncontent-length:%d\n\n",
		"\nSEND\r\ncontent-length:%d\r\ndestination:/topic/a\r\nk\\c:v\r\n\r\n",
		"SEND\ndestination:/topic/a\ncontent-length:0%d\ncontent-length:7\n\n",
		"SEND\ndestination:/topic/a\nreceipt:r\ncontent-length:%d\n\n",
		"SEND\ndestination:/topic/b\nx-content-length:5\n\n",
	}
	faults := []string{
		"", "SEND\ndestination:/topic/a\ncontent-length:\n\n\x00", "SEND\ndestination:/topic/a\ncontent-length:1\n\nxx\x00",
		"SEND\ndestination:/topic/a\ncontent-length:201\n\n" + strings.Repeat("x", 201) + "\x00",
		"SEND\ndestination:/topic/b\nx-content-length:5\n\n" + strings.Repeat("x", 201) + "\x00",
	}
	names := []string{"/topic/c", "/topic/a longer one", "/topic/\\c", "/topic/c\r", "/topic/é", "/topic/small", "/topic/once"}
	refused := []string{"/topic/*", "/topic/a ", "/nowhere", "", "/topic/\x00", "/topic/" + strings.Repeat("x", 300)}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var in []byte
		for range 4 {
			head, size := heads[random.IntN(len(heads))], 0
			for range random.IntN(8) {
				if random.IntN(2) == 0 {
					size = random.IntN(201)
				}
				head := head
				if n := random.IntN(60); n == 0 {
					head = strings.Replace(head, "/topic/a", refused[random.IntN(len(refused))], 1)
				} else if n < 30 && seed%2 == 0 {
					head = strings.Replace(head, "/topic/a", names[random.IntN(len(names))], 1)
				}
				if strings.Contains(head, "%d") {
					in = fmt.Appendf(in, head, size)
				} else {
					in = append(in, head...)
				}
				in = append(append(in, strings.Repeat("x", size)...), 0)
			}
		}
		in = append(in, faults[random.IntN(len(faults))]...)
		if whole, split := outcome(t, in, len(in)+1), outcome(t, in, 1); whole != split {
			t.Fatalf("seed %d: %q gave\n%q, and not\n%q", seed, in, whole, split)
		}
	}
}

var messageID = regexp.MustCompile(`(message-id|epoch):\d+`)

// outcome returns what a subscriber and the publisher get, when input comes in reads of this size.
func outcome(t *testing.T, in []byte, size int) string {
	r := newRigWith(t, `destination { name /topic/*; max_message_size 200; }
		destination { name /topic/small; max_message_size 170; } destination { name /topic/once; dedup_window 1m; }`)
	reader, publisher := r.valve("SUBSCRIBE\nid:0\ndestination:/topic/*\n\n\x00"), r.valve("")
	reader.room, publisher.room = 1<<20, 1<<20
	for read := range slices.Chunk(slices.Clone(in), size) {
		r.feed(publisher.conn, read)
	}
	return messageID.ReplaceAllString(string(reader.got)+string(publisher.got), "")
}
