package pipe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"xtomp/frame"
	"xtomp/internal/client"
	"xtomp/internal/stomptest"
)

// startBroker returns the options that reach one of a new broker's destinations.
func startBroker(t *testing.T, destination, directives string) Options {
	t.Helper()
	b := stomptest.Start(t, `
		destination { name /queue/*; min_delivery 1; }
		destination { name /queue/narrow; min_delivery 1; prefetch 3; }
		destination { name /queue/short; min_delivery 1; max_messages 2; }
		destination { name /topic/*; history 3; }`+directives)
	return Options{
		Address:     client.Address{Scheme: "tcp", Host: b.Addr()},
		Timeout:     time.Minute,
		Destination: destination,
		Warn:        t.Errorf,
	}
}

func send(t *testing.T, o Options, lines string) {
	t.Helper()
	if err := Sink(t.Context(), o, strings.NewReader(lines)); err != nil {
		t.Fatal(err)
	}
}

// drained does not wait, and so relies on receipts alone to find the end.
func drained(t *testing.T, o Options) string {
	t.Helper()
	var out strings.Builder
	if err := Drain(t.Context(), o, 0, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// numbered returns the lines from one number up to before another.
func numbered(from, to, width int) string {
	var lines strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&lines, "%0*d\n", width, i)
	}
	return lines.String()
}

func osPipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func background(run func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- run() }()
	return done
}

func wantError(t *testing.T, err error, pattern string) {
	t.Helper()
	if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Fatalf("got %v, want an error like %q", err, pattern)
	}
}

func TestDrainReturnsAllThatWasSunk(t *testing.T) {
	o := startBroker(t, "", "")
	for queue, lines := range map[string]string{
		"empty": "", "many": numbered(0, 5000, 1), "large": numbered(0, 20, 500_000), "narrow": numbered(0, 50, 1),
	} {
		o.Destination = "/queue/" + queue
		send(t, o, lines)
		if got, again := drained(t, o), drained(t, o); got != lines || again != "" {
			t.Errorf("%s: drained %d bytes of %d, then %d more", queue, len(got), len(lines), len(again))
		}
	}
}

func TestRecordsSurviveTwoTrips(t *testing.T) {
	o := startBroker(t, "/queue/a", "")
	o.JSON = true
	send(t, o, `{"headers":{"z":"a:b\n","kind":"old","message-id":"99"},"headers_base64":{"YQ==":"/g=="},"body_base64":"AAr/"}`+"\n\n")
	record := drained(t, o)
	o.Destination = "/queue/b"
	overriding := o
	overriding.Headers = new(frame.Frame).Add("kind", "new").Headers
	send(t, overriding, record)

	got := regexp.MustCompile(`"message-id":"\d+",`).ReplaceAllString(drained(t, o), "")
	want := `{"headers":{"destination":"/queue/b","kind":"new","z":"a:b\n"},"headers_base64":{"YQ==":"/g=="},"body_base64":"AAr/"}` + "\n"
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestARecordThatGoesBackIsNotTakenForARepeat(t *testing.T) {
	o := startBroker(t, "jobs", "destination { name jobs; min_delivery 1; dedup_window 1h; }")
	o.JSON = true
	const fresh = `{"headers":{"dedup-id":"k"},"body":"job"}` + "\n"
	send(t, o, fresh+fresh)
	first := drained(t, o)
	send(t, o, first+strings.Replace(first, `"destination"`, `"original-destination"`, 1))
	if o.JSON = false; strings.Count(first, "\n") != 1 || drained(t, o) != "job\njob\n" {
		t.Errorf("%s did not come back once for each time that it was sent", first)
	}
}

func TestCountLeavesTheRestUnmarked(t *testing.T) {
	o := startBroker(t, "", "")
	for i, count := range []int{1, 7, maxWindow + 500} {
		o.Destination = fmt.Sprint("/queue/", i)
		send(t, o, numbered(0, count+20, 1))
		counted, records := o, o
		counted.Count, records.JSON = count, true
		var out strings.Builder
		if err := Drain(t.Context(), counted, time.Minute, &out); err != nil || out.String() != numbered(0, count, 1) {
			t.Fatalf("a count of %d gave %d lines, %v", count, strings.Count(out.String(), "\n"), err)
		}
		if rest := drained(t, records); strings.Count(rest, "\n") != 20 || strings.Contains(rest, "redelivered") {
			t.Errorf("a count of %d left %.300s", count, rest)
		}
	}
}

func TestCountsThatDifferFromWhatIsThere(t *testing.T) {
	o := startBroker(t, "/queue/narrow", "")
	o.Count = 10 // sink stops short of its input
	send(t, o, numbered(0, 12, 1))
	o.Count = 50 // drain runs out, with acknowledgements withheld
	if got, again := drained(t, o), drained(t, o); got != numbered(0, 10, 1) || again != "" {
		t.Errorf("drained %q, then %q", got, again)
	}
}

func TestClosedPipeLosesNothing(t *testing.T) {
	o := startBroker(t, "/queue/a", "")
	send(t, o, numbered(0, 100, 1))
	r, w := osPipe(t)
	r.Close()
	for _, err := range []error{Drain(t.Context(), o, 0, w), Tap(t.Context(), o, true, w)} {
		if !errors.Is(err, syscall.EPIPE) {
			t.Fatalf("got %v", err)
		}
	}
	// The broker may not have seen the closes yet, so the order is open.
	o.Count = 100
	var out strings.Builder
	if err := Drain(t.Context(), o, time.Minute, &out); err != nil || out.Len() != len(numbered(0, 100, 1)) {
		t.Errorf("left %q, %v", &out, err)
	}
}

func TestSinkSendsAtOnceAndInterruptedDrainAcknowledges(t *testing.T) {
	o := startBroker(t, "/queue/a", "")
	stdin, typed := osPipe(t)
	shown, stdout := osPipe(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	counted := o
	counted.Count = 10
	sunk := background(func() error { return Sink(t.Context(), o, stdin) })
	done := background(func() error { return Drain(ctx, counted, time.Minute, stdout) })

	fmt.Fprintln(typed, "a")
	if line, err := bufio.NewReader(shown).ReadString('\n'); line != "a\n" {
		t.Fatalf("read %q, %v", line, err)
	}
	interrupt()
	wantError(t, <-done, "interrupted")
	typed.Close()
	if err, rest := <-sunk, drained(t, o); err != nil || rest != "" {
		t.Errorf("sink gave %v, and the queue has %q", err, rest)
	}
}

func TestSinkSaysHowFarItCame(t *testing.T) {
	o := startBroker(t, "/queue/short", "")
	stdin, typed := osPipe(t) // stays open: a refusal must not wait for more input
	fmt.Fprint(typed, "a\nb\nc\nd\n")
	wantError(t, Sink(t.Context(), o, stdin), `^q flup: .*confirmed up to line 2\)$`)

	o.Destination, o.JSON = "/queue/a", true
	wantError(t, Sink(t.Context(), o, strings.NewReader("{\"body\":\"a\"}\noops\n{\"body\":\"b\"}")), `^line 2: .*up to line 1\)$`)
	if o.JSON = false; drained(t, o) != "a\n" {
		t.Error("only the line before the bad one should be sent")
	}
}

func TestLogins(t *testing.T) {
	o := startBroker(t, "/queue/a", "login shop; passcode right;")
	o.Login, o.Passcode = "shop", "wrong"
	wantError(t, Tap(t.Context(), o, true, io.Discard), "auth err")
	o.Passcode = "right"
	if send(t, o, "a"); drained(t, o) != "a\n" {
		t.Error("the message did not arrive")
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestSilentBrokerIsAFailure(t *testing.T) {
	l := listen(t)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			fmt.Fprint(conn, "CONNECTED\n\n\x00")
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	o := Options{Address: client.Address{Scheme: "tcp", Host: l.Addr().String()}, Timeout: 50 * time.Millisecond}
	wantError(t, Sink(t.Context(), o, strings.NewReader("a")), "did not answer")
	wantError(t, Drain(t.Context(), o, 0, io.Discard), "did not answer")
}

func TestSinkWarnsOnceOfLinesThatEndWithCR(t *testing.T) {
	o := startBroker(t, "/queue/a", "")
	var warnings []string
	o.Warn = func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	send(t, o, "a\r\nb\rc\r\nd\re\r")
	if got := drained(t, o); got != "a\nb\rc\nd\re\n" || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "line 2 has a CR") {
		t.Errorf("sent %q, and warned %q", got, warnings)
	}
}

func TestSinkExplainsThatAnArrayIsNotRecords(t *testing.T) {
	o := startBroker(t, "/queue/a", "")
	o.JSON = true
	for _, in := range []string{`[{"body":"a"}]`, "\ufeff [\n  {\"body\": \"a\"}\n]\n"} {
		if err := Sink(t.Context(), o, strings.NewReader(in)); err == nil || !strings.Contains(err.Error(), "each line must be one record") {
			t.Errorf("%q gave %v", in, err)
		}
	}
}

// The first release wrote the file, which never changes.
func TestRecordsOfTheReleaseComeBackWhole(t *testing.T) {
	released, err := os.ReadFile("testdata/released.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	o := startBroker(t, "/queue/old", "")
	o.JSON = true
	send(t, o, string(released))
	if got := drained(t, o); got != string(released) {
		t.Errorf("got\n%swant\n%s", got, released)
	}
}
