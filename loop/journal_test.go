package loop_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

func TestLogNamesAbnormalClosesOnly(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, "account { name ann; passcode pw; }")
	polite := b.Connect(as("ann")...)
	polite.Do("DISCONNECT")
	polite.Closed()

	for reason, input := range map[string]string{"destination unknown": stomptest.Send(`no\nwhere`, ""), "truncated": "SEND\ndest"} {
		c := b.Connect(as("ann")...)
		c.Write(input)
		c.CloseWrite()
		entry := b.Log.Await(reason)
		if entry["reason"] != reason || entry["user"] != "ann" || entry["cause"] == nil ||
			entry["remote"] != c.Conn.LocalAddr().String() || fmt.Sprint(entry["session"]) != c.Connected.Get("session") {
			t.Errorf("the log says %v", entry)
		}
	}
	c := b.Dial()
	c.Write(stomptest.Encode("CONNECT", "", "login:ann", "passcode:hunter2"))
	b.Log.Await("auth err")
	if log := b.Log.String(); strings.Contains(log, "hunter2") || strings.Count(log, "connection closed") != 3 {
		t.Errorf("want three closes and no passcode in:\n%s", log)
	}
}

func TestLogCannotBeFlooded(t *testing.T) {
	t.Parallel()
	const flood = 100
	b, start := stomptest.Start(t, ""), time.Now()
	for i := range flood {
		c := b.Dial()
		c.Write(fmt.Sprint("NONSENSE", i, padding))
		c.Refused("syntax")
	}
	b.Connect().Write(stomptest.Send("nowhere", ""))
	b.Log.Await("destination unknown") // another's trouble is not crowded out
	b.Stop()

	lines, counted := 0, 0
	for line := range strings.Lines(b.Log.String()) {
		var entry struct {
			Reason string
			Count  int
		}
		if stomptest.Must(t, json.Unmarshal([]byte(line), &entry)); entry.Reason == "syntax" {
			lines, counted = lines+1, counted+max(1, entry.Count)
		}
		if len(line) > 500 {
			t.Errorf("a client made a line of %d bytes", len(line))
		}
	}
	if took := time.Since(start); lines > 11*(1+int(took.Seconds())) || counted != flood {
		t.Errorf("in %v, %d lines accounted for %d of %d closes", took, lines, counted, flood)
	}
}

// A stuckLog takes no warning until it is closed.
type stuckLog chan struct{}

func (l stuckLog) Write(line []byte) (int, error) {
	<-l
	return len(line), nil
}

func TestStuckLogHoldsUpNoClient(t *testing.T) {
	t.Parallel()
	log := make(stuckLog)
	defer close(log)
	b := stomptest.Serve(t, stomptest.Config(t, ""), loop.WithLogger(zerolog.New(log).Level(zerolog.WarnLevel)))
	for range 600 {
		c := b.Dial()
		c.Write("NONSENSE\n\n\x00")
		c.Refused("syntax")
	}
}
