package loop_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

func auditedIn(dir string) string {
	return fmt.Sprintf(`compat on; log_messages_dir %q; destination { name quiet; }
		destination { name /topic/*; log_messages on; } destination { name q; min_delivery 1; log_messages on; }`, dir)
}

func auditRecord(id int, destination, body string) string {
	return fmt.Sprintf("message-id:%d\ndestination:%s\ncontent-length:%d\n\n%s\x00\n", id, destination, len(body), body)
}

func expectFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Fatalf("%s has %d bytes, %.300q (error: %v); want %d, %.300q", path, len(got), got, err, len(want), want)
	}
}

// awaitTotals polls, since nothing announces a change in them.
func awaitTotals(t testing.TB, b *stomptest.Broker, reached func(loop.Totals) bool) loop.Totals {
	t.Helper()
	for deadline := time.Now().Add(stomptest.Patience); ; time.Sleep(time.Millisecond) {
		totals, err := b.Totals()
		stomptest.Must(t, err)
		if reached(totals) {
			return totals
		}
		if time.Now().After(deadline) {
			t.Fatalf("the totals stayed at %+v", totals)
		}
	}
}

func awaitAudit(t *testing.T, b *stomptest.Broker, messages int) loop.Totals {
	t.Helper()
	return awaitTotals(t, b, func(n loop.Totals) bool { return n.Logged+n.Unlogged == uint64(messages) })
}

func TestMessageLogHasEachAcceptedMessage(t *testing.T) {
	dir := t.TempDir()
	b := stomptest.Start(t, auditedIn(dir))
	c := b.Connect()
	c.Send("/topic/a", "x\x00y", "content-length:3", `colour:a\cb`)
	c.Send("quiet", "not logged")
	c.Do("BEGIN", "transaction:t")
	c.Send("q", "committed", "transaction:t")
	c.Do("COMMIT", "transaction:t")
	c.Close()
	b.Stop()
	expectFile(t, dir+"/uber.stomp", "message-id:0\ndestination:/topic/a\ncontent-length:3\ncolour:a\\cb\n\nx\x00y\x00\n"+auditRecord(2, "q", "committed"))
}

func TestMessageLogKeepsEveryEarlierFile(t *testing.T) {
	dir := t.TempDir()
	bodies := []string{"a", "b", "c", "d"} // several of these starts fall in one second
	for _, body := range bodies {
		b := stomptest.Start(t, auditedIn(dir))
		c := b.Connect()
		c.Send("q", body)
		c.Close()
		b.Stop()
	}
	files, _ := filepath.Glob(dir + "/uber.stomp.2*")
	if len(files) != len(bodies)-1 {
		t.Fatalf("the earlier files are %q", files)
	}
	for i, file := range append(files, dir+"/uber.stomp") {
		expectFile(t, file, auditRecord(0, "q", bodies[i]))
	}
}

func TestMessageLogFollowsReload(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	off := strings.ReplaceAll(auditedIn(first), "log_messages on", "log_messages off")
	b := stomptest.Start(t, off)
	c := b.Connect()
	reload := func(directives, body string, logged int) {
		stomptest.Must(t, b.Reload(stomptest.Config(t, directives)))
		c.Send("q", body)
		awaitAudit(t, b, logged)
	}
	c.Send("q", "before")
	reload(auditedIn(first), "on", 1)
	reload(auditedIn(first), "still on", 2)
	stomptest.Must(t, os.Rename(first+"/uber.stomp", first+"/rotated"))
	reload(auditedIn(first), "reopened", 3)
	if err := b.Reload(stomptest.Config(t, auditedIn(first+"/missing"))); err == nil || !strings.Contains(err.Error(), "log_messages") {
		t.Fatalf("a reload to a missing directory gave %v", err)
	}
	c.Send("q", "unchanged")
	awaitAudit(t, b, 4)
	reload(auditedIn(second), "moved", 5)
	reload(off, "off", 5)
	c.Close()
	b.Stop()

	expectFile(t, first+"/rotated", auditRecord(1, "q", "on")+auditRecord(2, "q", "still on"))
	expectFile(t, first+"/uber.stomp", auditRecord(3, "q", "reopened")+auditRecord(4, "q", "unchanged"))
	expectFile(t, second+"/uber.stomp", auditRecord(5, "q", "moved"))
}

func TestMessageLogMustOpenAtStart(t *testing.T) {
	if _, err := loop.Start(stomptest.Config(t, auditedIn(t.TempDir()+"/missing"))); err == nil || !strings.Contains(err.Error(), "log_messages: open") {
		t.Fatalf("starting gave %v", err)
	}
}

func TestMessageLogFailuresAreCountedAndDoNotFlood(t *testing.T) {
	dir := t.TempDir()
	stomptest.Must(t, os.Symlink("/dev/full", dir+"/uber.stomp"))
	b := stomptest.Start(t, auditedIn(dir))
	c := b.Connect().Subscribe("0", "/topic/a")
	for range 100 {
		c.Send("/topic/a", "delivered anyway")
		c.Message("delivered anyway")
	}
	if totals := awaitAudit(t, b, 100); totals.Logged != 0 {
		t.Errorf("%d messages count as logged", totals.Logged)
	}
	b.Log.Await("no space left on device")
	if n := strings.Count(b.Log.String(), "missing from the message log"); n > 4 {
		t.Errorf("the failure was logged %d times", n)
	}
}

// A pipe that nobody reads is a disk that hangs.
func TestMessageLogOverflowHoldsNobodyUp(t *testing.T) {
	dir := t.TempDir()
	stomptest.Must(t, syscall.Mkfifo(dir+"/uber.stomp", 0o600))
	pipe, err := os.OpenFile(dir+"/uber.stomp", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	stomptest.Must(t, err)
	defer pipe.Close()
	b := stomptest.Start(t, auditedIn(dir))
	c := b.Connect()
	const sent = 40
	c.SendEach("/topic/a", slices.Repeat([]string{strings.Repeat("x", 1<<20)}, sent)...)
	b.Log.Await("faster than the disk")

	var all []byte
	read := make(chan error)
	go func() {
		all, err = io.ReadAll(pipe)
		read <- err
	}()
	totals := awaitAudit(t, b, sent)
	c.Close()
	b.Stop()
	stomptest.Must(t, <-read)
	if records := bytes.Count(all, []byte("x\x00\n")); totals.Unlogged == 0 || records != int(totals.Logged) {
		t.Errorf("%d records were written, %d counted and %d lost", records, totals.Logged, totals.Unlogged)
	}
}

// The test runs itself again in a namespace, where it may mount a tiny file system.
func TestMessageLogSurvivesAFullDisk(t *testing.T) {
	const variable = "LOOP_TEST_SMALL_DISK"
	dir := os.Getenv(variable)
	if dir == "" {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+t.TempDir())
		child.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		switch out, err := child.CombinedOutput(); {
		case child.Process == nil || bytes.Contains(out, []byte("--- SKIP")):
			t.Skipf("this needs a user namespace with mounts: %v\n%s", err, out)
		case err != nil:
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=512k"); err != nil {
		t.Skip(err)
	}
	stomptest.Must(t, os.WriteFile(dir+"/ballast", make([]byte, 256<<10), 0o600))

	b := stomptest.Start(t, auditedIn(dir))
	c := b.Connect().Subscribe("0", "q")
	body := strings.Repeat("x", 100_000) // two fit, and part of a third
	send := func(n int) {
		c.Send("q", body)
		c.Message(body)
		awaitAudit(t, b, n)
	}
	for n := range 4 {
		send(n + 1)
	}
	b.Log.Await("no space left on device")
	two := auditRecord(0, "q", body) + auditRecord(1, "q", body)
	expectFile(t, dir+"/uber.stomp", two)

	stomptest.Must(t, os.Remove(dir+"/ballast"))
	send(5)
	expectFile(t, dir+"/uber.stomp", two+auditRecord(4, "q", body))
	if lost := b.Log.Await("being written again")["lost_total"]; lost != 2.0 {
		t.Errorf("the log says that %v were lost", lost)
	}
}
