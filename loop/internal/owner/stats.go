package owner

import (
	"maps"
	"slices"
	"strings"

	"xtomp/conf"
	"xtomp/dest"
	"xtomp/loop/internal/route"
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

// maxUnseen bounds the names that an owner remembers only for the next report.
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

func hasStats(s *route.Settings, name string) bool {
	r := s.Lookup([]byte(name))
	return r != nil && r.Stats && !route.IsReply([]byte(name))
}

func hasTemplateStats(s *route.Settings) bool {
	return slices.ContainsFunc(s.Destinations, func(c conf.Destination) bool { return c.Stats && strings.HasSuffix(c.Name, "*") })
}

// configureStats leaves the table alone unless a tally could need to hear from it.
func (o *Owner) configureStats() {
	o.Table.Forgot = nil
	if hasTemplateStats(o.Settings) || len(o.tallies.byName) > 0 {
		o.Table.Forgot = o.carryTally
	}
}

// carryTally is [dest.Table.Forgot].
func (o *Owner) carryTally(last dest.Status) {
	all := &o.tallies
	if all.byName[last.Name] == nil {
		if last.Accepted == 0 || all.unseen >= maxUnseen || !hasStats(o.Settings, last.Name) {
			return
		}
		all.unseen++
	}
	t := all.of(last.Name)
	t.reported, t.carried = 0, t.carried+last.Accepted-t.reported
}

// SurveyStats finds the owner's destinations that have stats on, and starts
// their next interval.
func (o *Owner) SurveyStats(done func([]Stat)) {
	var found []Stat
	s, all := o.Settings, &o.tallies
	all.round, all.unseen = all.round+1, 0
	report := func(status dest.Status) {
		if hasStats(s, status.Name) {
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
	candidates := o.all
	if !hasTemplateStats(s) {
		candidates = o.declared
	}
	walk(o, candidates, report, func() {
		walk(o, maps.Keys(all.byName), dropIfUnused, func() { done(found) })
	})
}

// WalkStats visits the owner's destinations that have stats on, each with the
// block that says so. A subscription queue goes by the block of its topic.
func (o *Owner) WalkStats(visit func(dest.Status, *route.Route), done func()) {
	s, candidates := o.Settings, o.declared
	if hasTemplateStats(s) || s.Compat && slices.ContainsFunc(s.Destinations, func(c conf.Destination) bool { return c.Stats }) {
		candidates = o.all
	}
	walk(o, candidates, func(status dest.Status) {
		topic, _, _ := strings.Cut(status.Feeds, ",")
		for _, name := range [...]string{status.Name, topic} {
			if name != "" && hasStats(s, name) {
				visit(status, s.Lookup([]byte(name)))
				return
			}
		}
	}, done)
}

// declared yields the owner's destinations that the configuration names exactly.
func (o *Owner) declared(yield func(dest.Status) bool) {
	for _, c := range o.Settings.Destinations {
		if status, ok := o.Table.Status(c.Name); ok && !yield(o.withRemote(status)) {
			return
		}
	}
}
