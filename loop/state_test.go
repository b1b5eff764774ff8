package loop_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"xtomp/conf"
	"xtomp/internal/stomptest"
	"xtomp/loop"
)

// A site is a state file, and the brokers that use it one after another.
type site struct {
	t    *testing.T
	file string
}

func newSite(t *testing.T) site {
	t.Parallel()
	return site{t, filepath.Join(t.TempDir(), "state")}
}

func (s site) config(loops int, directives string) *conf.Config {
	cfg := stomptest.Config(s.t, "drain_timeout 0;"+directives)
	cfg.Loops, cfg.StateFile = loops, s.file
	return cfg
}

func (s site) start(loops int, directives string) *stomptest.Broker {
	s.t.Helper()
	return stomptest.Serve(s.t, s.config(loops, directives))
}

func (s site) stop(b *stomptest.Broker) {
	s.t.Helper()
	stomptest.Must(s.t, b.Shutdown(s.t.Context()))
}

// refuses checks that a start fails, says why, and leaves the file as it is.
func (s site) refuses(directives, cause string) {
	s.t.Helper()
	before, _ := os.ReadFile(s.file)
	b, err := loop.Start(s.config(2, directives))
	if err == nil {
		b.Stop()
	}
	if err == nil || !strings.HasPrefix(err.Error(), "state_file "+s.file) || !strings.Contains(err.Error(), cause) {
		s.t.Errorf("the start gave %v, want %q", err, cause)
	}
	if after, _ := os.ReadFile(s.file); !bytes.Equal(before, after) {
		s.t.Error("the file has changed")
	}
}

func TestTimeSpentStoppedCountsTowardExpiry(t *testing.T) {
	const directives = "destination { name a; min_delivery 1; dead_letter dead; } destination { name dead; min_delivery 1; }"
	s := newSite(t)
	b := s.start(2, directives)
	expiry := time.Now().Add(500 * time.Millisecond)
	b.Connect().Send("a", "stale", fmt.Sprint("expires:", expiry.UnixMilli()))
	b.Connect().Send("a", "fresh", "expiration:3600000")
	s.stop(b)
	time.Sleep(time.Until(expiry) + 10*time.Millisecond)

	b = s.start(2, directives)
	b.Connect().Subscribe("0", "a").Message("fresh")
	b.Connect().Subscribe("0", "dead").Message("stale", "dead-reason:expired")
}

func TestStoredReplyToReachesNobodyAfterARestart(t *testing.T) {
	s := newSite(t)
	b := s.start(4, "")
	b.Connect().Send("/queue/requests", "request", "reply-to:/temp-queue/answers")
	s.stop(b)

	b = s.start(1, "")
	var strangers []*stomptest.Client
	for range 8 {
		strangers = append(strangers, b.Connect())
	}
	responder := b.Connect().Subscribe("0", "/queue/requests")
	responder.Send(responder.Message("request").Get("reply-to"), "late")
	for _, c := range strangers {
		c.Send("/temp-queue/answers", "own")
		c.Message("own")
	}
}

func TestStopInMidFlowLosesNothingReceipted(t *testing.T) {
	const queues = 8
	s := newSite(t)
	b := s.start(4, "compat on;")
	c := b.Connect()
	wait := inBackground(t, func() error {
		for n := 0; n < 5000; n++ {
			frames := []string{"BEGIN\ntransaction:t\n\n\x00"}
			for q := range queues {
				frames = append(frames, stomptest.Send(fmt.Sprint("/queue/", q), strconv.Itoa(n), "transaction:t"))
			}
			if c.TryWrite(append(frames, "COMMIT\ntransaction:t\nreceipt:r\n\n\x00")...) != nil {
				break
			}
		}
		return nil
	})
	receipted := 0
	for f, _ := c.Read(); f.Command == "RECEIPT"; f, _ = c.Read() {
		if receipted++; receipted == 20 {
			go b.Stop()
		}
	}
	c.Close()
	wait()
	s.stop(b)

	b = s.start(3, "compat on;")
	depths := map[int]bool{}
	for q := range queues {
		queue, err := b.Destination(fmt.Sprint("/queue/", q))
		stomptest.Must(t, err)
		if depths[queue.Depth] = true; queue.Depth < receipted || len(depths) > 1 {
			t.Fatalf("%d commits were receipted, and the queues hold %v", receipted, depths)
		}
	}
}

func TestFileThatCannotBeLoadedStopsTheStart(t *testing.T) {
	s := newSite(t)
	b := s.start(2, "")
	b.Connect().SendEach("/queue/jobs", "a", "b", strings.Repeat("c", 200<<10))
	s.refuses("", "another broker")
	s.stop(b)

	s.refuses("destination { name other; }", `"/queue/jobs"`)
	s.refuses("destination { name /queue/jobs; }", `"/queue/jobs"`)
	s.refuses("destination { name /queue/jobs; min_delivery 1; max_messages 2; }", "max_messages")
	s.refuses("destination { name /queue/jobs; min_delivery 1; max_bytes 100k; }", "max_bytes")
	s.refuses("max_memory 128k;", "max_memory")

	whole, err := os.ReadFile(s.file)
	stomptest.Must(t, err)
	stomptest.Must(t, os.WriteFile(s.file, whole[:len(whole)-1], 0o600))
	s.refuses("", "cut short")
	stomptest.Must(t, os.WriteFile(s.file, whole, 0o600))

	// A start that fails for another reason leaves the file too.
	if _, err := loop.Start(s.config(2, "log_messages_dir /dev/null/a; destination { name /queue/*; min_delivery 1; log_messages on; }")); err == nil {
		t.Fatal("the broker started without its audit trail")
	}
	s.start(2, "").Connect().Subscribe("0", "/queue/jobs").Messages("a", "b")
	if _, err := os.Stat(s.file); !os.IsNotExist(err) {
		t.Errorf("a crash would load the file again (%v)", err)
	}
}

func TestFolderMustBeWritableAtTheStartAndTheStop(t *testing.T) {
	s := newSite(t)
	b := s.start(2, "")
	b.Connect().Send("/queue/jobs", "a")
	stomptest.Must(t, os.RemoveAll(filepath.Dir(s.file)))
	if err := b.Shutdown(t.Context()); err == nil || b.Log.Await("cannot write state_file")["messages"] != 1.0 {
		t.Errorf("the stop gave %v", err)
	}
	s.refuses("", "cannot be written")
}

func TestReloadCanAddAStateFile(t *testing.T) {
	s := newSite(t)
	b := stomptest.Start(t, "")
	b.Connect().Send("/queue/jobs", "a")
	stomptest.Must(t, os.WriteFile(s.file, nil, 0o600))
	if err := b.Reload(s.config(2, "")); err == nil || !strings.Contains(err.Error(), "an earlier run") {
		t.Errorf("over an existing file, the reload gave %v", err)
	}
	stomptest.Must(t, os.Remove(s.file))
	for range 2 {
		stomptest.Must(t, b.Reload(s.config(2, "")))
	}
	s.stop(b)
	s.start(2, "").Connect().Subscribe("0", "/queue/jobs").Message("a")
}

func TestShutdownDelayServesOnUntilItIsCutShort(t *testing.T) {
	s := newSite(t)
	b := s.start(2, "shutdown_delay 1h;")
	patient, hurry := context.WithCancel(t.Context())
	defer hurry()
	wait := inBackground(t, func() error { return b.Shutdown(patient) })
	b.Log.Await("not ready")
	b.Connect().Send("/queue/jobs", "a")
	if b.Ready() {
		t.Error("the broker still says that it is ready")
	}
	hurry()
	wait()
	s.start(2, "").Connect().Subscribe("0", "/queue/jobs").Message("a")
}
