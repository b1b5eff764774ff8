package pipe

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"xtomp/frame"
)

func readLines(r io.Reader) (all []string, err error) {
	lines, err := newLineReader(r)
	for err == nil {
		var line []byte
		if line, err = lines.next(); err == nil {
			all = append(all, string(line))
		}
	}
	return all, err
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	long := strings.Repeat("x", 70_000)
	for in, want := range map[string][]string{
		"":                                    nil,
		"\ufeff":                              nil,
		"a\n\n b\t\n":                         {"a", "", " b\t"},
		"a\nb":                                {"a", "b"},
		"\ufeffa\r\nb\rc\r\n":                 {"a", "b\rc"},
		"\xff\xfe\xe9\x00\r\x00\n\x00b\x00":   {"é", "b"},
		"\xfe\xff\x00\xe9\x00\r\x00\n\x00b":   {"é", "b"},
		"\xff\x00\xe9\n\xff":                  {"\xff\x00\xe9", "\xff"},
		"\ufeff\xe9\n" + long + "\r\n" + long: {"\xe9", long, long},
	} {
		for _, r := range []io.Reader{strings.NewReader(in), iotest.OneByteReader(strings.NewReader(in))} {
			if got, err := readLines(r); !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
				t.Errorf("%.30q gave %.30q, %v", in, got, err)
			}
		}
	}
}

func TestLineCutShortByAnErrorIsNotALine(t *testing.T) {
	got, err := readLines(io.MultiReader(strings.NewReader("a\nb"), iotest.ErrReader(io.ErrClosedPipe)))
	if !errors.Is(err, io.ErrClosedPipe) || !slices.Equal(got, []string{"a"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRecordsAsWritten(t *testing.T) {
	var text strings.Builder
	out := newOutput(Options{JSON: true}, &text)
	out.write((&frame.Frame{Body: []byte("<é>\n\x00")}).Add("ack", "1").Add("z", "<").Add("a", "1").Add("z", "repeat"))
	out.write((&frame.Frame{Body: []byte{0xff}}).Add("a", "\xfe"))
	out.write(&frame.Frame{})
	want := `{"headers":{"z":"<","a":"1"},"body":"<é>\n\u0000"}
{"headers":{},"headers_base64":{"YQ==":"/g=="},"body_base64":"/w=="}
{"headers":{},"body":""}
`
	if err := out.Flush(); err != nil || text.String() != want {
		t.Errorf("wrote %s, %v", &text, err)
	}
}

func TestRecordsAsRead(t *testing.T) {
	for line, want := range map[string]string{
		` {"body":"x","headers":{"z":1.50,"a":true}} `: `[{"z" "1.50"} {"a" "true"}] "x"`,
		`{"headers":null,"body_base64":""}`:            `[] ""`,
		`{"headers_base64":{"YQ==":"/g=="},"body":""}`: `[{"a" "\xfe"}] ""`,
		`hello`:                          "not a record",
		`{"id":1,"body":""}`:             `unknown field "id"`,
		`{"body":{"a":1}}`:               "not a record",
		`{"body_base64":"*"}`:            "base64",
		`{}`:                             "either body or",
		`{"body":"","body_base64":""}`:   "either body or",
		`{"body":""}{"body":""}`:         "more follows",
		"{\"body\":\"\xe9\"}":            "UTF-8",
		`{"body":"","headers":[]}`:       "must be an object",
		`{"body":"","headers":{"a":{}}}`: `"a" must be a string`,
		`{"body":"","headers":{"":"1"}}`: "no name",
		`{"body":"","headers":{"a":"\u0000DISCONNECT"}}`:     "NUL",
		`{"body":"","headers_base64":{"not base64":"/g=="}}`: "not base64",
	} {
		headers, body, err := parseRecord([]byte(line))
		got := fmt.Sprintf("%q %q", headers, body)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %s", line, got, want)
		}
	}
}

func TestLossesAreReported(t *testing.T) {
	var warnings []string
	out := newOutput(Options{Warn: func(format string, args ...any) {
		warnings = append(warnings, fmt.Sprintf(format, args...))
	}}, io.Discard)
	out.write(new(frame.Frame).Add("message-id", "3"))
	out.write(new(frame.Frame).Add("message-id", "9").Add("gap", "true").Add("dropped", "5"))
	if len(warnings) != 2 || !strings.HasPrefix(warnings[0], "gap") || !strings.Contains(warnings[1], `skipped 5 before message "9"`) {
		t.Errorf("got %q", warnings)
	}
}
