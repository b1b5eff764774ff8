package frame_test

import (
	"bytes"
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"xtomp/frame"
)

// TestMain makes the properties repeatable. The flags still override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func cut(t *rapid.T, s string) (pieces []string) {
	for s != "" {
		n := rapid.IntRange(1, len(s)).Draw(t, "piece")
		pieces, s = append(pieces, s[:n]), s[n:]
	}
	return pieces
}

func joined(least, most int, words ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(words), least, most), func(s []string) string { return strings.Join(s, "") })
}

func TestAnySplitGivesTheSameResult(t *testing.T) {
	commands := rapid.SampledFrom([]string{"SEND\n", "ACK\r\n", "\nCONNECT\n", "STOMP\n", "SEND\n", "FETCH\n", "x"})
	headers := joined(0, 4, "a:b\n", "c:\r\n", "d\\c:\\r\n", "receipt:1\n", "content-length:2\n", "e", ":", "\\", "\r", "\x00")
	bodies := joined(0, 3, "x", "yz", "\n", "\x00")
	rapid.Check(t, func(t *rapid.T) {
		var in string
		for range rapid.IntRange(1, 4).Draw(t, "frames") {
			in += commands.Draw(t, "command") + headers.Draw(t, "headers") + "\n" + bodies.Draw(t, "body") + "\x00"
		}
		p := frame.Parser{
			Version:       frame.Version(rapid.IntRange(0, 2).Draw(t, "version")),
			MaxHeaders:    rapid.IntRange(0, 4).Draw(t, "max headers"),
			MaxHeaderSize: rapid.IntRange(0, 40).Draw(t, "max header size"),
			BodyLimit:     bodyLimit(rapid.IntRange(0, 6).Draw(t, "max body")),
		}
		if whole, split := parse(p, in), parse(p, cut(t, in)...); !split.same(whole) {
			t.Fatalf("%q gave %v, but in one piece %v", in, split, whole)
		}
	})
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	text := joined(0, 5, "a", "é", " ", ":", "\\", "\r", "\n", "\\n", "\xff")
	rapid.Check(t, func(t *rapid.T) {
		var wire []byte
		var want result
		for range rapid.IntRange(1, 3).Draw(t, "frames") {
			f := &frame.Frame{Command: frame.Message, Body: rapid.SliceOf(rapid.Byte()).Draw(t, "body")}
			for range rapid.IntRange(0, 4).Draw(t, "headers") {
				f.Add(text.Draw(t, "name")+"x", text.Draw(t, "value"))
			}
			if bytes.Contains(f.Body, []byte{0}) || rapid.Bool().Draw(t, "sized") {
				f.Add("content-length", strconv.Itoa(len(f.Body)))
			}
			wire, want.frames = f.Append(wire, frame.V12), append(want.frames, describe(f))
		}
		if got := parse(frame.Parser{}, cut(t, string(wire))...); !got.same(want) {
			t.Fatalf("%q gave %v, want %v", wire, got, want)
		}
	})
}

func FuzzParser(f *testing.F) {
	f.Add("SEND\ndestination:a\ncontent-length:1\n\n\x00\x00\nACK\r\nid:\\c\r\n\r\n\x00", uint8(3), uint8(0), uint8(64))
	f.Add("CONNECT\nlogin:\\\nreceipt:1\n\nbody\x00", uint8(0), uint8(1), uint8(9))
	f.Fuzz(func(t *testing.T, in string, size, version, limit uint8) {
		p := frame.Parser{
			Version:    frame.Version(version % 3),
			MaxHeaders: int(limit % 8), MaxHeaderSize: int(limit), BodyLimit: bodyLimit(int(limit)),
		}
		if whole, split := parse(p, in), parse(p, chunks(in, int(size)+1)...); !split.same(whole) {
			t.Fatalf("got %v, but in one piece %v", split, whole)
		}

		first, _, err := new(frame.Parser).Next([]byte(in))
		if first == nil || err != nil || first.Command == frame.Connect || first.Command == frame.Stomp || first.Command == frame.Connected {
			return // the handshake has no escapes, so it cannot spell every header
		}
		if again := parse(frame.Parser{}, string(first.Append(nil, frame.V12))); !again.same(result{frames: []string{describe(first)}}) {
			t.Fatalf("%q was written and read back as %v", describe(first), again)
		}
	})
}
