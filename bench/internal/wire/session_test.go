package wire

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"pgregory.net/rapid"
)

// A diary writes down all that a session reports.
type diary []string

func (d *diary) Delivered(s Stamp, n int, token []byte) {
	for range n {
		*d = append(*d, fmt.Sprint(s, string(token)))
		s.Sequence++
	}
}

func (d *diary) Damaged()                { *d = append(*d, "damaged") }
func (d *diary) Foreign(n int, _ []byte) { *d = append(*d, slices.Repeat([]string{"foreign"}, n)...) }
func (d *diary) Confirmed()              { *d = append(*d, "confirmed") }

func stamped(size int, s Stamp) []byte {
	body := NewBody(size)
	s.Put(body)
	return body
}

// A dialect is how some broker writes a delivery with a token, and a confirmation.
type dialect struct {
	name     string
	protocol Protocol
	token    Token
	format   string // takes the token, the body's length and the body
	prefix   string // of each token
	confirm  string
}

var dialects = []dialect{
	{"stomp", STOMP{}, NoToken, "MESSAGE\nsubscription:0\nmessage-id:%s\ndestination:/topic/bench-abcd\ncontent-length:%d\n\n%s\x00", "", "RECEIPT\nreceipt-id:x\n\n\x00"},
	{"nats", NATS{}, NoToken, "MSG bench-abcd 0%.0s %d\r\n%s\r\n", "", "PONG\r\n"},
	{"acks", STOMP{}, AckID, "MESSAGE\nsubscription:0\nack:%s\ndestination:/topic/bench-abcd\ncontent-length:%d\n\n%s\x00", "", "RECEIPT\nreceipt-id:x\n\n\x00"},
	{"escapes and a newline", STOMP{}, AckID, "MESSAGE\nack:%s\nack:shadowed\ncontent-length:%d\n\n%s\x00\n", `ID\chost-1\c`, "RECEIPT\n\n\x00\n"},
	{"CRLF and no length", STOMP{}, ReplyTo, "MESSAGE\r\nreply-to:%s\r\nsize:%d\r\n\r\n%s\x00", "/topic/", "RECEIPT\r\n\r\n\x00"},
	{"nats requests", NATS{}, ReplyTo, "MSG bench-abcd 0 %s %d\r\n%s\r\n", "inbox.", "PONG\r\n"},
	{"redis", Redis{}, NoToken, ">3\r\n$7\r\nmessage\r\n$10\r\nbench-abcd%.0s\r\n$%d\r\n%s\r\n", "", ">3\r\n$9\r\nsubscribe\r\n$1\r\na\r\n:1\r\n+OK\r\n"},
	{"relay", Relay{}, NoToken, "", "", "\x8a\x00"},
}

func (d dialect) delivery(token string, body []byte) []byte {
	if d.protocol.Features().Framed {
		return serverFrame(ws.OpBinary, body)
	}
	return fmt.Appendf(nil, d.format, token, len(body), body)
}

// compressed returns a message in two frames, with a control frame between them.
func compressed(payload []byte) []byte {
	var buf bytes.Buffer
	w, _ := flate.NewWriter(&buf, flate.HuffmanOnly) // the level exists
	_, _ = w.Write(payload)
	_ = w.Flush()
	deflated := buf.Bytes()[:buf.Len()-4]
	first := ws.NewFrame(ws.OpText, false, deflated[:len(deflated)/2])
	first.Header.Rsv = ws.Rsv(true, false, false)
	return slices.Concat(ws.MustCompileFrame(first), serverFrame(ws.OpPong, nil), serverFrame(ws.OpContinuation, deflated[len(deflated)/2:]))
}

func serverFrame(op ws.OpCode, payload []byte) []byte {
	return ws.MustCompileFrame(ws.NewFrame(op, true, payload))
}

func TestStampSurvivesTheWireAsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Stamp{
			Run:      rapid.Uint32Max(MostRuns).Draw(t, "run"),
			Stream:   rapid.Uint32Max(MostStreams-1).Draw(t, "stream"),
			Sequence: rapid.Uint64Max(1<<48-1).Draw(t, "sequence"),
			Due:      time.Duration(rapid.Int64Range(0, 1<<48-1).Draw(t, "due")),
		}
		body := stamped(StampSize, want)
		if got := readStamp(body); got != want {
			t.Fatalf("read %v, want %v", got, want)
		}
		if slices.Min(body) < ' ' || slices.Max(body) > '~' {
			t.Fatalf("%q is not printable", body)
		}
	})
}

// Whether a frame is skimmed or parsed depends on the split, and must not show.
func TestSessionReportsTheSameHoweverInputIsSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := rapid.SampledFrom(dialects).Draw(t, "dialect")
		size := rapid.SampledFrom([]int{StampSize, 31, 128, 70_000}).Draw(t, "size")
		var stream []byte
		var ends []int
		var want diary
		for i := range rapid.IntRange(1, 30).Draw(t, "frames") {
			stamp, id := Stamp{Run: 7, Stream: 3, Sequence: uint64(50 + i)}, fmt.Sprint(d.prefix, 90+i)
			switch rapid.IntRange(0, 19).Draw(t, "oddity") {
			case 17:
				stamp.Sequence += 64
			case 18:
				stamp.Due++
			case 19:
				stamp.Stream++
			}
			token := id
			body := stamped(size, stamp)
			switch kind := rapid.IntRange(0, 9).Draw(t, "kind"); {
			case kind == 0:
				stream = append(stream, d.confirm...)
				want.Confirmed()
				continue
			case kind == 1:
				body = body[:size-1]
				want.Damaged()
			case kind == 2 && size > StampSize:
				body[rapid.IntRange(StampSize, size-1).Draw(t, "flipped")] ^= 0x20
				want.Damaged()
			case kind == 3:
				stamp.Run++
				body = stamped(size+rapid.IntRange(0, 1).Draw(t, "longer"), stamp)
				want.Foreign(1, nil)
			default:
				if d.token == NoToken {
					token = ""
				}
				want.Delivered(stamp, 1, []byte(token))
			}
			stream = append(stream, d.delivery(id, body)...)
			ends = append(ends, len(stream))
		}

		pieces := func(whole []byte) (all [][]byte) {
			for len(whole) > 0 {
				n := rapid.IntRange(1, len(whole)).Draw(t, "piece")
				all, whole = append(all, whole[:n]), whole[n:]
			}
			return all
		}
		overWebSocket := rapid.Bool().Draw(t, "websocket")
		if overWebSocket && !d.protocol.Features().Framed {
			var framed []byte
			if rapid.Bool().Draw(t, "a frame each") {
				from := 0
				for _, end := range append(ends, len(stream)) {
					framed, from = append(framed, serverFrame(ws.OpText, stream[from:end])...), end
				}
			} else {
				for _, piece := range pieces(stream) {
					if rapid.IntRange(0, 3).Draw(t, "compressed") == 3 {
						framed = append(framed, compressed(piece)...)
					} else {
						framed = slices.Concat(framed, serverFrame(ws.OpText, piece), serverFrame(ws.OpPong, nil))
					}
				}
			}
			stream = framed
		}

		var got diary
		s := NewSession(Expect(d.protocol, 7, NewBody(size), d.token), &got, overWebSocket)
		for _, piece := range pieces(stream) {
			read := bytes.Clone(piece)
			if err := s.Feed(read); err != nil {
				t.Fatal(err)
			}
			clear(read) // as the next read would
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	})
}

func TestSessionNamesWhatWentWrong(t *testing.T) {
	for _, c := range []struct {
		protocol   Protocol
		sent, want string
	}{
		{STOMP{}, "ERROR\nmessage:auth err\n\nwrong passcode\n\x00", `ERROR "auth err": "wrong passcode"`},
		{STOMP{}, "INFO {\"server_id\":\"x\"}\r\n", "not STOMP"},
		{STOMP{}, "MESSAGE\nsubscription:0\n\nbody\x00", "lacks its ack header"},
		{NATS{}, "-ERR 'Slow Consumer'\r\n", `-ERR "Slow Consumer"`},
		{NATS{}, "HTTP/1.1 400 Bad Request\r\n", "not NATS"},
		{Redis{}, "-ERR max number of clients reached\r\n", "max number of clients"},
		{Redis{}, "CONNECTED\r\n", "not RESP3"},
		{NATS{}, "MSG a 0 many\r\n", "not NATS"},
		{NATS{}, "MSG a 0 1\r\nlonger\r\n", "not NATS"},
		{NATS{}, strings.Repeat("x", longestHead+1), "not NATS"},
	} {
		err := NewSession(Expect(c.protocol, 0, NewBody(32), AckID), new(diary), false).Feed([]byte(c.sent))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("after %.40q: got %v, want %q", c.sent, err, c.want)
		}
	}
}

func TestSessionAnswersPings(t *testing.T) {
	s := NewSession(Expect(NATS{}, 0, NewBody(32), NoToken), new(diary), true)
	if err := s.Feed(append(serverFrame(ws.OpPing, []byte("there?")), serverFrame(ws.OpBinary, []byte("PING\r\n"))...)); err != nil {
		t.Fatal(err)
	}
	replies := bytes.NewBuffer(s.TakeReplies(nil))
	for _, want := range []ws.Frame{ws.NewPongFrame([]byte("there?")), ws.NewBinaryFrame([]byte("PONG\r\n"))} {
		header, err := ws.ReadHeader(replies)
		if err != nil || !header.Masked {
			t.Fatalf("got %+v, %v, want a masked frame", header, err)
		}
		got := ws.Frame{Header: header, Payload: replies.Next(int(header.Length))}
		if got = ws.UnmaskFrame(got); got.Header.OpCode != want.Header.OpCode || !bytes.Equal(got.Payload, want.Payload) {
			t.Errorf("got %v %q, want %v %q", got.Header.OpCode, got.Payload, want.Header.OpCode, want.Payload)
		}
	}
	if err := s.Feed(serverFrame(ws.OpClose, nil)); !errors.Is(err, io.EOF) {
		t.Errorf("a close frame gave %v", err)
	}
}

// A counter is the least that a receiver can do.
type counter struct{ sum uint64 }

func (c *counter) Delivered(_ Stamp, n int, _ []byte) { c.sum += uint64(n) }
func (*counter) Damaged()                             { panic("damaged") }
func (*counter) Foreign(int, []byte)                  { panic("foreign") }
func (*counter) Confirmed()                           {}

// burst returns a session and n deliveries for it.
func burst(d dialect, n int, overWebSocket bool) (*Session, []byte) {
	var stream []byte
	for i := range n {
		frame := d.delivery(fmt.Sprint(d.prefix, 100_000+i), stamped(128, Stamp{Sequence: uint64(i)}))
		if overWebSocket && !d.protocol.Features().Framed {
			frame = serverFrame(ws.OpText, frame)
		}
		stream = append(stream, frame...)
	}
	return NewSession(Expect(d.protocol, 0, NewBody(128), d.token), &counter{}, overWebSocket), stream
}

func TestFeedAllocatesNothing(t *testing.T) {
	for _, d := range dialects {
		s, original := burst(d, 100, false)
		stream := bytes.Clone(original)
		allocations := testing.AllocsPerRun(10, func() {
			copy(stream, original)
			if err := errors.Join(s.Feed(stream[:1000]), s.Feed(stream[1000:])); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", d.name, allocations)
		}
	}
}

func BenchmarkFeed(b *testing.B) {
	const deliveries = 1000
	for _, d := range dialects {
		for _, transport := range []string{"tcp", "ws"} {
			b.Run(d.name+"/"+transport, func(b *testing.B) {
				s, stream := burst(d, deliveries, transport == "ws")
				read := bytes.Clone(stream)
				for b.Loop() {
					copy(read, stream) // as a read would, and timed with the rest
					if err := s.Feed(read); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N)/deliveries, "ns/delivery")
			})
		}
	}
}
