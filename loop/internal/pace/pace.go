// Package pace is the bookkeeping of slow_consumer pace on one loop: which topics'
// publishers are waiting, for whom, and whether the wait starves anybody else. It
// knows no connection. Its caller decides who lags, and cuts them.
package pace

import (
	"slices"
	"time"

	"xtomp/internal/fifo"
	"xtomp/internal/work"
	"xtomp/loop/internal/mail"
	"xtomp/loop/internal/route"
)

// Pacers are those of one loop. Set the exported fields before use.
type Pacers struct {
	Layout   route.Layout
	Port     *mail.Port
	Work     *work.Meter
	Settings *route.Settings

	byTopic map[string]*pacer
	reviews fifo.Queue[*pacer] // in the order in which they are due
}

// A pacer makes one topic's publishers wait for its laggards, by keeping their
// credit. It ends with its last laggard.
type pacer struct {
	topic    string
	laggards map[*Lag]bool
	withheld []*mail.Flight

	// The wait starves somebody if a healthy subscriber could take more of what
	// those publishers send, on any loop and to any destination.
	starvingSince time.Duration // 0 if nobody is known to starve
	starvingSeen  bool          // since the last review
	reviewAt      time.Duration
	nextFlight    int // where in withheld the next review begins
}

// A Lag is the record of a connection that has reached max_pending. It should last
// until the connection is keeping up again, so that a reader who trickles cannot
// buy one wait after another.
type Lag struct {
	// Unsubscribed is for the caller to note that some of its topics may have gone.
	Unsubscribed bool

	pacers   []*pacer
	waited   time.Duration // how long it has starved others
	counted  time.Duration // the moment up to which that is counted
	reviewAt time.Duration
}

// Interval returns how often a wait is looked at.
func (all *Pacers) Interval() time.Duration {
	return max(all.Settings.PaceTimeout/16, time.Millisecond)
}

// HoldsUp reports whether a topic's publishers are waiting for a laggard, which may be nil.
func (all *Pacers) HoldsUp(l *Lag, topic []byte) bool {
	p := all.byTopic[string(topic)]
	return p != nil && p.laggards[l]
}

// HoldUp makes a topic's publishers wait for one more laggard.
func (all *Pacers) HoldUp(l *Lag, topic []byte, now time.Duration) {
	p := all.byTopic[string(topic)]
	if p == nil {
		if all.byTopic == nil {
			all.byTopic = map[string]*pacer{}
		}
		p = &pacer{topic: string(topic), laggards: map[*Lag]bool{}}
		all.byTopic[p.topic] = p
		all.review(p, now)
	}
	p.laggards[l], l.pacers = true, append(l.pacers, p)
	if len(l.pacers) == 1 {
		l.counted, l.reviewAt = now, now+all.Interval()
	}
}

// Withhold keeps a publisher's credit for as long as a topic is held up, if it is.
func (all *Pacers) Withhold(topic []byte, f *mail.Flight) {
	if len(all.byTopic) == 0 {
		return
	}
	if p := all.byTopic[string(topic)]; p != nil && (len(p.withheld) == 0 || p.withheld[len(p.withheld)-1] != f) {
		f.Retain()
		p.withheld = append(p.withheld, f)
	}
}

// Due returns when [Pacers.Waited] should next be asked about a laggard, which may
// be nil. It is 0 if nobody is waiting for it.
func (l *Lag) Due() time.Duration {
	if l == nil || len(l.pacers) == 0 {
		return 0
	}
	return l.reviewAt
}

// Waited returns how long a laggard has starved others in all.
func (all *Pacers) Waited(l *Lag, now time.Duration) time.Duration {
	l.reviewAt = now + all.Interval()
	all.Work.Spend(len(l.pacers))
	for _, p := range l.pacers {
		l.count(p, now)
	}
	return l.waited
}

func (l *Lag) count(p *pacer, now time.Duration) {
	if p.starvingSince != 0 {
		l.waited, l.counted = l.waited+now-max(l.counted, p.starvingSince), now
	}
}

// Release ends the waits for a laggard, except at these topics.
func (all *Pacers) Release(l *Lag, except map[string]bool, now time.Duration) {
	l.pacers = slices.DeleteFunc(l.pacers, func(p *pacer) bool {
		if except[p.topic] {
			return false
		}
		l.count(p, now)
		delete(p.laggards, l)
		if len(p.laggards) == 0 {
			all.end(p)
		}
		return true
	})
}

func (all *Pacers) end(p *pacer) {
	delete(all.byTopic, p.topic)
	for _, f := range p.withheld {
		f.Release(all.Port)
	}
	p.withheld = nil
}
