package ws

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gobwas/ws"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

// deflated returns a message's payload as the standard library compresses it.
func deflated(data string) string {
	var b strings.Builder
	w, _ := flate.NewWriter(&b, flate.BestSpeed)
	_, _ = io.WriteString(w, data)
	_ = w.Flush()
	return strings.TrimSuffix(b.String(), flushMark)
}

// marked sets the bit that says that a frame begins a compressed message.
func marked(frame string) string { return string([]byte{frame[0] | compressedBit}) + frame[1:] }

func TestDeflateIsAgreed(t *testing.T) {
	const terms = "permessage-deflate; server_no_context_takeover; client_no_context_takeover"
	for offer, want := range map[string]string{
		"permessage-deflate; client_max_window_bits":                                 terms,
		`x-webkit-deflate-frame, permessage-deflate;server_max_window_bits="15"`:     terms + "; server_max_window_bits=15",
		"permessage-deflate; server_max_window_bits=10, permessage-deflate":          terms,
		"permessage-deflate; server_max_window_bits=10, permessage-deflate; unknown": "",
	} {
		in := opening("Sec-WebSocket-Extensions: " + offer)
		if a, _, h, _ := ask(t, Site{Compress: true}, in); h.Get("Sec-WebSocket-Extensions") != want || (a.Mode == Deflate) != (want != "") {
			t.Errorf("%q gave %q", offer, a.Reply)
		}
		if a, _, h, _ := ask(t, Site{}, in); a.Mode != 0 || h.Get("Sec-WebSocket-Extensions") != "" {
			t.Errorf("with compression off, %q gave %q", offer, a.Reply)
		}
	}
}

func TestDecodeInAMode(t *testing.T) {
	defer goleak.VerifyNone(t)
	const hello = "\xf2\x48\xcd\xc9\xc9\x07\x00" // this and the next three are from section 7.2.3 of RFC 7692
	long := strings.Repeat("0123456789é€😀", 9000)
	for name, c := range map[string]struct {
		mode     Mode
		in, data string
		code     uint16
	}{
		"fragments":          {Deflate, marked(sent(ws.OpText, false, hello[:3])) + sent(ws.OpPong, true, "") + sent(0, true, hello[3:]), "Hello", 0},
		"stored":             {Deflate, marked(text("\x00\x05\x00\xfa\xffHello\x00")), "Hello", 0},
		"final block":        {Deflate, marked(text("\xf3\x48\xcd\xc9\xc9\x07\x00\x00")) + text("!"), "Hello!", 0},
		"empty":              {Deflate, marked(text("\x00")) + marked(sent(ws.OpText, false, hello)) + sent(0, true, ""), "Hello", 0},
		"mixed":              {Deflate, text("a") + marked(text(deflated(long))) + text("b") + text("\xff"), "a" + long + "b", 1007},
		"many":               {Deflate, strings.Repeat(marked(text(hello)), 200), strings.Repeat("Hello", 200), 0},
		"unfinished":         {Deflate, marked(text(hello))[:9], "", 0},
		"damaged":            {Deflate, text("a") + marked(text("\x07")), "a", 1007},
		"not text":           {Deflate, marked(text(deflated("a\xff"))), "a", 1007},
		"marked ping":        {Deflate, marked(sent(ws.OpPing, true, "")), "", 1002},
		"marked twice":       {Deflate, marked(sent(ws.OpText, false, "")) + marked(sent(0, true, hello)), "", 1002},
		"strings join":       {SockJS, text(`["a\n", "\u0000"]`) + text("") + text(`"\ud83d\uDE00é\/"`), "a\n\x00😀é/", 0},
		"lone surrogates":    {SockJS, text(`["\ud83dx\ude00\ud83d"]`), "\ufffdx\ufffd\ufffd", 0},
		"bare STOMP":         {SockJS, text("CONNECT\n"), "", 1007},
		"open string":        {SockJS, text(`["a`), "a", 1007},
		"bad escape":         {SockJS, text(`["a\u00g0"]`), "a", 1007},
		"compressed strings": {SockJS | Deflate, marked(text(deflated(`["a\u0000"]`))), "a\x00", 0},
	} {
		for _, size := range []int{1, 2, 7, len(c.in)} {
			if got := decodeIn(c.mode, c.in, size); got.data != c.data || got.closed.Code != c.code {
				t.Errorf("%s in pieces of %d gave %d bytes %.40q and %+v", name, size, len(got.data), got.data, got.closed)
			}
		}
	}
}

func TestInflatingGoesInSteps(t *testing.T) {
	const size = 4 << 20
	d, out, total := Decoder{Mode: Deflate}, new(Decoded), 0
	for in := []byte(marked(text(deflated(strings.Repeat("x", size))))); in != nil || d.Behind(); in = nil {
		d.Decode(in, out)
		if total += len(out.Data); len(out.Data) > 2*stepWork || d.Retained() > 2*inflaterSize || d.Behind() && d.Retained() == 0 {
			t.Fatalf("one step gave %d bytes, and holds %d", len(out.Data), d.Retained())
		}
	}
	if total != size || d.held != nil {
		t.Errorf("got %d bytes, and the idle decoder holds %+v", total, d.held)
	}
}

// A frame that is partly written may be compressed again, so the result must not depend on what came between.
func TestCompressedMessagesInflateAndRepeat(t *testing.T) {
	var c Compressor
	words := rapid.SliceOfN(rapid.SampledFrom([]string{`"price":`, "1", "23", "\x00\xff", strings.Repeat("abc", 9000)}), 1, 40)
	rapid.Check(t, func(t *rapid.T) {
		data := []byte(strings.Join(words.Draw(t, "data"), ""))
		shared := c.Compress(data)
		c.Compress([]byte(strings.Join(words.Draw(t, "other"), "")))
		if !bytes.Equal(shared, c.Compress(data)) {
			t.Fatal("the same bytes compressed differently")
		}
		wire := append(append(AppendCompressedHeader(nil, true, 3, len(shared)), "own"...), shared...)
		h, size := ParseHeader(wire)
		got, err := io.ReadAll(flate.NewReader(strings.NewReader(string(wire[size:]) + flushMark + "\x01" + flushMark)))
		if err != nil || string(got) != "own"+string(data) || !h.Rsv1() || int(h.Length) != len(wire)-size {
			t.Fatalf("%+v inflated to %.40q (error: %v)", h, got, err)
		}
	})
}

func TestSockJSPaths(t *testing.T) {
	site := Site{SockJS: []string{"/a", "/b/c/"}, Origins: []string{"https://a.example"}}
	for path, want := range map[string]Mode{"/a/1/x/websocket": SockJS, "/b/c/1/x/websocket?t=1": SockJS, "/a/websocket": 0, "/ab/1/x/websocket": 0} {
		a, _, _, _ := ask(t, site, edited("/any/path?x=1", path))
		if a.Outcome != Accepted || a.Mode != want || bytes.HasSuffix(a.Reply, []byte(sockJSOpen)) != (want == SockJS) {
			t.Errorf("%s gave %+v", path, a)
		}
	}
	for head, want := range map[string]int{
		"GET /a/info HTTP/1.1\nOrigin: https://b.example": 403, "POST /a/1/x/xhr_streaming HTTP/1.1": 404, "GET /b/info HTTP/1.1": 426,
	} {
		if _, status, h, _ := ask(t, site, head+"\n\n"); status != want || h.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%q gave %d with %v", head, status, h)
		}
	}
	for _, method := range []string{"GET", "OPTIONS"} {
		_, status, h, body := ask(t, site, method+" /a/info?t=1 HTTP/1.1\nOrigin: https://a.example\nAccess-Control-Request-Headers: x-y\n\n")
		var info struct{ Websocket bool }
		if err := json.Unmarshal([]byte(body), &info); err != nil || !info.Websocket || status != 200 || h.Get("Access-Control-Allow-Headers") != "x-y" ||
			h.Get("Access-Control-Allow-Origin") != "https://a.example" || h.Get("Access-Control-Allow-Credentials") != "true" {
			t.Errorf("%s gave %d with %v and %q", method, status, h, body)
		}
	}
}

func FuzzModes(f *testing.F) {
	f.Add(`a\ud83d\ude00\n"é`+"\x00\xff", uint8(0))
	f.Add(`\u00e9\ud800\t`, uint8(1))
	f.Add(deflated(`["hello"]`), uint8(2))
	f.Fuzz(func(t *testing.T, in string, size uint8) {
		piece := int(size) + 1
		for _, mode := range []Mode{Deflate, Deflate | SockJS} {
			if wire := marked(text(in)); decodeIn(mode, wire, len(wire)) != decodeIn(mode, wire, piece) {
				t.Fatal("the pieces change the result")
			}
		}
		var want string
		if quoted := `"` + in + `"`; utf8.ValidString(in) && json.Unmarshal([]byte(quoted), &want) == nil {
			if got := decodeIn(SockJS, text(quoted), piece); got != (decoded{data: want}) {
				t.Fatalf("unquoting gave %#v, want %q", got, want)
			}
		}
		err := json.Unmarshal([]byte(`"`+string(AppendEscaped(nil, []byte(in)))+`"`), &want)
		if err != nil || len(want) != len(in) || utf8.ValidString(in) && want != in {
			t.Fatalf("escaping gave %q (error: %v)", want, err)
		}
	})
}
