//go:build soak

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// peaks are the highest values that sampling saw.
type peaks struct {
	connections, budget int64
	// late is how long the test itself was kept from running. If it is near a
	// flow's longest round, the machine held that up and not the broker.
	late time.Duration
}

// watch samples the broker and prints progress until the healthy senders are done.
func (r *run) watch() (seen peaks) {
	const interval = 200 * time.Millisecond
	done := make(chan struct{})
	go func() {
		r.senders.Wait()
		close(done)
	}()
	start, reported, profiled := time.Now(), time.Now(), int64(0)
	for {
		asleep := time.Now()
		select {
		case <-done:
			return seen
		case <-time.After(interval):
		}
		seen.late = max(seen.late, time.Since(asleep)-interval)

		m, err := r.broker.scrape()
		r.check("the admin listener", err)
		budget, resident := m["xtomp_memory_bytes"], m["process_resident_memory_bytes"]
		seen.connections, seen.budget = max(seen.connections, m["xtomp_connections"]), max(seen.budget, budget)
		// A profile forces a collection, so it is taken only where that can hide nothing.
		if resident >= 2*maxMemory && resident > profiled {
			profiled = resident
			r.check("the admin listener", r.broker.saveHeap("peak.heap"))
		}
		if time.Since(reported) >= min(*duration/12, 15*time.Second) {
			reported = time.Now()
			r.t.Logf("%5v  %5d connections  budget %3d MiB  resident %3d MiB  %9d checked  %6d faulty rounds",
				time.Since(start).Round(time.Second), m["xtomp_connections"], budget/mib, resident/mib, r.checked(), r.outcomes.total())
		}
	}
}

func (r *run) checked() (n int64) {
	for _, f := range r.flows {
		n += f.checked.Load()
	}
	return n
}

func (r *run) summarize(seen peaks, abuses []abuse) {
	var s strings.Builder
	list := func(title string, counts map[string]int64) {
		fmt.Fprintln(&s, title)
		for _, key := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&s, "%10d  %s\n", counts[key], key)
		}
	}
	for _, f := range r.flows {
		list(fmt.Sprintf("healthy %s: %d messages checked, longest round %v",
			f.name, f.checked.Load(), time.Duration(f.longest.Load()).Round(time.Millisecond)), r.outcomes.of(f.name))
	}
	for _, a := range abuses {
		list(a.name, r.outcomes.of(a.name))
	}
	list("closes, as the broker counts them", r.broker.mustScrape(r.t).closes())
	r.t.Logf("summary\n%sat most %d connections and a budget of %d MiB; the test itself ran up to %v late",
		&s, seen.connections, seen.budget/mib, seen.late.Round(time.Millisecond))
}
