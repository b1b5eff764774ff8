package simulation

import (
	"strconv"
	"strings"

	"xtomp/frame"
	"xtomp/limits"
)

// subscribeToAny chooses a destination, and some of the ways to read it.
func (c *client) subscribeToAny() {
	w := c.w
	if len(c.subs)-c.unsubscribed() >= 4 {
		return
	}
	s := c.newSubscription(pick(w, w.plan.names...), pick(w, "auto", "client", "client-individual"))
	s.chooseName()
	s.chooseColour()
	switch {
	case in(s.name, "/topic/", "/pace/", "/brief/", "/room/"):
		s.chooseFeed()
	case w.plan.dialect == "rabbitmq" && !isQueue(s.name):
		s.mode = "auto" // or it would be a subscription queue
	case in(s.name, "/sole/") && w.plan.jms():
		s.add("activemq.exclusive", "true")
	case in(s.name, "/queue/", "/small/", "/urgent/", "/grouped/") && w.plan.jms() && w.oneIn(5):
		s.browse = &browse{shown: map[*message]bool{}}
		s.add("browser", "true")
	}
	if s.feed == nil && in(s.name, "/topic/") && w.plan.jms() && w.oneIn(4) {
		s.noLocal = true
		s.add("activemq.noLocal", "true")
	}
	s.send()
}

// chooseName may put a wildcard or a related name in place of the subscription's.
func (s *subscription) chooseName() {
	w := s.c.w
	switch dir := directory(s.name); {
	case in(dir, "/topic/", "/pace/", "/wide/", "/latest/", "/ticker/") && w.oneIn(3):
		if s.name = dir + pick(w, "*", "*.x", "a.*", "a.#"); w.plan.dialect == "" && w.oneIn(3) {
			s.name = dir + pick(w, "#", "a.>", "#.z", "a.#.x")
		}
	case dir == "/drop/" && w.oneIn(3): // one count of drops needs one order, and so one family
		s.name = dir + pick(w, "a.*", "a.#")
	case dir == "/cut/" && s.c.web:
		s.c.excuse(limits.Blocked)
	case dir == "/fragile/" && w.oneIn(5):
		s.name = deadLetters
	case dir == "/room/" && w.oneIn(2):
		s.name = presencePrefix + s.name
	case has(dir, "history") && w.oneIn(4):
		s.last = 1 + w.IntN(2*historyLength)
		s.add("last", strconv.Itoa(s.last))
	case has(dir, "history"):
		if past := w.log(s.name); len(past) > 0 {
			s.since = pick(w, past[max(0, len(past)-2*historyLength):]...).id
			s.add("since", strconv.Itoa(s.since))
		}
	}
}

// chooseColour gives the subscription the filter that it needs, or perhaps a selector.
func (s *subscription) chooseColour() {
	w := s.c.w
	selectable := in(s.name, "/topic/", "/pace/", "/drop/", "/history/", "/latest/", "/batched/", "/wide/", "/queue/", "/small/", "/urgent/", "/fragile/")
	switch {
	case has(s.name, "filter on"):
		s.filter(pick(w, colours...))
	case selectable && w.plan.dialect != "rabbitmq" && w.oneIn(3):
		s.colour = pick(w, colours...)
		s.add("selector", strings.ReplaceAll(pick(w, "colour = 'C'", "colour LIKE 'C%' AND key >= 0", "NOT (colour <> 'C') OR absent = 1"), "'C", "'"+s.colour))
	}
}

func (s *subscription) filter(colour string) {
	s.colour = colour
	s.add("filter", "colour="+colour)
}

func (s *subscription) add(headers ...string) { s.headers = append(s.headers, headers...) }

func (c *client) newSubscription(name, mode string) *subscription {
	return &subscription{
		c: c, id: c.idStyle + strconv.Itoa(len(c.subs)), name: name, mode: mode, prefetch: pick(c.w, 1, 3, 50), since: -1,
		next: map[string]int{}, newest: map[string]*delivery{},
	}
}

// subscribe sends a plain SUBSCRIBE, with a filter if there is a colour.
func (c *client) subscribe(name, colour, mode string) {
	s := c.newSubscription(name, mode)
	if colour != "" {
		s.filter(colour)
	}
	s.send()
}

func (s *subscription) send() {
	c, w := s.c, s.c.w
	name, prefetch := s.name, "prefetch-count"
	if w.plan.dialect == "activemq" {
		name, prefetch = strings.Replace(name, ".#", ".>", 1), "activemq.prefetchSize"
	}
	s.asked = w.tick()
	s.request = c.ask(newFrame(frame.Subscribe, append([]string{"destination", name, "id", s.id, "ack", s.mode, prefetch, strconv.Itoa(s.prefetch)}, s.headers...)...), false)
	s.request.sub = s
	c.subs, w.subs = append(c.subs, s), append(w.subs, s)
	if isShared(s.name) && w.plan.outages {
		c.excuse(limits.SubscriptionsFull)
	}
}

func (c *client) unsubscribed() (n int) {
	for _, s := range c.subs {
		if s.leaving {
			n++
		}
	}
	return n
}

func (c *client) unsubscribe() {
	if len(c.subs) == 0 {
		return
	}
	if s := pick(c.w, c.subs...); !s.leaving && s.lockedBy == nil {
		if c.w.oneIn(3) { // as a worker does, after its last result
			c.publish(pick(c.w, c.w.plan.names...), nil)
		}
		s.leaving = true
		c.ask(newFrame(frame.Unsubscribe, "id", s.id), c.w.oneIn(2)).sub = s
	}
}
