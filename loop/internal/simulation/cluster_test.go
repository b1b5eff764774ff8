package simulation

import (
	"fmt"
	"maps"
	"slices"

	"xtomp/internal/uplink"
)

// remoteMessage makes a message that was sent at another node.
func (w *world) remoteMessage(name string) *message {
	m := &message{key: len(w.messages), to: name, colour: pick(w, colours...), sentElsewhere: w.tick()}
	m.body = w.body(m.key)
	w.messages = append(w.messages, m)
	return m
}

func (m *message) remote() uplink.Message {
	return uplink.Message{Text: fmt.Appendf(nil, "key:%d\ncolour:%s\n\n%s", m.key, m.colour, m.body)}
}

// checkGap checks that a subscriber is told of what it missed of another
// node's messages, no later than with the next one of them.
func (s *subscription) checkGap(d *delivery, gap bool) {
	if gap {
		s.toldOfGap = d.at
	}
	if d.m.sentElsewhere == 0 || s.inForce == 0 {
		return
	}
	for _, m := range s.c.w.messages[:d.m.key] {
		if m.sentElsewhere > max(s.inForce, s.toldOfGap) && !m.accepted() && s.wants(m) {
			s.c.failf("got %v on %q with no gap, and missed %v", d.m, s.id, m)
		}
	}
}

// checkLeases runs when every consumer has acknowledged all that it got. A job
// that the node still has then is one that no other node can get either.
func (w *world) checkLeases() {
	for _, p := range w.link.consumers {
		if tokens := slices.Sorted(maps.Keys(p.leased)); len(tokens) > 0 && w.fault == "" {
			w.failf("%v is stranded on the node", p.leased[tokens[0]].m)
		}
	}
}

// checkLinkIdle runs once the last client has gone and the queues are empty.
func (w *world) checkLinkIdle() {
	l := w.link
	delete(l.watches, keptWatch)
	if len(l.consumers) > 0 || len(l.watches) > 0 {
		w.failf("an empty broker has %d pull consumers, and watches %v", len(l.consumers), l.watches)
	}
}
