package peer

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestChildThatDiesSaysWhy(t *testing.T) {
	p := &Peer{dir: t.TempDir()}
	defer p.Stop()
	err := p.launch(t.Context(), exec.Command("sh", "-c", "echo no such file >&2; exit 3"), nil, func() bool { return false })
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "no such file") {
		t.Errorf("got %v", err)
	}
}

// The test runs itself as a harness with one child, and kills that harness.
func TestChildDiesWithTheHarness(t *testing.T) {
	const role = "PEER_TEST_HARNESS"
	if os.Getenv(role) != "" {
		child := exec.Command("sleep", "3600")
		child.ExtraFiles = []*os.File{os.Stdout}
		if _, err := spawn(child, nil); err != nil {
			t.Fatal(err)
		}
		fmt.Println("started")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	harness := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	harness.Env = append(os.Environ(), role+"=1")
	_, inErr := harness.StdinPipe()
	pipe, outErr := harness.StdoutPipe()
	if err := harness.Start(); inErr != nil || outErr != nil || err != nil {
		t.Fatal(inErr, outErr, err)
	}
	defer func() { _ = harness.Wait() }()
	out := bufio.NewReader(pipe)
	if line, err := out.ReadString('\n'); line != "started\n" {
		t.Errorf("got %q, %v", line, err)
	}
	if err := harness.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	// The child holds the pipe too, so it ends only when both are gone.
	if _, err := io.Copy(io.Discard, out); err != nil {
		t.Error(err)
	}
}
