package frame_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"xtomp/frame"
	"xtomp/limits"
)

// A result is all that a parser made of a stream.
type result struct {
	frames  []string
	err     *limits.Error
	receipt string // of the faulty frame
	inFrame bool
}

// describe spells a frame as COMMAND|name=value|…|body.
func describe(f *frame.Frame) string {
	parts := []string{string(f.Command)}
	for _, h := range f.Headers {
		parts = append(parts, fmt.Sprintf("%s=%s", h.Name, h.Value))
	}
	return strings.Join(append(parts, string(f.Body)), "|")
}

// parse feeds the pieces to p, and ruins each once it is consumed, as a loop's
// shared read buffer would be.
func parse(p frame.Parser, pieces ...string) (r result) {
	for _, piece := range pieces {
		buf := []byte(piece)
		for in := buf; len(in) > 0; {
			f, n, err := p.Next(in)
			if err != nil {
				receipt, _ := f.Get("receipt")
				r.err, r.receipt = err, string(receipt)
				return r
			}
			if f != nil {
				r.frames = append(r.frames, describe(f))
			}
			in = in[n:]
		}
		for i := range buf {
			buf[i] = '#'
		}
	}
	r.inFrame = p.InFrame()
	return r
}

// same ignores the receipt, which can lie beyond the input at hand.
func (r result) same(other result) bool {
	return slices.Equal(r.frames, other.frames) && r.inFrame == other.inFrame && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

func (r result) word() limits.Word {
	if r.err == nil {
		return ""
	}
	return r.err.Word
}

func (r result) String() string {
	return fmt.Sprintf("%q, error %v, in frame %v", r.frames, r.err, r.inFrame)
}

func chunks(s string, size int) (pieces []string) {
	for piece := range slices.Chunk([]byte(s), size) {
		pieces = append(pieces, string(piece))
	}
	return pieces
}

// parseEveryWay parses in whole, cut at each place and at each two, and byte by byte.
func parseEveryWay(t *testing.T, p frame.Parser, in string) result {
	t.Helper()
	whole := parse(p, in)
	check := func(pieces ...string) {
		if got := parse(p, pieces...); !got.same(whole) {
			t.Fatalf("%q gave %v, but in one piece %v", pieces, got, whole)
		}
	}
	for i := range len(in) {
		for j := i; j < len(in); j++ {
			check(in[:i], in[i:j], in[j:])
		}
	}
	check(chunks(in, 1)...)
	return whole
}

func bodyLimit(n int) func(*frame.Frame) (int, *limits.Error) {
	return func(*frame.Frame) (int, *limits.Error) { return n, nil }
}

func TestFrames(t *testing.T) {
	for name, c := range map[string]struct{ in, want string }{
		"bare":                  {"DISCONNECT\n\n\x00", "DISCONNECT|"},
		"headers and body":      {"SEND\na:1\nb:2\n\nhello\x00", "SEND|a=1|b=2|hello"},
		"CRLF":                  {"SEND\r\na:1\r\n\r\nx\r\n\x00", "SEND|a=1|x\r\n"},
		"EOLs between frames":   {"\n\r\nACK\n\n\x00\r\n\nNACK\n\n\x00\n", "ACK|, NACK|"},
		"no trimming":           {"SEND\n a : 1 \n\n\x00", "SEND| a = 1 |"},
		"empty value":           {"SEND\na:\n\n\x00", "SEND|a=|"},
		"raw colon":             {"SEND\na:b:c\n\n\x00", "SEND|a=b:c|"},
		"CR inside a value":     {"SEND\na:b\rc\r\r\n\n\x00", "SEND|a=b\rc\r|"},
		"repeats kept":          {"SEND\na:1\na:2\n\n\x00", "SEND|a=1|a=2|"},
		"NULs in a sized body":  {"SEND\ncontent-length:3\n\n\x00a\x00\x00", "SEND|content-length=3|\x00a\x00"},
		"length zero":           {"ACK\ncontent-length:0\n\n\x00", "ACK|content-length=0|"},
		"first length counts":   {"SEND\ncontent-length:1\ncontent-length:x\n\na\x00", "SEND|content-length=1|content-length=x|a"},
		"body like a head":      {"SEND\n\n\nACK\na:\\t\n\n\x00", "SEND|\nACK\na:\\t\n\n"},
		"escapes":               {"SEND\na\\c:\\r\\n\nb:\\\\n\n\nxyz\x00", "SEND|a:=\r\n|b=\\n|xyz"},
		"no escapes in CONNECT": {"CONNECT\npasscode:\\c\\t\n\n\x00", `CONNECT|passcode=\c\t|`},
		"nothing carries over":  {"SEND\ncontent-length:1\n\\c:1\n\na\x00SEND\nb:2\n\nbc\x00", "SEND|content-length=1|:=1|a, SEND|b=2|bc"},
	} {
		t.Run(name, func(t *testing.T) {
			got := parseEveryWay(t, frame.Parser{}, c.in)
			if !got.same(result{frames: strings.Split(c.want, ", ")}) {
				t.Errorf("got %v, want %q", got, c.want)
			}
		})
	}
}

// The scanner takes a word at a time, so a byte's place and its neighbours must not matter.
func TestEveryByteReadsTheSameAnywhereInAValue(t *testing.T) {
	for c := 1; c < 256; c++ {
		for _, before := range []string{"", ":", "\r", "\x01", "\xff"} {
			for pad := 0; pad < 16 && c != '\n'; pad++ {
				value := strings.Repeat("x", pad) + before + string([]byte{byte(c)}) + "x"
				got := parse(frame.Parser{Version: frame.V10}, "SEND\na:"+value+"\n\n\x00")
				if !got.same(result{frames: []string{"SEND|a=" + value + "|"}}) {
					t.Fatalf("%q gave %v", value, got)
				}
			}
		}
	}
}

func TestEveryCommand(t *testing.T) {
	for c := range strings.FieldsSeq(`CONNECT STOMP SEND SUBSCRIBE UNSUBSCRIBE ACK NACK BEGIN
		COMMIT ABORT DISCONNECT CONNECTED MESSAGE RECEIPT ERROR`) {
		if got := parse(frame.Parser{}, c+"\n\n\x00"); !got.same(result{frames: []string{c + "|"}}) {
			t.Errorf("%s gave %v", c, got)
		}
	}
}

func TestFaults(t *testing.T) {
	for name, c := range map[string]struct {
		in             string
		word           limits.Word
		cause, receipt string
	}{
		"unknown command":    {"FETCH\nreceipt:7\n\n\x00", limits.Syntax, `"FETCH"`, "7"},
		"lower case":         {"send\nreceipt:7\n\n\x00", limits.Syntax, `"send"`, "7"},
		"padded command":     {"SEND \n", limits.Syntax, `"SEND "`, ""},
		"HTTP":               {"GET / HTTP/1.1\r\n", limits.Syntax, "GET /", ""},
		"TLS":                {"\x16\x03\x01\x02\x00", limits.Syntax, "unknown command", ""},
		"endless command":    {strings.Repeat("A", 33), limits.Syntax, "unknown command", ""},
		"no colon":           {"SEND\na:1\nsecret\nreceipt:7\n\n\x00", limits.Syntax, "line 2", "7"},
		"no name":            {"SEND\n:secret\n\n\x00", limits.Syntax, "line 1", ""},
		"NUL in a header":    {"SEND\nreceipt:7\na:\x00\n\n\x00", limits.Syntax, "NUL", "7"},
		"no blank line":      {"SEND\na:1\n\x00SEND\nreceipt:8\n\n\x00", limits.Syntax, "NUL", ""},
		"undefined escape":   {"SEND\na:secret\\t\nreceipt:\\c\n\n\x00", limits.Syntax, "escape", ":"},
		"final backslash":    {"SEND\na\\:1\n\n\x00", limits.Syntax, "escape", ""},
		"body beyond length": {"SEND\nreceipt:7\ncontent-length:1\n\nab\x00", limits.Syntax, "content-length", "7"},
		"negative length":    {"SEND\ncontent-length:-1\nreceipt:7\n\n", limits.BadLength, `"-1"`, "7"},
		"signed length":      {"SEND\ncontent-length:+1\n\n", limits.BadLength, `"+1"`, ""},
		"padded length":      {"SEND\ncontent-length: 1\n\n", limits.BadLength, `" 1"`, ""},
		"empty length":       {"SEND\ncontent-length:\n\n", limits.BadLength, `""`, ""},
		"length past int64":  {"SEND\ncontent-length:18446744073709551617\n\n", limits.MessageFull, "max_message_size", ""},
	} {
		t.Run(name, func(t *testing.T) {
			got := parseEveryWay(t, frame.Parser{}, "ACK\nreceipt:1\n\n\x00"+c.in)
			if len(got.frames) != 1 || got.word() != c.word || got.receipt != c.receipt {
				t.Fatalf("got %v with receipt %q, want one frame and %q with receipt %q", got, got.receipt, c.word, c.receipt)
			}
			if cause := got.err.Cause; !strings.Contains(cause, c.cause) || strings.Contains(cause, "secret") || strings.Contains(cause, "\n") {
				t.Errorf("cause %q should be one line with %q and no header's value", cause, c.cause)
			}
		})
	}
}

func TestReadingEscapesByVersion(t *testing.T) {
	for _, c := range []struct {
		version    frame.Version
		wire, want string // an empty want is a fault
	}{
		{frame.V12, `\r\n\c\\`, "\r\n:\\"},
		{frame.V12, `\t`, ""},
		{frame.V11, `\n\c\\r`, "\n:\\r"},
		{frame.V11, `\r`, ""},
		{frame.V10, `\r\n\c\t\`, `\r\n\c\t\`},
	} {
		got := parseEveryWay(t, frame.Parser{Version: c.version}, "SEND\na:"+c.wire+"\n\n\x00")
		if c.want == "" && got.word() != limits.Syntax || c.want != "" && !got.same(result{frames: []string{"SEND|a=" + c.want + "|"}}) {
			t.Errorf("%v read %s as %v, want %q", c.version, c.wire, got, c.want)
		}
	}
}

func TestReceiptOfAnOversizedFrameKeepsItsVersion(t *testing.T) {
	for version, want := range map[frame.Version]string{frame.V12: "a:b", frame.V10: `a\cb`} {
		got := parse(frame.Parser{Version: version, MaxHeaders: 1}, "SEND\na:1\nb:2\nreceipt:a\\cb\n\n\x00")
		if got.word() != limits.HeadersFull || got.receipt != want {
			t.Errorf("%v gave %v with receipt %q, want %q", version, got, got.receipt, want)
		}
	}
}

func TestLimitsAtTheirBounds(t *testing.T) {
	p := frame.Parser{MaxHeaders: 2, MaxHeaderSize: 20, BodyLimit: bodyLimit(4)}
	for in, want := range map[string]limits.Word{
		"SEND\na:\nb:\n\n\x00":                       "",
		"SEND\na:\nb:\nc:\n":                         limits.HeadersFull,
		"SEND\nx\nx\n\n\x00":                         limits.Syntax,
		"SEND\nx\nx\nx\n":                            limits.HeadersFull,
		"SEND\na:34567890123456789\n\n\x00":          "",
		"SEND\na:345678901234567890\n":               limits.HeadersFull,
		"SEND\r\na:3456789012345678\r\n\r\n\x00":     "",
		"SEND\r\na:34567890123456789\r\n":            limits.HeadersFull,
		"SEND\na:3456789\nb:3456789\n\n\x00":         "",
		"SEND\na:3456789\nb:34567890\n":              limits.HeadersFull,
		"SEND\na:345678901234567890123":              limits.HeadersFull,
		"SEND\n\n1234\x00":                           "",
		"SEND\n\n12345":                              limits.MessageFull,
		"SEND\n\n12345\x00":                          limits.MessageFull,
		"SEND\ncontent-length:4\n\n1234\x00":         "",
		"SEND\ncontent-length:5\n\n":                 limits.MessageFull,
		"SEND\n\n1234\x00SEND\na:\nb:\n\n1234\x00\n": "",
	} {
		// No faulty input here goes on past the byte that should give it away.
		if got := parseEveryWay(t, p, in); got.word() != want || got.inFrame {
			t.Errorf("%q gave %v, want %q", in, got, want)
		}
	}
}

func TestCeilingsHoldWhateverIsAskedFor(t *testing.T) {
	greedy := frame.Parser{MaxHeaders: 1 << 30, MaxHeaderSize: 1 << 30, BodyLimit: bodyLimit(1 << 30)}
	for _, p := range []frame.Parser{{}, greedy} {
		for over, faults := range [][3]limits.Word{{}, {limits.HeadersFull, limits.HeadersFull, limits.MessageFull}} {
			for i, headers := range []string{
				strings.Repeat("a:\n", limits.HeadersCeiling+over),
				"a:" + strings.Repeat("x", limits.HeaderSizeCeiling-3+over) + "\n",
				fmt.Sprintf("content-length:%d\n", limits.MessageSizeCeiling+over),
			} {
				if got := parse(p, "SEND\n"+headers+"\n").word(); got != faults[i] {
					t.Errorf("%.20q, %d over its ceiling, gave %q, want %q", headers, over, got, faults[i])
				}
			}
		}
	}
}

func TestBodyLimitSeesEachHeadOnceAndMayRefuse(t *testing.T) {
	var heads []string
	p := frame.Parser{BodyLimit: func(head *frame.Frame) (int, *limits.Error) {
		if heads = append(heads, describe(head)); len(heads) == 2 {
			return 0, limits.Blocked.Errorf("no")
		}
		return 9, nil
	}}
	got := parse(p, chunks("SEND\na:\\c\n\nbody\x00SEND\nreceipt:7\n\n", 1)...)
	if !slices.Equal(heads, []string{"SEND|a=:|", "SEND|receipt=7|"}) || got.word() != limits.Blocked || got.receipt != "7" {
		t.Errorf("saw %q and gave %v", heads, got)
	}
}

func TestResetRecoversFromAFault(t *testing.T) {
	var p frame.Parser
	for _, piece := range []string{"FETCH\na:", "1\n\n"} {
		_, _, _ = p.Next([]byte(piece))
	}
	p.Reset()
	if got := parse(p, "ACK\n\n\x00"); !got.same(result{frames: []string{"ACK|"}}) {
		t.Errorf("got %v", got)
	}
}
