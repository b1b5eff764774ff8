package loop

import (
	"context"
	"slices"
	"time"

	"xtomp/loop/internal/dispatch"
)

// Ready reports whether the broker wants new clients. It does not once it has
// been told to stop, although it serves on during shutdown_delay.
func (b *Broker) Ready() bool { return !b.group.Unready.Load() }

// Stop is [Broker.Shutdown] with no haste, and with its error left to the log.
func (b *Broker) Stop() { _ = b.Shutdown(context.Background()) }

// Shutdown serves on for shutdown_delay, stops accepting, writes what clients
// are owed for up to drain_timeout, tells them of the shutdown and frees
// everything. If ctx ends, both waits are cut short. Calling it again does nothing.
//
// Stored messages are written to state_file, and without one are lost. The error
// is that of writing the file.
func (b *Broker) Shutdown(ctx context.Context) error {
	b.delaying.Do(func() { b.delay(ctx) })
	b.running.Lock()
	defer b.running.Unlock()
	if b.stopped {
		return nil
	}
	b.stopped = true

	ctx, cancel := context.WithTimeout(ctx, b.settings.Load().DrainTimeout)
	defer cancel()
	b.stopAccepting()
	b.repeat(ctx, (*dispatch.Dispatcher).StopReading)
	b.repeat(ctx, (*dispatch.Dispatcher).Dismiss)

	abandoned := 0
	for _, left := range askLoops(b, func(d *dispatch.Dispatcher) int {
		defer d.Abandon()
		return d.Counts().Connections
	}) {
		abandoned += left
	}
	b.stopLoops()
	discarded, err := b.saveState()
	b.free()

	event := b.log.Info()
	if discarded+abandoned > 0 {
		event = b.log.Warn()
	}
	event.Int("discarded_messages", discarded).Int("unflushed_connections", abandoned).Msg("stopped")
	return err
}

// delay gives load balancers the time to notice that the broker is not ready.
func (b *Broker) delay(ctx context.Context) {
	b.group.Unready.Store(true)
	delay := b.settings.Load().ShutdownDelay
	if delay > 0 {
		b.log.Info().Stringer("shutdown_delay", delay).Msg("not ready, but serving on")
	}
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
}

// repeat takes a step on every loop until all report that it is complete, or ctx ends.
func (b *Broker) repeat(ctx context.Context, step func(*dispatch.Dispatcher) bool) {
	for pause := time.Millisecond; ; pause = min(pause+pause/2, 50*time.Millisecond) {
		complete := askLoops(b, step)
		if !slices.Contains(complete, false) {
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (b *Broker) stopAccepting() {
	b.cancel()
	for _, l := range b.listeners {
		_ = l.Close() // nothing is left to do about a listener that will not close
	}
	b.workers.Wait()
	if b.faults != nil {
		b.faults.Stop()
	}
}

func (b *Broker) stopLoops() {
	b.tokens.Close()
	for _, r := range b.reactors {
		r.Stop()
	}
	if b.state.file != nil && b.stopped {
		b.group.Settle() // while the cluster can still take what is on its way there
	}
	b.leaveCluster()
}

// free follows stopLoops and the saving of the state, during which loops still wake each other.
func (b *Broker) free() {
	b.state.release()
	for _, r := range b.reactors {
		r.Close()
	}
	b.audit.stop(max(time.Second, b.settings.Load().DrainTimeout))
	b.journal.stop()
}
