//go:build interop

// Package interop tests the xtomp binary with real STOMP clients. `make interop`
// installs them and runs it.
//
// Each scenario is written once, in Go. A small program in drivers/ for each
// library turns the scenario's requests into that library's own calls, and
// reports what the library hands back. Both are lines of JSON.
package interop

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// These point the scenarios at another broker, to confirm that they expect the right things.
var (
	otherAddress  = flag.String("broker", "", "test the broker at `HOST:PORT` instead of xtomp")
	otherURL      = flag.String("websocket", "", "that broker's WebSocket `URL`, if it has one")
	otherLogin    = flag.String("login", "", "the login for that broker")
	otherPasscode = flag.String("passcode", "", "the passcode for that broker")
	otherVhost    = flag.String("vhost", "", "the host header for that broker")
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 30 * time.Second

// scratch is a folder that holds the binary under test and its certificate.
var scratch string

func TestMain(m *testing.M) {
	flag.Parse()
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if scratch, err = os.MkdirTemp("", "xtomp-interop"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if out, err := exec.Command("go", "build", "-o", filepath.Join(scratch, "xtomp"), "xtomp").CombinedOutput(); err != nil {
		return fmt.Errorf("building xtomp: %w\n%s", err, out)
	}
	if err := makeCertificate(); err != nil {
		return err
	}
	defer closeChromium()
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await returns the next value from a channel.
func await[T any](t *testing.T, values <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value, ok := <-values:
		if ok {
			return value
		}
		t.Fatalf("the stream ended before %s", what)
	case <-time.After(patience):
		t.Fatalf("waited %v for %s", patience, what)
	}
	return value
}
