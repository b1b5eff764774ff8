package frame_test

import (
	"fmt"
	"math"
	"testing"

	"xtomp/frame"
)

func ExampleParser() {
	var p frame.Parser
	for _, read := range []string{"SEND\ndestination:memq\n\nhel", "lo\x00\nSEND\ndestination:a\\cb\n\nagain\x00"} {
		for in := []byte(read); len(in) > 0; {
			f, n, err := p.Next(in)
			if err != nil {
				fmt.Println(err)
				return
			}
			if in = in[n:]; f != nil {
				destination, _ := f.Get("destination")
				fmt.Printf("%s %s %s\n", f.Command, destination, f.Body)
			}
		}
	}
	// Output:
	// SEND memq hello
	// SEND a:b again
}

func ExampleFrame_Append() {
	f := &frame.Frame{Command: frame.Send, Body: []byte("hello")}
	f.Add("destination", "memq").Add("at", "12:30")
	fmt.Printf("%q\n", f.Append(nil, frame.V12))
	// Output: "SEND\ndestination:memq\nat:12\\c30\n\nhello\x00"
}

func TestWritingEscapesByVersion(t *testing.T) {
	for _, c := range []struct {
		command       frame.Command
		version       frame.Version
		spelled, want string
	}{
		{frame.Message, frame.V12, "1.2", `a\c:\r\n\c\\`},
		{frame.Message, frame.V11, "1.1", `a\c:` + "\r" + `\n\c\\`},
		{frame.Message, frame.V10, "1.0", `a\c:` + "\r" + `\n:\`},
		{frame.Connected, frame.V12, "1.2", `a\c:` + "\r" + `\n:\`},
	} {
		f := &frame.Frame{Command: c.command}
		got := f.Add("a:", "\r\n:\\").Append([]byte("before"), c.version)
		if want := "before" + string(c.command) + "\n" + c.want + "\n\n\x00"; string(got) != want || c.version.String() != c.spelled {
			t.Errorf("%v wrote %q, want %q from %s", c.version, got, want, c.spelled)
		}
	}
}

func TestGetReturnsTheFirst(t *testing.T) {
	f := new(frame.Frame).Add("a", "").Add("a", "2")
	if value, ok := f.Get("a"); !ok || len(value) != 0 {
		t.Errorf("got %q, %v", value, ok)
	}
	if _, ok := f.Get("A"); ok {
		t.Error("names must match in letter case")
	}
}

func TestCloneSharesNothing(t *testing.T) {
	in := []byte("SEND\na:1\n\nbody\x00")
	f, _, _ := new(frame.Parser).Next(in)
	clone := f.Clone()
	clear(in)
	clear(f.Headers)
	if got := describe(clone); got != "SEND|a=1|body" {
		t.Errorf("got %q", got)
	}
}

func TestNumber(t *testing.T) {
	for text, want := range map[string]int64{
		"0": 0, "007": 7, "0000000000000000000000007": 7, "9223372036854775806": math.MaxInt64 - 1,
		"9223372036854775808": math.MaxInt64, "99999999999999999999999": math.MaxInt64,
	} {
		if got, ok := frame.Number([]byte(text)); !ok || got != want {
			t.Errorf("%q gave %d, %v", text, got, ok)
		}
	}
	for _, text := range []string{"", " 1", "1 ", "+1", "-1", "1.0", "0x1", "1_0", "/", ":", "٣", "99999999999999999999999x"} {
		if got, ok := frame.Number([]byte(text)); ok {
			t.Errorf("%q gave %d", text, got)
		}
	}
}
