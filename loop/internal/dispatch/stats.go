package dispatch

import (
	"maps"
	"slices"
	"strings"

	"xtomp/conf"
	"xtomp/dest"
)

// A Stat is what one report says about a destination with stats on.
type Stat struct {
	dest.Status
	// Recent counts the messages that its name took since the last report.
	Recent uint64
}

// tallies count messages from one report to the next. They go by name, because
// a template's destination may be forgotten and made again in between.
type tallies struct {
	byName map[string]*tally
	round  int // how many surveys have begun
	unseen int // names that were added in this round, by being forgotten
}

type tally struct {
	reported uint64 // the Accepted of the destination that exists now, at its last report
	carried  uint64 // what forgotten ones took and never reported
	round    int    // when it was last used
}

// maxUnseen bounds the names that a loop remembers only for the next report.
const maxUnseen = 4096

// of returns the tally for a name, and keeps it through this round.
func (all *tallies) of(name string) *tally {
	t := all.byName[name]
	if t == nil {
		t = new(tally)
		all.byName[name] = t
	}
	t.round = all.round
	return t
}

func (s *Settings) hasStats(name string) bool {
	r := s.routes.Find([]byte(name))
	return r != nil && r.Stats && !isReplyName([]byte(name))
}

func (s *Settings) hasTemplateStats() bool {
	return slices.ContainsFunc(s.Destinations, func(c conf.Destination) bool { return c.Stats && strings.HasSuffix(c.Name, "*") })
}

// configureStats leaves the table alone unless a tally could need to hear from it.
func (d *Dispatcher) configureStats() {
	if d.table.Forgot = nil; d.settings.hasTemplateStats() || len(d.tallies.byName) > 0 {
		d.table.Forgot = d.carryTally
	}
}

// carryTally is [dest.Table.Forgot].
func (d *Dispatcher) carryTally(last dest.Status) {
	all := &d.tallies
	if all.byName[last.Name] == nil {
		if last.Accepted == 0 || all.unseen >= maxUnseen || !d.settings.hasStats(last.Name) {
			return
		}
		all.unseen++
	}
	t := all.of(last.Name)
	t.reported, t.carried = 0, t.carried+last.Accepted-t.reported
}

// SurveyStats finds this loop's destinations that have stats on, and starts
// their next interval. It must be called on the loop.
func (d *Dispatcher) SurveyStats(done func([]Stat)) {
	var found []Stat
	s, all := d.settings, &d.tallies
	all.round, all.unseen = all.round+1, 0
	report := func(status dest.Status) {
		if s.hasStats(status.Name) {
			t := all.of(status.Name)
			found = append(found, Stat{status, t.carried + status.Accepted - t.reported})
			t.reported, t.carried = status.Accepted, 0
		}
	}
	dropIfUnused := func(name string) {
		if all.byName[name].round != all.round {
			delete(all.byName, name)
		}
	}
	candidates := d.table.All()
	if !s.hasTemplateStats() {
		candidates = d.declared
	}
	walk(d, candidates, report, func() {
		walk(d, maps.Keys(all.byName), dropIfUnused, func() { done(found) })
	})
}

// declared yields the loop's destinations that the configuration names exactly.
func (d *Dispatcher) declared(yield func(dest.Status) bool) {
	for _, c := range d.settings.Destinations {
		if status, ok := d.table.Status(c.Name); ok && !yield(status) {
			return
		}
	}
}
