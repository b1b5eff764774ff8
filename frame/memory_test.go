package frame_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"xtomp/frame"
)

var typical = []byte("SEND\ndestination:/topic/prices.eur\ncontent-type:text/plain\ncontent-length:128\n\n" +
	strings.Repeat("x", 128) + "\x00")

// feed passes in to p in pieces of this size, and counts the frames.
func feed(t testing.TB, p *frame.Parser, in []byte, size int) (frames int) {
	for len(in) > 0 {
		f, n, err := p.Next(in[:min(size, len(in))])
		if err != nil {
			t.Fatal(err)
		}
		if in = in[n:]; f != nil {
			frames++
		}
	}
	return frames
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	in := append([]byte("\nSEND\r\na\\c:\\n\r\n\r\nbody\x00"), typical...)
	for _, size := range []int{1, 7, len(in)} {
		p := &frame.Parser{BodyLimit: bodyLimit(128)}
		if n := testing.AllocsPerRun(20, func() { feed(t, p, in, size) }); n != 0 {
			t.Errorf("pieces of %d bytes took %v allocations", size, n)
		}
	}
}

func TestWholeFrameIsNotCopied(t *testing.T) {
	f, n, _ := new(frame.Parser).Next(typical)
	if n != len(typical) || &f.Body[0] != &typical[n-129] {
		t.Error("the body is not the input's own bytes")
	}
}

func TestAppendingToAFrameLeavesTheInputAlone(t *testing.T) {
	const stream = "SEND\na:1\nb:\\c\nc:\\c\n\nx\x00ACK\n\n\x00"
	in := []byte(stream)
	f, _, _ := new(frame.Parser).Next(in)
	for _, h := range f.Headers {
		_, _ = append(h.Name, "!!"...), append(h.Value, "!!"...)
	}
	if _ = append(f.Body, "!!"...); string(in) != stream || describe(f) != "SEND|a=1|b=:|c=:|x" {
		t.Errorf("the input is now %q, and the frame %q", in, describe(f))
	}
}

func TestMemoryFollowsWhatHasArrived(t *testing.T) {
	const limit, slack = 600_000, 2048
	for _, head := range []string{"SEND\n\n", fmt.Sprintf("SEND\ncontent-length:%d\n\n", limit)} {
		p := &frame.Parser{BodyLimit: bodyLimit(limit)}
		feed(t, p, []byte(head), len(head))
		for arrived := 0; arrived < limit; arrived += 1000 {
			if got := p.Retained(); got < arrived || got > min(2*arrived, limit)+slack {
				t.Fatalf("after %q and %d bytes the parser holds %d", head, arrived, got)
			}
			feed(t, p, bytes.Repeat([]byte("x"), 1000), 1000)
		}
	}
}

func TestLargeFrameIsNotKept(t *testing.T) {
	for name, in := range map[string]string{
		"body":         "SEND\n\n" + strings.Repeat("x", 1<<20) + "\x00",
		"escapes":      "SEND\na:" + strings.Repeat(`\c`, 100_000) + "\n\n\x00",
		"many headers": "SEND\n" + strings.Repeat("a:\n", 1000) + "\n\x00",
	} {
		for _, size := range []int{4096, len(in)} {
			p := new(frame.Parser)
			feed(t, p, []byte(in+"\n"), size)
			if p.Retained() > 20<<10 {
				t.Errorf("%s in pieces of %d: an idle parser holds %d bytes", name, size, p.Retained())
			}
		}
	}
}

func BenchmarkParser(b *testing.B) {
	const frames = 1000
	in := bytes.Repeat(typical, frames)
	for _, size := range []int{64 << 10, 100} {
		b.Run(fmt.Sprint("read=", size), func(b *testing.B) {
			var p frame.Parser
			b.SetBytes(int64(len(in)))
			b.ReportAllocs()
			for b.Loop() {
				feed(b, &p, in, size)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*frames), "ns/frame")
		})
	}
}

func BenchmarkAppend(b *testing.B) {
	f, _, _ := new(frame.Parser).Next(typical)
	var out []byte
	b.ReportAllocs()
	for b.Loop() {
		out = f.Append(out[:0], frame.V12)
	}
}
