package pipe

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"xtomp/frame"
)

// A remoteTap is a running tap whose connections the test lets through and cuts.
type remoteTap struct {
	t         *testing.T
	relay     net.Listener
	cut       func()
	lines     *bufio.Reader
	warnings  strings.Builder
	interrupt func()
	done      <-chan error
}

func startTap(t *testing.T, o Options, reconnect bool) *remoteTap {
	r, w := osPipe(t)
	ctx, interrupt := context.WithCancel(t.Context())
	tap := &remoteTap{t: t, relay: listen(t), lines: bufio.NewReader(r), interrupt: interrupt}
	o.Address.Host = tap.relay.Addr().String()
	o.Warn = func(format string, args ...any) { fmt.Fprintf(&tap.warnings, format+"\n", args...) }
	tap.done = background(func() error {
		defer w.Close()
		return Tap(ctx, o, reconnect, w)
	})
	return tap
}

// link joins the tap's next connection to a broker, and returns once its
// SUBSCRIBE has an answer.
func (r *remoteTap) link(broker Options) {
	r.t.Helper()
	near, err := r.relay.Accept()
	if err != nil {
		r.t.Fatal(err)
	}
	far, err := net.Dial("tcp", broker.Address.Host)
	if err != nil {
		r.t.Fatal(err)
	}
	r.cut = func() { near.Close(); far.Close() }
	r.t.Cleanup(r.cut)
	go func() { _, _ = io.Copy(far, near) }()
	replies := bufio.NewReader(io.TeeReader(far, near))
	for line := ""; !strings.HasPrefix(line, "receipt-id:"); {
		if line, err = replies.ReadString('\n'); err != nil {
			r.t.Fatal(err)
		}
	}
	go func() { _, _ = io.Copy(near, far) }()
}

func (r *remoteTap) expect(want string) {
	r.t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r.lines, got); err != nil {
		r.t.Fatalf("tap ended with %v, want %q", <-r.done, want)
	}
	if string(got) != want {
		r.t.Fatalf("tap wrote %q, want %q", got, want)
	}
}

// finish checks that the tap ends cleanly with nothing more written, and returns its warnings.
func (r *remoteTap) finish() string {
	r.t.Helper()
	r.interrupt()
	err := <-r.done
	if more, _ := io.ReadAll(r.lines); err != nil || len(more) > 0 {
		r.t.Fatalf("tap ended with %v, after %q", err, more)
	}
	return r.warnings.String()
}

func TestTapResumesWhereItStopped(t *testing.T) {
	o := startBroker(t, "/topic/a", "")
	send(t, o, "1\n2\n3\n")
	last := o
	last.Headers = new(frame.Frame).Add("last", "1").Headers
	tap := startTap(t, last, true)
	tap.link(o)
	tap.expect("3\n")

	tap.cut()
	send(t, o, "4\n5\n")
	tap.link(o)
	send(t, o, "6\n")
	tap.expect("4\n5\n6\n")
	if warnings := tap.finish(); !strings.Contains(warnings, "asked for what was missed") || strings.Contains(warnings, "missing") {
		t.Errorf("warned %q", warnings)
	}
}

func TestTapReportsEachGap(t *testing.T) {
	o, restarted := startBroker(t, "/topic/a", ""), startBroker(t, "/topic/a", "")
	tap := startTap(t, o, true)
	tap.link(o)
	send(t, o, "1\n")
	tap.expect("1\n")

	tap.cut()
	send(t, o, "2\n3\n4\n5\n")
	tap.link(o)
	tap.expect("3\n4\n5\n")

	tap.cut()
	send(t, restarted, "a\n")
	tap.link(restarted)
	tap.expect("a\n")

	tap.cut()
	send(t, restarted, "b\n")
	tap.link(restarted)
	tap.expect("b\n")
	if warnings := tap.finish(); strings.Count(warnings, "gap:") != 2 {
		t.Errorf("warned %q", warnings)
	}
}

func TestTapOnAWildcardGoesOnLive(t *testing.T) {
	o := startBroker(t, "/topic/order.new", "")
	wildcard := o
	wildcard.Destination = "/topic/order.*"
	tap := startTap(t, wildcard, true)
	tap.link(o)
	send(t, o, "1\n")
	tap.expect("1\n")

	tap.cut()
	tap.link(o) // refused, for asking to resume
	tap.link(o)
	send(t, o, "2\n")
	tap.expect("2\n")
	if warnings := tap.finish(); !strings.Contains(warnings, "meanwhile is missing") {
		t.Errorf("warned %q", warnings)
	}
}

func TestTapGivesUp(t *testing.T) {
	o := startBroker(t, "/topic/a", "")
	tap := startTap(t, o, false)
	tap.link(o)
	tap.cut()
	wantError(t, <-tap.done, "closed|reset")

	tap = startTap(t, o, true)
	tap.link(o)
	tap.cut()
	tap.link(startBroker(t, "", "read /other;"))
	wantError(t, <-tap.done, "blocked")
}

func TestTapWithAFilterAndACount(t *testing.T) {
	o := startBroker(t, "/news", "destination { name /news; filter on; filter_header city; }")
	filtered := o
	filtered.Count, filtered.Headers = 2, new(frame.Frame).Add("filter", "city=oslo").Headers
	tap := startTap(t, filtered, true)
	tap.link(o)
	for _, city := range []string{"rome", "oslo"} {
		o.Headers = new(frame.Frame).Add("city", city).Headers
		send(t, o, strings.Repeat(city+"\n", 3))
	}
	got, _ := io.ReadAll(tap.lines)
	if err := <-tap.done; err != nil || string(got) != "oslo\noslo\n" {
		t.Errorf("wrote %q, %v", got, err)
	}
}
