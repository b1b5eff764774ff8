package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneRuntime fits Go's runtime to a broker whose loops have started, and
// returns the function that stops doing so.
func tuneRuntime(loops int) (stop func()) {
	// Busy loops never yield, so accepting and logging get a processor of their own.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(max(loops, runtime.GOMAXPROCS(0)) + 1)
	}
	ctx, stop := context.WithCancel(context.Background())
	go tendHeap(ctx)
	return stop
}

// tendHeap adapts Go's collector to a broker until ctx ends, unless the
// operator has set GOGC.
//
// A broker that keeps up has a tiny heap, and would collect it hundreds of times
// a second; a ballast that is never touched spaces that out. And the runtime
// keeps the garbage of a burst, such as many clients connecting, until the next
// burst; so once things are quiet, it is given back to the system.
func tendHeap(ctx context.Context) {
	const (
		ballastSize = 16 << 20
		quiet       = 256 << 10 // bytes allocated in a second
	)
	if os.Getenv("GOGC") != "" {
		return
	}
	ballast := make([]byte, ballastSize)
	defer runtime.KeepAlive(ballast)

	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	last := samples[0].Value.Uint64()
	released := last
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		// A collection costs in proportion to the live heap, so it must be worth that.
		if allocated-last < quiet && allocated-released > max(live, ballastSize)/8 {
			runtime.GC() // pools let go of their contents only at the second collection
			debug.FreeOSMemory()
			released = allocated
		}
		last = allocated
	}
}
