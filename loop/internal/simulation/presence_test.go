package simulation

import (
	"encoding/json"
	"maps"
	"strings"
)

const presencePrefix = "/xtomp/presence"

// gotPresence applies one announcement to what a watcher knows.
func (s *subscription) gotPresence(body []byte) {
	var news struct {
		Count        int
		Joined, Left []struct{ Session string }
	}
	if err := json.Unmarshal(body, &news); err != nil {
		s.c.failf("got %q on %q: %v", body, s.id, err)
	}
	if s.members == nil {
		s.members = map[string]bool{}
	}
	expected := len(s.members) + len(news.Joined) - len(news.Left)
	for _, m := range news.Joined {
		s.members[m.Session] = true
	}
	for _, m := range news.Left {
		delete(s.members, m.Session)
	}
	if len(s.members) != expected || news.Count != expected {
		s.c.failf("got %s on %q, which does not fit what came before", body, s.id)
	}
}

// checkMembers checks, when all is quiet, that a watcher knows who is there.
func (s *subscription) checkMembers() {
	topic, watches := strings.CutPrefix(s.name, presencePrefix)
	if !watches {
		return
	}
	present := map[string]bool{}
	for _, other := range s.c.w.subs {
		if other.name == topic && other.alive() {
			present[other.c.session] = true
		}
	}
	if s.members == nil || !maps.Equal(s.members, present) {
		s.c.failf("knows of %v on %q, but %v are there", s.members, s.id, present)
	}
}
