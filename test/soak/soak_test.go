//go:build soak

package soak

import (
	"flag"
	"regexp"
	"slices"
	"testing"
	"time"
)

var (
	duration    = flag.Duration("duration", 10*time.Minute, "how long the abuse lasts")
	connections = flag.Int("connections", 10000, "how many healthy subscribers stay connected throughout")
	patience    = flag.Duration("patience", 20*time.Second, "how long healthy traffic may stand still")
	worstWait   = flag.Duration("worst-wait", 0, "fail if a healthy client ever waits longer than this; 0 only reports it")
	only        = flag.String("only", "", "run only the abuses whose names match this `regexp`, to find which one causes a wait")
	binary      = flag.String("binary", "", "the `path` of a broker to test, instead of building one")
	keep        = flag.String("keep", "", "a `directory` in which to leave the broker, its log and its heap profiles")
)

func TestSoak(t *testing.T) {
	b := newBroker(t)
	b.start(t, configuration(1024))
	r := newRun(t, b)
	before := b.levels(t)

	crowd, prices := r.startCrowd(), r.startPrices()
	jobs := r.startJobs()
	r.startRequests()
	r.startBeaters()
	waits := r.startProbes()
	if r.alive.Err() != nil {
		t.FailNow()
	}
	t.Logf("%d subscribers are connected; the abuse lasts %v", crowd.readers, *duration)

	abuses := slices.Concat(slowReaders(prices), floods, unfinishedFrames, resets, churn,
		unreadReceipts, nackLoops, newDestinations, reloads, largeJobs, hoarders, featureUsers)
	abuses = slices.DeleteFunc(abuses, func(a abuse) bool { return !regexp.MustCompile(*only).MatchString(a.name) })
	for _, a := range abuses {
		r.startAbuse(a)
	}
	time.AfterFunc(*duration, r.finish)
	seen := r.watch()
	cutShort := r.alive.Err() != nil
	r.disconnect()

	r.summarize(seen, abuses)
	r.checkWaits(waits)
	if !cutShort {
		r.checkAbuses(abuses)
		if *only == "" {
			r.checkCounters(jobs)
		}
		b.checkReturnTo(t, before)
	}
	b.checkResidentMemory(t)
	b.terminate(t)
	b.checkLog(t)
}

// checkCounters has the broker confirm what the faulty clients could not see for themselves.
func (r *run) checkCounters(jobs *ledger) {
	m := r.broker.mustScrape(r.t)
	for _, reason := range []string{
		"slow consumer", "q flup", "dest flup", "subs flup", "msg flup", "hdr flup", "syntax", "timeout", "truncated", "closed", "disconnect",
	} {
		if m.closes()[reason] == 0 {
			r.t.Errorf("the broker counts no close for the reason %q", reason)
		}
	}
	if m["xtomp_messages_dropped_total"] == 0 {
		r.t.Error("slow_consumer drop never dropped a message")
	}
	if jobs.redelivered.Load() == 0 {
		r.t.Error("no job ever came back from a consumer that was reset")
	}
}
