package loop

import (
	"slices"
	"time"

	"xtomp/loop/internal/dispatch"
)

// Stop stops accepting, writes what clients are owed for up to drain_timeout,
// tells them of the shutdown and frees everything. Stored messages are lost.
// Calling it again does nothing.
func (b *Broker) Stop() {
	b.running.Lock()
	defer b.running.Unlock()
	if b.stopped {
		return
	}
	b.stopped = true

	deadline := time.Now().Add(b.settings.Load().DrainTimeout)
	b.stopAccepting()
	b.repeatUntil(deadline, (*dispatch.Dispatcher).StopReading)
	b.repeatUntil(deadline, (*dispatch.Dispatcher).Dismiss)

	discarded, abandoned := 0, 0
	for _, counts := range askLoops(b, func(d *dispatch.Dispatcher) dispatch.Counts {
		defer d.Abandon()
		return d.Counts()
	}) {
		discarded, abandoned = discarded+counts.Depth-counts.Borrowed, abandoned+counts.Connections
	}
	b.stopLoops()

	event := b.log.Info()
	if discarded+abandoned > 0 {
		event = b.log.Warn()
	}
	event.Int("discarded_messages", discarded).Int("unflushed_connections", abandoned).Msg("stopped")
}

// repeatUntil takes a step on every loop until all report that it is complete.
func (b *Broker) repeatUntil(deadline time.Time, step func(*dispatch.Dispatcher) bool) {
	pause := time.Millisecond
	for slices.Contains(askLoops(b, step), false) && time.Now().Before(deadline) {
		time.Sleep(min(pause, time.Until(deadline)))
		pause = min(pause+pause/2, 50*time.Millisecond)
	}
}

func (b *Broker) stopAccepting() {
	b.cancel()
	for _, l := range b.listeners {
		_ = l.Close() // nothing is left to do about a listener that will not close
	}
	b.workers.Wait()
}

// stopLoops closes no reactor until all have stopped, since they wake each other.
func (b *Broker) stopLoops() {
	for _, r := range b.reactors {
		r.Stop()
	}
	b.leaveCluster()
	for _, r := range b.reactors {
		r.Close()
	}
	b.audit.stop(max(time.Second, b.settings.Load().DrainTimeout))
	b.journal.stop()
}
