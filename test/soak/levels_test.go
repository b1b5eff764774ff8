//go:build soak

package soak

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

// metrics are the samples of one scrape, by name and labels.
type metrics map[string]int64

// gauges must come back to their starting level, or to within their slack of it.
var gauges = []struct {
	name  string
	slack int64
}{
	{"process_open_fds", 0},
	{"go_goroutines", 0},
	{"xtomp_connections", 0},
	{`xtomp_destinations{kind="topic"}`, 0},
	{`xtomp_destinations{kind="queue"}`, 0},
	{"xtomp_messages_stored", 0},
	{"xtomp_memory_bytes", 0},
	// Each loop keeps its buffers, and Go's maps keep the room that they once needed.
	{"go_memstats_heap_alloc_bytes", maxMemory / 16},
}

func (b *broker) get(path string) ([]byte, error) {
	response, err := (&http.Client{Timeout: *patience}).Get(b.admin + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

func (b *broker) scrape() (metrics, error) {
	text, err := b.get("/metrics")
	m := metrics{}
	for line := range strings.Lines(string(text)) {
		if space := strings.LastIndexByte(line, ' '); line[0] != '#' && space > 0 {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			if err != nil {
				return nil, err
			}
			m[line[:space]] = int64(value)
		}
	}
	return m, err
}

func (b *broker) mustScrape(t *testing.T) metrics {
	m, err := b.scrape()
	if err != nil {
		log := b.log()
		t.Fatalf("%v; the log ends:\n%s", err, log[max(0, len(log)-8000):])
	}
	return m
}

func (m metrics) closes() map[string]int64 {
	closes := map[string]int64{}
	for name, n := range m {
		if reason, ok := strings.CutPrefix(name, `xtomp_connections_closed_total{reason="`); ok && n > 0 {
			closes[strings.TrimSuffix(reason, `"}`)] = n
		}
	}
	return closes
}

// saveHeap collects the broker's garbage and keeps a profile of what is left.
func (b *broker) saveHeap(name string) error {
	profile, err := b.get("/debug/pprof/heap?gc=1")
	if err != nil {
		return err
	}
	return os.WriteFile(b.file(name), profile, 0o644)
}

// levels is a scrape with no garbage on the heap.
func (b *broker) levels(t *testing.T) metrics {
	b.mustScrape(t)
	for range 2 { // pools let go only at the second collection
		must(t, b.saveHeap("rest.heap"))
	}
	return b.mustScrape(t)
}

func (b *broker) checkReturnTo(t *testing.T, before metrics) {
	var after metrics
	var faults []string
	// The longest that anything is kept is the configuration's timeout.
	eventually(t.Context(), 15*time.Second+*patience, func() bool {
		time.Sleep(time.Second)
		after, faults = b.levels(t), nil
		for _, g := range gauges {
			now, reported := after[g.name]
			if !reported || now < 0 || now > before[g.name]+g.slack || g.slack == 0 && now < before[g.name] {
				faults = append(faults, g.name)
			}
		}
		return faults == nil
	})
	for _, g := range gauges {
		t.Logf("%-34s %9d before, %9d after", g.name, before[g.name], after[g.name])
	}
	if faults != nil {
		t.Errorf("not back at the starting level: %s", strings.Join(faults, ", "))
	}
}

// checkResidentMemory asks the kernel for the peak, which samples could miss.
func (b *broker) checkResidentMemory(t *testing.T) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.process.Pid))
	must(t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib int64
	_, err = fmt.Sscan(line, &kib)
	must(t, err)
	t.Logf("resident memory peaked at %d MiB", kib>>10)
	if kib<<10 >= 2*maxMemory {
		t.Errorf("that is not under twice max_memory, %d MiB", 2*maxMemory/mib)
	}
}
