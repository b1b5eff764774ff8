package ws

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
	"unsafe"

	"github.com/gobwas/ws"

	"xtomp/limits"
)

// sent returns a frame as a client sends it.
func sent(op ws.OpCode, final bool, payload string) string {
	return string(ws.MustCompileFrame(ws.MaskFrameWith(ws.NewFrame(op, final, []byte(payload)), [4]byte{1, 0x82, 3, 0xf4})))
}

func text(payload string) string { return sent(ws.OpText, true, payload) }

func closing(code ws.StatusCode, reason string) string {
	return sent(ws.OpClose, true, string(ws.NewCloseFrameBody(code, reason)))
}

// announced returns the header of a frame, with no payload after it.
func announced(op ws.OpCode, length int64) string {
	var b strings.Builder
	_ = ws.WriteHeader(&b, ws.Header{Fin: true, OpCode: op, Masked: true, Length: length})
	return b.String()
}

type decoded struct {
	data, replies string
	closed        Closed
}

// decode feeds in to a new decoder in pieces of this size.
func decode(in string, size int) decoded { return decodeIn(0, in, size) }

func decodeIn(mode Mode, in string, size int) (all decoded) {
	d, out := Decoder{Mode: mode}, new(Decoded)
	defer d.Close()
	for piece := range slices.Chunk([]byte(in), size) {
		for ; piece != nil || d.Behind(); piece = nil {
			d.Decode(piece, out)
			if all.data, all.replies = all.data+string(out.Data), all.replies+string(out.Pongs); out.Closed != nil {
				all.closed = *out.Closed
			}
			clear(piece)
		}
	}
	return all
}

func TestDecode(t *testing.T) {
	long, ping := strings.Repeat("0123456789é€😀", 20), strings.Repeat("p", 125)
	for name, c := range map[string]struct {
		in, data, replies string
		code              uint16
	}{
		"messages join":        {in: text("a") + text("") + sent(ws.OpBinary, true, "\xff\x00") + text(long), data: "a\xff\x00" + long},
		"fragments":            {in: sent(ws.OpText, false, "a\xe2") + sent(0, false, "") + sent(0, false, "\x82") + sent(0, true, "\xac") + text("\x00"), data: "a€\x00"},
		"ping in a character":  {in: sent(ws.OpText, false, "\xc3") + sent(ws.OpPing, true, "\xff") + sent(0, true, "\xa9"), data: "é", replies: "\x8a\x01\xff"},
		"pings and a pong":     {in: sent(ws.OpPing, true, "") + sent(ws.OpPong, true, "x") + sent(ws.OpPing, true, ping), replies: "\x8a\x00\x8a\x7d" + ping},
		"largest message":      {in: announced(ws.OpBinary, maxMessage) + "a", data: "a"},
		"replacement is text":  {in: text("\ufffd"), data: "\ufffd"},
		"unmasked":             {in: text("a") + "\x81\x01b", data: "a", code: 1002},
		"reserved bit":         {in: "\xc1" + text("a")[1:], code: 1002},
		"reserved opcode":      {in: sent(3, true, ""), code: 1002},
		"reserved control":     {in: sent(0xb, true, "x"), code: 1002},
		"stray continuation":   {in: text("a") + sent(0, true, "b"), data: "a", code: 1002},
		"missing continuation": {in: sent(ws.OpText, false, "a") + text("b"), data: "a", code: 1002},
		"fragmented ping":      {in: sent(ws.OpPing, false, ""), code: 1002},
		"long ping":            {in: announced(ws.OpPing, 126), code: 1002},
		"padded ping":          {in: "\x89\xfe\x00\x01\x00\x00\x00\x00x", code: 1002},
		"bad byte":             {in: text("abc\xffd") + text("e"), data: "abc", code: 1007},
		"surrogate":            {in: text("a\xed\xa0\x80"), data: "a\xed", code: 1007},
		"overlong":             {in: text("\xc0\xaf"), code: 1007},
		"NUL in a character":   {in: text("\xe2\x00\x82\xac"), data: "\xe2", code: 1007},
		"ends in a character":  {in: text("\xc3") + text("\xa9"), data: "\xc3", code: 1007},
		"ends with empty":      {in: sent(ws.OpText, false, "\xc3") + sent(0, true, ""), data: "\xc3", code: 1007},
		"too large":            {in: announced(ws.OpBinary, maxMessage+1), code: 1009},
		"too large in sum":     {in: sent(ws.OpBinary, false, "a") + announced(0, maxMessage), data: "a", code: 1009},
		"length past int64":    {in: "\x82\xff" + strings.Repeat("\xff", 12), code: 1009},
		"half a close code":    {in: sent(ws.OpClose, true, "\x03"), code: 1002},
		"bad close reason":     {in: closing(1000, "\xff"), code: 1007},
	} {
		t.Run(name, func(t *testing.T) {
			for size := 1; size <= len(c.in); size++ {
				got := decode(c.in, size)
				if got.data != c.data || got.replies != c.replies || got.closed.Code != c.code || got.closed.ByPeer {
					t.Fatalf("pieces of %d gave %#v", size, got)
				}
			}
		})
	}
}

func TestPeerCloses(t *testing.T) {
	for _, code := range []ws.StatusCode{1000, 1003, 1007, 1014, 3000, 4999} {
		want := decoded{data: "a", closed: Closed{uint16(code), "bye", true}}
		if got := decode(text("a")+closing(code, "bye")+text("late"), 3); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	for _, code := range []ws.StatusCode{0, 999, 1004, 1005, 1006, 1015, 2999, 5000} {
		if got := decode(closing(code, ""), 99).closed; got.Code != 1002 || got.ByPeer {
			t.Errorf("code %d gave %+v", code, got)
		}
	}
	got := decode(sent(ws.OpClose, true, ""), 99).closed
	if echo := AppendClose(nil, got.Code, got.Reason); !got.ByPeer || string(echo) != "\x88\x00" {
		t.Errorf("a close with no code gave %+v, answered with %q", got, echo)
	}
}

func TestDecoderIsCheap(t *testing.T) {
	var d Decoder
	wire := text(strings.Repeat("é", 100)) + sent(ws.OpPing, true, "x") + text("b")
	in, out := make([]byte, len(wire)), new(Decoded)
	allocations := testing.AllocsPerRun(10, func() {
		copy(in, wire)
		d.Decode(in, out)
	})
	for _, c := range []byte(wire) {
		d.Decode([]byte{c}, out)
	}
	if size := unsafe.Sizeof(d); allocations != 0 || d.held != nil || size > 32 {
		t.Errorf("%v allocations, %d bytes, idle buffer %v", allocations, size, d.held)
	}
}

func TestAppendedFramesAreWhatTheLibraryWrites(t *testing.T) {
	for _, length := range []int{0, 125, 126, 65535, 65536, 1 << 28} {
		for op, isText := range map[ws.OpCode]bool{ws.OpText: true, ws.OpBinary: false} {
			want := bytes.NewBufferString("before")
			_ = ws.WriteHeader(want, ws.Header{Fin: true, OpCode: op, Length: int64(length)})
			if got := AppendHeader([]byte("before"), isText, length); !bytes.Equal(got, want.Bytes()) {
				t.Errorf("length %d gave %q, want %q", length, got, want)
			}
		}
	}
	if got := AppendPing(nil); !bytes.Equal(got, ws.CompiledPing) {
		t.Errorf("ping is %q", got)
	}
	want := ws.MustCompileFrame(ws.NewCloseFrame(ws.NewCloseFrameBody(1008, strings.Repeat("é", 61))))
	if got := AppendClose(nil, ClosePolicy, strings.Repeat("é", 100)); !bytes.Equal(got, want) {
		t.Errorf("a long reason gave %q", got)
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add(text("a€")+sent(ws.OpPing, true, "p")+closing(1000, "bye"), uint8(0))
	f.Add(sent(ws.OpText, false, "\xf0\x9f")+sent(0, true, "\x98\x80"+strings.Repeat("x", 130)), uint8(4))
	f.Add("aé€😀", uint8(1))
	f.Fuzz(func(t *testing.T, in string, size uint8) {
		if whole, split := decode(in, len(in)+1), decode(in, int(size)+1); whole != split {
			t.Fatalf("got %#v, but in one piece %#v", split, whole)
		}
		got := decode(text(in), int(size)+1)
		if valid := got == (decoded{data: in}); valid != utf8.ValidString(in) || !strings.HasPrefix(in, got.data) {
			t.Fatalf("as text it gave %#v", got)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for _, op := range []ws.OpCode{ws.OpText, ws.OpBinary} {
		b.Run(fmt.Sprint("text=", op == ws.OpText), func(b *testing.B) {
			wire := strings.Repeat(sent(op, true, strings.Repeat("x", 200)), 100)
			in := make([]byte, len(wire))
			d, out := new(Decoder), new(Decoded)
			b.SetBytes(int64(len(in)))
			for b.Loop() {
				copy(in, wire)
				d.Decode(in, out)
			}
		})
	}
}

func TestTheLargestFrameFitsOneMessage(t *testing.T) {
	if want := limits.MessageSizeCeiling + limits.HeaderSizeCeiling + 1024; maxMessage != want {
		t.Errorf("maxMessage is %d, and the broker's ceilings call for %d", maxMessage, want)
	}
}
