package simulation

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"xtomp/frame"
)

// A feed is a subscription queue. The model gives it a copy of each message that
// its first subscription selects, and from there on it is a queue like any other.
type feed struct {
	subs     []*subscription
	lasting  bool   // it is durable, and otherwise ends with its one subscription
	clientID string // if it belongs to one
	headers  []string
	copies   map[int]*message // by key
}

// chooseFeed may put a subscription queue between a topic and its subscriber.
func (s *subscription) chooseFeed() {
	c, w := s.c, s.c.w
	name := "feed-" + strconv.Itoa(len(w.feeds))
	f := &feed{lasting: true, copies: map[int]*message{}}
	switch n := w.IntN(8); {
	case n < 2 && s.rejoinFeed():
		return
	case n < 3 && w.plan.jms():
		f.clientID, f.headers = c.id, []string{"activemq.subscriptionName", name}
	case n < 5 && w.plan.amqp():
		f.headers = []string{"x-queue-name", name, "durable", "true", "auto-delete", "false"}
	case n < 6 && w.plan.amqp():
		f.lasting, f.headers = false, []string{"x-queue-name", name}
	case w.plan.dialect == "rabbitmq" && s.mode != "auto":
		f.lasting = false
	default:
		return
	}
	s.add(f.headers...)
	s.feed, f.subs, w.feeds = f, []*subscription{s}, append(w.feeds, f)
}

// rejoinFeed attaches the subscription to a durable queue, if it may have one.
func (s *subscription) rejoinFeed() bool {
	c := s.c
	open := slices.DeleteFunc(slices.Clone(c.w.feeds), func(f *feed) bool {
		last := f.subs[len(f.subs)-1]
		return !f.lasting || f.clientID != "" && (f.clientID != c.id || last.c == c && !last.leaving)
	})
	if len(open) > 0 {
		s.attach(pick(c.w, open...))
	}
	return len(open) > 0
}

func (s *subscription) attach(f *feed) {
	first := f.subs[0]
	s.name, s.colour, s.headers = first.name, first.colour, first.headers
	s.feed, f.subs = f, append(f.subs, s)
}

// freeClientID sometimes returns that of a client who has gone.
func (w *world) freeClientID() string {
	if len(w.clients) > 0 {
		id := pick(w, w.clients...).id
		if !slices.ContainsFunc(w.clients, func(c *client) bool { return c.id == id && !c.socket.closed }) {
			return id
		}
	}
	return "c" + strconv.Itoa(len(w.clients))
}

func (w *world) copyToFeeds(m *message) {
	for _, f := range w.feeds {
		if !f.subs[0].selects(m) || !f.lasting && f.subs[0].over {
			continue
		}
		exists := slices.ContainsFunc(f.subs, func(s *subscription) bool { return s.inForce != 0 })
		f.copies[m.key] = &message{key: m.key, id: m.id, to: m.to, body: m.body, colour: m.colour, note: m.note, at: m.at, feed: f, optional: !exists}
		w.copies = append(w.copies, f.copies[m.key])
	}
}

// checkDrops checks that a queue that is empty has owned up to what it lost. Only
// what it lost after the last message that it delivered may have gone unreported.
func (f *feed) checkDrops() {
	copies := slices.SortedFunc(maps.Values(f.copies), func(a, b *message) int { return b.at - a.at })
	if len(copies) == 0 || f.subs[0].c.w.plan.tight && len(copies[0].deliveries) == 0 {
		return // short of memory, the last to come may have displaced older ones and still not fitted
	}
	lost, reported, followed := 0, 0, false
	for _, m := range copies {
		if followed && !m.optional && !m.gone() {
			lost++
		}
		most := 0 // a redelivery repeats the count
		for _, d := range m.deliveries {
			most, followed = max(most, d.dropped), true
		}
		reported += most
	}
	if s := f.subs[0]; reported < lost {
		s.c.failf("made a queue for %q that lost %d messages, and reported %d", s.id, lost, reported)
	}
}

// emptyFeeds takes all that the durable queues have, and removes them.
func (w *world) emptyFeeds() {
	for _, f := range w.feeds {
		if !f.lasting {
			continue
		}
		c := w.connectAs(f.subs[0].c.id, 1<<20, false, "0,0")
		s := c.newSubscription("", "auto")
		s.attach(f)
		s.send()
		w.rest(10 * time.Second)
		s.leaving = true
		if f.clientID != "" { // it must be detached first
			c.ask(newFrame(frame.Unsubscribe, "id", s.id), false).sub = s
		}
		c.ask(newFrame(frame.Unsubscribe, append([]string{"id", s.id}, f.headers...)...), true).sub = s
		c.disconnect()
		w.rest(time.Minute)
		f.checkDrops()
	}
}
