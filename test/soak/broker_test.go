//go:build soak

package soak

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"xtomp/internal/client"
)

const (
	mib        = 1 << 20
	maxMemory  = 256 * mib
	maxPending = 4 * mib
	maxMessage = 4 * mib
)

// configuration returns the broker's file. Whatever faulty clients store
// expires, so that a broker left alone ends up empty.
func configuration(maxSubscriptions int) string {
	return fmt.Sprintf(`xtomp { server {
	listen 127.0.0.1:0;
	admin_listen 127.0.0.1:0;
	websockets on;
	max_memory %d;
	max_pending %d;
	max_subscriptions %d;
	max_destinations 50000;
	timeout 15s;
	compat on;

	account { name soak; passcode open; }
	account { name metered; passcode open; max_frame_rate 1000; }
	account { name single; passcode open; max_user_connections 1; }
	jwt { secret %q; }

	destination { name /probe/*; }

	destination { name /topic/news; }
	destination { name /topic/prices; }
	destination { name /topic/requests; }
	destination { name /queue/jobs; min_delivery 1; }

	destination { name /topic/flood; filter on; filter_header to; max_message_size %d; }
	destination { name /topic/hoard; slow_consumer drop; filter on; filter_header to; }
	destination { name /topic/archive; history 10000; expiry 10s; }
	destination { name /topic/ticks; last_value_header symbol; slow_consumer conflate; batch_interval 20ms; expiry 5s; }
	destination { name /topic/room; presence on; }
	destination { name /topic/ledger; max_messages 1000; idle_expiry 5s; }
	destination { name /queue/capped; min_delivery 1; max_bytes 8m; expiry 5s; }
	destination { name /queue/short; min_delivery 1; max_messages 1000; expiry 5s; }
	destination { name /queue/poison; min_delivery 1; max_deliveries 8; dead_letter /queue/dead; expiry 10s; }
	destination { name /queue/dead; min_delivery 1; expiry 5s; }
	destination { name /queue/*; min_delivery 1; max_messages 10000000; idle_expiry 8s; }
	destination { name /topic/*; history 4; dedup_window 5s; expiry 5s; }
} }
`, maxMemory, maxPending, maxSubscriptions, jwtSecret, maxMessage)
}

// A broker is the binary under test, running as a child.
type broker struct {
	dir, program string
	process      *os.Process
	exited       chan struct{}
	exit         error // once exited is closed

	tcp, ws client.Address
	admin   string
}

func newBroker(t *testing.T) *broker {
	b := &broker{dir: cmp.Or(*keep, t.TempDir())}
	must(t, os.MkdirAll(b.dir, 0o755))
	b.program = cmp.Or(*binary, b.file("xtomp"))
	if *binary == "" {
		if out, err := exec.Command("go", "build", "-o", b.program, "xtomp").CombinedOutput(); err != nil {
			t.Fatalf("go build: %v\n%s", err, out)
		}
	}
	return b
}

// start returns once the broker is serving. It begins the log afresh.
func (b *broker) start(t *testing.T, configuration string) {
	must(t, b.configure(configuration))
	log, err := os.Create(b.file("xtomp.log"))
	must(t, err)
	defer log.Close()

	cmd := exec.Command(b.program, "-c", b.file("xtomp.conf"))
	cmd.Env = []string{} // no GOMEMLIMIT or XTOMP_ variable may change what is tested
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	exited := make(chan struct{})
	b.process, b.exited = cmd.Process, exited
	go func() {
		b.exit = cmd.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it has usually exited
		<-exited
	})

	address := b.awaitLog(t, `"address":"([^"]+)"`)
	b.tcp = client.Address{Scheme: "tcp", Host: address}
	b.ws = client.Address{Scheme: "ws", Host: address, Path: "/"}
	b.admin = b.awaitLog(t, `"url":"([^"]+)/"`)
}

func (b *broker) file(name string) string { return filepath.Join(b.dir, name) }

// configure replaces the file in one step, so that a reload never sees half of it.
func (b *broker) configure(text string) error {
	if err := os.WriteFile(b.file("next.conf"), []byte(text), 0o644); err != nil {
		return err
	}
	return os.Rename(b.file("next.conf"), b.file("xtomp.conf"))
}

func (b *broker) log() []byte {
	text, _ := os.ReadFile(b.file("xtomp.log")) // each caller fails on an empty log
	return text
}

// awaitLog returns the group of a pattern, once the log matches it.
func (b *broker) awaitLog(t *testing.T, pattern string) string {
	var match [][]byte
	if !eventually(t.Context(), *patience, func() bool {
		match = regexp.MustCompile(pattern).FindSubmatch(b.log())
		return match != nil
	}) {
		t.Fatalf("the broker never logged %s:\n%s", pattern, b.log())
	}
	return string(match[1])
}

func (b *broker) terminate(t *testing.T) {
	must(t, b.process.Signal(syscall.SIGTERM))
	select {
	case <-b.exited:
		if b.exit != nil {
			t.Errorf("after SIGTERM: %v", b.exit)
		}
	case <-time.After(*patience):
		t.Errorf("the broker is still running %v after SIGTERM", *patience)
	}
}

// checkLog allows no error but a refused reload, and nothing from Go's runtime.
// A contained panic is logged as an error.
func (b *broker) checkLog(t *testing.T) {
	log := b.log()
	for line := range strings.Lines(string(log)) {
		if line[0] != '{' || strings.Contains(line, `"level":"error"`) && !strings.Contains(line, reloadRefused) {
			t.Fatalf("the log shows a fault:\n%.4000s", log[bytes.Index(log, []byte(line)):])
		}
	}
	if !bytes.Contains(log, []byte(`"stopped"`)) {
		t.Error("the log does not say that the broker stopped")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// transport puts every fourth client on WebSocket.
func (b *broker) transport(i int) client.Address {
	if i%4 == 3 {
		return b.ws
	}
	return b.tcp
}
