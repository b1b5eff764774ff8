package loop_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
	"xtomp/loop"
)

// One operation stops and starts a broker that holds a million messages of 128
// bytes. What saving allocates shows that it makes no copy of them, and what
// loading allocates beyond kept-MB is garbage.
func BenchmarkRestartWithAMillionMessages(b *testing.B) {
	const messages, batch = 1_000_000, 1000
	cfg := stomptest.Config(b, "")
	cfg.StateFile = filepath.Join(b.TempDir(), "state")
	broker, err := loop.Start(cfg)
	stomptest.Must(b, err)
	c := stomptest.Dial(b, broker.Addr()).Connect()
	sends := strings.Repeat(stomptest.Send("/queue/jobs", strings.Repeat("x", 128)), batch)
	for range messages / batch {
		c.Write(sends)
	}
	c.Do("DISCONNECT")
	c.Close()

	totals := map[string]float64{}
	measure := func(name string, step func()) {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		began := time.Now()
		step()
		totals[name+"-s"] += time.Since(began).Seconds()
		runtime.ReadMemStats(&after)
		totals[name+"-MB"] += float64(after.TotalAlloc-before.TotalAlloc) / 1e6
	}
	for b.Loop() {
		measure("save", func() { stomptest.Must(b, broker.Shutdown(b.Context())) })
		file, err := os.Stat(cfg.StateFile)
		stomptest.Must(b, err)
		broker = nil // as in a new process, the old messages are not in the heap
		measure("load", func() { broker, err = loop.Start(cfg) })
		stomptest.Must(b, err)
		if queue, err := broker.Destination("/queue/jobs"); err != nil || queue.Depth != messages {
			b.Fatalf("the queue came back as %+v (%v)", queue, err)
		}
		totals["file-MB"] += float64(file.Size()) / 1e6
		totals["kept-MB"] += float64(broker.MemoryUsed()) / 1e6
	}
	broker.Stop()
	for unit, total := range totals {
		b.ReportMetric(total/float64(b.N), unit)
	}
}
