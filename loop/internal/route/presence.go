package route

import (
	"bytes"

	"xtomp/conf"
)

// PresencePrefix goes before the name of a topic with presence on, to name its members.
const PresencePrefix = "/xtomp/presence"

// watchRoute returns the route for the presence names of a block's topics. A
// watcher that missed a change would be wrong for good, so a slow one is cut.
func watchRoute(d conf.Destination) *Route {
	watch := conf.NewDestination(PresencePrefix + d.Name)
	watch.WebReadBlock, watch.SlowConsumer = d.WebReadBlock, "disconnect"
	r := New(watch)
	r.Watches = true
	return r
}

// lookupWatch returns the route of a presence name, or nil if the name is none.
func (s *Settings) lookupWatch(name []byte) *Route {
	if topic, ok := bytes.CutPrefix(name, []byte(PresencePrefix)); ok {
		if r := s.routes.Find(topic); r != nil {
			return r.watch
		}
	}
	return nil
}

// Watches reports whether a name is a presence name.
func (s *Settings) Watches(name string) bool {
	return s.HasPresence && s.lookupWatch([]byte(name)) != nil
}
