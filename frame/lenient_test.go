package frame_test

import (
	"slices"
	"strings"
	"testing"

	"xtomp/frame"
	"xtomp/limits"
)

func TestLenientParserForgivesWhatAStrictOneDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		version frame.Version
		in      string
		want    []string
	}{
		"stray NULs":         {frame.V12, "\x00SEND\n\na\x00\x00\n\x00SEND\n\nb\x00\x00", []string{"SEND|a", "SEND|b"}},
		"a length on an ACK": {frame.V12, "ACK\ncontent-length:3\n\n\x00SEND\n\nb\x00", []string{"ACK|content-length=3|", "SEND|b"}},
		"a faulty length":    {frame.V12, "ACK\ncontent-length:x\n\n\x00", []string{"ACK|content-length=x|"}},
		"padding in 1.0":     {frame.V10, "SEND\na: b c\t\ncontent-length: 2 \n\n\x00 \x00", []string{"SEND|a=b c|content-length=2|\x00 "}},
		"a CONNECT of 1.0":   {frame.V12, "CONNECT\nlogin: a\n\n\x00", []string{"CONNECT|login=a|"}},
		"an offer of 1.0":    {frame.V12, "CONNECT\naccept-version: 1.0\n\n\x00", []string{"CONNECT|accept-version=1.0|"}},
	} {
		t.Run(name, func(t *testing.T) {
			if got := parseEveryWay(t, frame.Parser{Version: c.version, Lenient: true}, c.in); got.err != nil || !slices.Equal(got.frames, c.want) {
				t.Errorf("got %v, want %q", got, c.want)
			}
			if strict := parse(frame.Parser{Version: c.version}, c.in); slices.Equal(strict.frames, c.want) {
				t.Errorf("a strict parser read it the same way: %v", strict)
			}
		})
	}
}

func TestLenientParserKeepsThePaddingOfLaterVersions(t *testing.T) {
	got := parseEveryWay(t, frame.Parser{Lenient: true}, "CONNECT\naccept-version:1.0,1.1\npasscode: a \n\n\x00SEND\nb: c\n\n\x00")
	if want := []string{"CONNECT|accept-version=1.0,1.1|passcode= a |", "SEND|b= c|"}; !slices.Equal(got.frames, want) {
		t.Errorf("got %v, want %q", got, want)
	}
}

func TestOnlyAMessageIsToldOfMaxMessageSize(t *testing.T) {
	p := frame.Parser{BodyLimit: func(*frame.Frame) (int, *limits.Error) { return 2, nil }}
	for command, want := range map[string]string{"SEND": "max_message_size", "ACK": "ACK has no use for a body"} {
		if got := parseEveryWay(t, p, command+"\n\nabc\x00"); got.word() != limits.MessageFull || !strings.Contains(got.err.Cause, want) {
			t.Errorf("%s: got %v, want a cause with %q", command, got, want)
		}
	}
}
