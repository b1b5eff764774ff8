package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// ballastSize is memory that is never touched, and so never resident. A broker
// that keeps up has a tiny heap, and without it would collect that hundreds of
// times a second.
const ballastSize = 16 << 20

// tuneRuntime fits Go's runtime to a broker whose loops have started, and
// returns the function that stops doing so. kept says how much memory the
// broker is keeping for its clients.
func tuneRuntime(loops int, kept func() int64) (stop func()) {
	// Busy loops never yield, so accepting and logging get a processor of their own.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(loops, runtime.GOMAXPROCS(0)) + 1)
	}
	ctx, stop := context.WithCancel(context.Background())
	if os.Getenv("GOGC") != "off" {
		go tendHeap(ctx, kept)
	}
	return stop
}

// tendHeap gives freed memory back to the system until ctx ends. Go's runtime
// collects only when it allocates, so it would keep an emptied queue, or the
// garbage of a burst of connections, for minutes.
func tendHeap(ctx context.Context, kept func() int64) {
	if os.Getenv("GOGC") == "" {
		ballast := make([]byte, ballastSize)
		defer runtime.KeepAlive(ballast)
	}
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var h heapHistory
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(samples)
		now := heapSample{allocated: int64(samples[0].Value.Uint64()), live: int64(samples[1].Value.Uint64()), kept: kept()}
		release := h.add(now)
		if release {
			runtime.GC() // pools let go of their contents only at the second collection
			debug.FreeOSMemory()
		}
	}
}

// A heapSample is in bytes.
type heapSample struct {
	allocated int64 // ever
	live      int64 // at the last collection
	kept      int64 // for clients, now
}

// A heapHistory decides when a release of memory is due.
type heapHistory struct {
	last heapSample
	// These are about the time since the last release.
	allocatedBefore, mostKept int64
}

// add takes a sample each second, and reports whether to release memory now.
func (h *heapHistory) add(now heapSample) (release bool) {
	h.mostKept = max(h.mostKept, now.kept)
	freed, garbage := h.mostKept-now.kept, now.allocated-h.allocatedBefore
	activity := now.allocated - h.last.allocated + max(h.last.kept-now.kept, 0)
	h.last = now

	// The more that has been freed, the more traffic still counts as quiet. A
	// collection costs in proportion to the live heap, so it must be worth that.
	quiet := activity < max(256<<10, freed/32)
	if !quiet || freed+garbage <= max(now.live, ballastSize)/8 {
		return false
	}
	h.allocatedBefore, h.mostKept = now.allocated, now.kept
	return true
}
