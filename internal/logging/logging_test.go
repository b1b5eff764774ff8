package logging

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type line struct {
	Level, Message string
	Lines          int
}

func decode(t *testing.T, data []byte) (lines []line) {
	t.Helper()
	for text := range bytes.Lines(data) {
		var l line
		if err := json.Unmarshal(text, &l); err != nil {
			t.Fatalf("%v: %s", err, text)
		}
		lines = append(lines, l)
	}
	return lines
}

func TestFileFollowsLevelAndRotation(t *testing.T) {
	t.Cleanup(func() { zerolog.SetGlobalLevel(zerolog.InfoLevel) })
	file := filepath.Join(t.TempDir(), "log")
	log := must(Open(file))
	log.SetLevels("crit")
	log.Warn().Msg("hidden")
	log.Notify("old")
	if err := os.Rename(file, file+".1"); err != nil {
		t.Fatal(err)
	}
	if err := log.Reopen(); err != nil {
		t.Fatal(err)
	}
	log.SetLevels("debug")
	log.Debug().Msg("new")
	log.Close()

	for file, want := range map[string]line{file + ".1": {Level: "warn", Message: "old"}, file: {Level: "debug", Message: "new"}} {
		if got := decode(t, must(os.ReadFile(file))); !slices.Equal(got, []line{want}) {
			t.Errorf("%s has %v, want %v", file, got, want)
		}
	}
}

func TestEachTargetHasItsOwnLevel(t *testing.T) {
	t.Cleanup(func() { zerolog.SetGlobalLevel(zerolog.InfoLevel) })
	quiet, loud := filepath.Join(t.TempDir(), "quiet"), filepath.Join(t.TempDir(), "loud")
	log := must(Open(quiet, loud))
	log.SetLevels("error", "debug")
	log.Debug().Msg("detail")
	log.Notify("notice")
	log.Close()

	all := []line{{Level: "debug", Message: "detail"}, {Level: "warn", Message: "notice"}}
	for file, want := range map[string][]line{quiet: all[1:], loud: all} {
		if got := decode(t, must(os.ReadFile(file))); !slices.Equal(got, want) {
			t.Errorf("%s has %v, want %v", file, got, want)
		}
	}
}

func TestStalledTargetDropsLinesAndCountsThem(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	reader := must(os.OpenFile(fifo, os.O_RDONLY|syscall.O_NONBLOCK, 0))
	defer reader.Close()
	log := must(Open(fifo))
	const sent = 2 * queueLength
	for range sent {
		log.Error().Msg("flood")
	}
	go log.Close()

	written, dropped := 0, 0
	for _, l := range decode(t, must(io.ReadAll(reader))) {
		if dropped += l.Lines; l.Message == "flood" {
			written++
		}
	}
	if dropped == 0 || written+dropped != sent {
		t.Errorf("%d written and %d dropped, of %d", written, dropped, sent)
	}
}

func TestSyslog(t *testing.T) {
	server := must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer server.Close()
	log := must(Open("syslog:server=" + server.LocalAddr().String() + ",facility=daemon,tag=mq"))
	log.Error().Msg("first")
	log.Notify("second")
	log.Close()

	_ = server.SetDeadline(time.Now().Add(time.Minute))
	for _, priority := range []string{"<27>", "<28>"} {
		packet := make([]byte, 1024)
		n, _, err := server.ReadFrom(packet)
		if got := string(packet[:n]); !strings.HasPrefix(got, priority) || !strings.Contains(got, " mq[") {
			t.Errorf("got %q (%v), want priority %s and the tag", got, err, priority)
		}
	}
}

func TestSyslogAddresses(t *testing.T) {
	for server, want := range map[string]string{"[::1]": "[::1]:514", "logs:99": "logs:99", "unix:/a/b": "/a/b"} {
		if got := must(parseSyslog("server=" + server)).address; got != want {
			t.Errorf("%s is %s, want %s", server, got, want)
		}
	}
}

func TestConsoleKeepsTextOnItsLine(t *testing.T) {
	var out strings.Builder
	log := zerolog.New(console(&out))
	log.Error().Str("name", "a\nb").Msg("c\n\x1b[2J")
	if got := out.String(); strings.Count(got, "\n") != 1 || strings.Contains(got, "\x1b[2J") {
		t.Errorf("got %q", got)
	}
}
