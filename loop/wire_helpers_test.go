package loop_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

// These tests know the broker only as its clients do. They show that something
// was not delivered by the arrival of a later message, never by waiting.

const (
	topicsAndQueues = "destination { name /topic/*; } destination { name /queue/*; min_delivery 1; }"
	individually    = "ack:client-individual"
)

// withEachLoopCount runs a test with everything on one loop, with some
// things on another, and with nearly everything on another.
func withEachLoopCount(t *testing.T, directives string, test func(*testing.T, *stomptest.Broker)) {
	t.Parallel()
	for _, loops := range []int{1, 2, 8} {
		t.Run(fmt.Sprint("loops=", loops), func(t *testing.T) {
			cfg := stomptest.Config(t, directives)
			cfg.Loops = loops
			test(t, stomptest.Serve(t, cfg))
		})
	}
}

// series returns prefix0, prefix1 and so on. As destinations, a dozen of them
// are spread over the loops.
func series(prefix string, n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = prefix + strconv.Itoa(i)
	}
	return all
}

func messageID(t testing.TB, f stomptest.Frame) int {
	t.Helper()
	id, err := strconv.Atoi(f.Get("message-id"))
	stomptest.Must(t, err)
	return id
}

func ackOf(f stomptest.Frame) string { return "id:" + f.Get("ack") }

// holdsOnly takes everything from a queue, which must be just these bodies.
func holdsOnly(b *stomptest.Broker, queue string, bodies ...string) []stomptest.Frame {
	c := b.Connect().Subscribe("0", queue)
	frames := c.Messages(bodies...)
	c.Send(queue, "nothing more")
	c.Message("nothing more")
	c.Do("DISCONNECT")
	c.Closed()
	return frames
}

// startWithUnix adds a unix listener. Its sockets buffer a few hundred
// kilobytes where TCP's grow to megabytes, so a reader falls behind sooner.
func startWithUnix(t testing.TB, directives string) (b *stomptest.Broker, dial func() *stomptest.Client) {
	path := socketPath(t)
	b = stomptest.Start(t, "listen unix:"+path+"; "+directives)
	return b, func() *stomptest.Client { return dialUnix(t, path) }
}

// socketPath avoids t.TempDir, whose paths can be too long for a socket.
func socketPath(t testing.TB) string {
	dir, err := os.MkdirTemp("", "xtomp")
	stomptest.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "socket")
}

func dialUnix(t testing.TB, path string) *stomptest.Client {
	conn, err := net.Dial("unix", path)
	stomptest.Must(t, err)
	return stomptest.Wrap(t, conn)
}

var padding = strings.Repeat(".", 16<<10)

// bulky returns the body of the i-th message of a stream: about 16k.
func bulky(i int) string { return fmt.Sprintf("%08d%s", i, padding) }

// inBackground runs a job beside the test. The result waits for it to succeed.
func inBackground(t testing.TB, job func() error) (wait func()) {
	result := make(chan error, 1)
	go func() { result <- job() }()
	return func() {
		t.Helper()
		stomptest.Must(t, <-result)
	}
}

// sendBulk sends n bulky messages without receipts.
func sendBulk(c *stomptest.Client, destination string, n int) error {
	for i := range n {
		if err := c.TryWrite(stomptest.Send(destination, bulky(i))); err != nil {
			return fmt.Errorf("sending message %d: %w", i, err)
		}
	}
	return nil
}

// readBulk expects the first n bulky messages.
func readBulk(c *stomptest.Client, n int) error {
	for i := range n {
		if f, err := c.Read(); err != nil || f.Body != bulky(i) {
			return fmt.Errorf("want message %d of %d, got %v (error: %w)", i, n, f, err)
		}
	}
	return nil
}

// bulkUntilError expects whole bulky messages in order, and then this ERROR.
func bulkUntilError(t testing.TB, c *stomptest.Client, word string) (count int, cause string) {
	t.Helper()
	for ; ; count++ {
		f, err := c.Read()
		if err == nil && f.Command == "ERROR" && f.Get("message") == word {
			c.Closed()
			return count, f.Body
		}
		if err != nil || f.Body != bulky(count) {
			t.Fatalf("want message %d or %q, got %v (error: %v)", count, word, f, err)
		}
	}
}

// sendUntilPaused sends bulky messages until the broker stops reading. It
// returns how many went out whole, and what is missing from the next.
func sendUntilPaused(t testing.TB, c *stomptest.Client, destination string) (whole int, rest string) {
	t.Helper()
	for ; whole < 8192; whole++ {
		frame := stomptest.Send(destination, bulky(whole))
		stomptest.Must(t, c.Conn.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		n, err := io.WriteString(c.Conn, frame)
		if errors.Is(err, os.ErrDeadlineExceeded) && whole > 0 {
			return whole, frame[n:]
		} else if errors.Is(err, os.ErrDeadlineExceeded) {
			err = c.TryWrite(frame[n:]) // the test itself was held up
		}
		stomptest.Must(t, err)
	}
	t.Fatal("the publisher was never paused")
	return 0, ""
}
