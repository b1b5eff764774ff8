package frame_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"xtomp/frame"
	"xtomp/limits"
)

func ExampleReader() {
	frames := frame.NewReader(strings.NewReader("RECEIPT\nreceipt-id:1\n\n\x00\n\nMESSAGE\n\nhello\x00"))
	for {
		f, err := frames.Read()
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Printf("%s %q\n", f.Command, f.Body)
	}
	// Output:
	// RECEIPT ""
	// MESSAGE "hello"
	// EOF
}

func TestReaderSaysHowTheStreamEnded(t *testing.T) {
	for rest, want := range map[string]string{"": "EOF", "\n": "EOF", "SEN": "unexpected EOF", "NOPE\n\n\x00SEND\n\n\x00": "syntax"} {
		for _, split := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.DataErrReader} {
			r := frame.NewReader(split(strings.NewReader("SEND\na:b\n\nbody\x00" + rest)))
			first, err := r.Read()
			if err != nil {
				t.Fatal(err)
			}
			for range 2 {
				if f, err := r.Read(); f != nil || !strings.HasPrefix(fmt.Sprint(err), want) {
					t.Errorf("%q gave %v (error: %v)", rest, f, err)
				}
			}
			if got := string(first.Append(nil, frame.V12)); got != "SEND\na:b\n\nbody\x00" {
				t.Errorf("the first frame became %q", got)
			}
		}
	}
}

func TestReaderGoesOnAfterATimeout(t *testing.T) {
	r := frame.NewReader(iotest.TimeoutReader(iotest.OneByteReader(strings.NewReader("SEND\n\nbody\x00SEND\na:1\nb:2\n\n\x00"))))
	if _, err := r.Read(); !errors.Is(err, iotest.ErrTimeout) {
		t.Fatal(err)
	}
	if f, err := r.Read(); err != nil || string(f.Body) != "body" {
		t.Fatalf("got %v (error: %v)", f, err)
	}
	r.Parser.MaxHeaders = 1
	_, err := r.Read()
	if refusal, _ := errors.AsType[*limits.Error](err); refusal == nil || refusal.Word != limits.HeadersFull {
		t.Errorf("two headers gave %v", err)
	}
}
