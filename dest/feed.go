package dest

import (
	"bytes"
	"iter"
	"slices"

	"xtomp/dest/internal/message"
	"xtomp/dest/internal/selection"
	"xtomp/dest/internal/viewers"
	"xtomp/internal/fifo"
	"xtomp/internal/names"
	"xtomp/internal/selector"
	"xtomp/internal/work"
	"xtomp/limits"
)

// A Feed binds a queue to a topic of the same table. The queue gets a copy of
// each latest value and then of each message, with an id of its own. It never
// refuses one: if it is full, it gives up on its oldest, and its next delivery has
// the header dropped.
type Feed struct {
	// Topic, Filter, Pattern, Viewer and Selector are those of a [Join].
	Topic, Filter string
	Pattern       bool
	Viewer        any
	Selector      *selector.Selector
	// NoLocal leaves out the messages of the connection that last declared it.
	NoLocal bool
	// Readdress gives each copy the queue's name as its destination, and the
	// topic's as its original-destination.
	Readdress bool
}

type feed struct {
	Feed
	queue      *destination
	audience   *Audience
	connection uint64 // that last declared it
}

// mostFeeds bounds the feeds of one queue.
const mostFeeds = 1024

func (f *Feed) cost() int { return 128 + len(f.Topic) + len(f.Filter) + f.bindingCost() }

// bindingCost is the memory of a feed's audience, selector and pattern. For a subscriber that is
// working memory, but no cut of a connection would free a feed's, so it is moved to the queue.
func (f *Feed) bindingCost() int {
	bytes := audienceCost + selection.Cost(f.Selector)
	if f.Pattern {
		bytes += viewers.PatternCost(f.Topic)
	}
	return bytes
}

func (f *feed) join() *Join {
	j := &Join{Name: f.Topic, Filter: f.Filter, Pattern: f.Pattern, Viewer: f.Viewer, Selector: f.Selector}
	if f.NoLocal {
		j.Except = f.connection
	}
	return j
}

// find returns the index of the feed that brings the same messages, or -1.
func (have *declared) find(want *Feed) int {
	return slices.IndexFunc(have.feeds, func(f *feed) bool {
		return f.Topic == want.Topic && f.Filter == want.Filter && f.NoLocal == want.NoLocal && selection.Key(f.Selector) == selection.Key(want.Selector)
	})
}

// isReplacedBy reports whether a feed starts the queue afresh, where others would be added.
func (have *declared) isReplacedBy(want *Feed) bool {
	return have.find(want) < 0 && (have.Sole || slices.ContainsFunc(have.feeds, func(f *feed) bool { return f.Topic == want.Topic && f.Filter == want.Filter }))
}

// bindFeed binds a queue to one more topic.
func (t *Table) bindFeed(d *destination, want *Declaration) (err *limits.Error) {
	have, f := d.declared, &feed{Feed: *want.Feed, queue: d, connection: want.Connection}
	switch {
	case d.rule.FilterHeader != "":
		return limits.Syntax.Errorf("%q has a filter, so no topic can feed it", d.Name)
	case len(have.feeds) >= mostFeeds:
		return limits.SubscriptionsFull.Errorf("%q has the %d feeds that one queue may have", d.Name, mostFeeds)
	case !d.Account.StoreFor(d.Account.Held(), f.cost()):
		return t.depot.NoMemory()
	}
	if f.audience, err = t.join(f.join(), f); err != nil {
		d.Account.Add(-f.cost())
		return err
	}
	t.working.Add(-f.bindingCost())
	have.feeds = append(have.feeds, f)
	d.queues.Reports = true
	d.watched = 0 // patterns' consumers must be checked against it
	return nil
}

// rebind has a feed go by another viewer's rights. It keeps its place at the topic, so nothing can refuse it.
func (t *Table) rebind(f *feed, viewer any) {
	old := f.audience
	f.Viewer, f.queue.watched = viewer, 0
	if f.Pattern {
		f.audience, _ = t.join(f.join(), f)
		t.Leave(old)
		return
	}
	f.audience = t.bind(&old.partition.bindings, f.join(), f)
	f.audience.partition = old.partition
	t.unbind(&old.partition.bindings, old)
}

// addFeed is bindFeed for a client. It keeps a shared queue from being a way round the
// access rules: the newcomer must be allowed its feeds, and its consumers the new one.
func (t *Table) addFeed(d *destination, want *Declaration) *limits.Error {
	have, f := d.declared, want.Feed
	if err := t.checkFeeds(d, f.Viewer, have.Private); err != nil {
		return err
	}
	i := have.find(f)
	if i >= 0 && !f.NoLocal && !t.replacesViewer(f, have.feeds[i]) {
		return nil
	}
	for seated := range d.only.queue.Consumers {
		if c := seated.Owner.(*Consumer); !c.Pattern && !t.mayBeFed(f, c.Viewer, seated.Screen != nil) {
			return limits.Blocked.Errorf("%q has a consumer who may not read %q", d.Name, f.Topic)
		}
	}
	if i >= 0 {
		have.feeds[i].connection = want.Connection
		t.rebind(have.feeds[i], f.Viewer)
		return nil
	}
	err := t.bindFeed(d, want)
	if err == nil {
		t.feedValues(have.feeds[len(have.feeds)-1])
	}
	return err
}

// replacesViewer reports whether a feed is to show its queue what a newcomer may
// read: if that could be more than before, or if nobody else is attached.
func (t *Table) replacesViewer(f *Feed, old *feed) bool {
	return f.Viewer != old.Viewer && (old.queue.subscribers == 0 || !t.mayReadAll(old.Viewer, f))
}

// handOver passes the feeds of a viewer who is leaving, or who may no longer read all
// that they bring, to a consumer who may, and who would otherwise silently miss messages.
// It must have asked for the feed, since addFeed then checked the others against its rights.
func (t *Table) handOver(d *destination, leaving any) {
	if d.declared == nil {
		return
	}
	lapsed := func(f *feed) bool {
		return f.Viewer != nil && (f.Viewer == leaving || !t.mayReadAll(f.Viewer, &f.Feed))
	}
	for c, f := range d.askersFor(lapsed) {
		if c.Viewer != f.Viewer && lapsed(f) && t.mayReadAll(c.Viewer, &f.Feed) {
			t.rebind(f, c.Viewer)
		}
	}
}

// checkSharing refuses an unscreened consumer who may read only part of a feed that another
// viewer has asked for too, as addFeed would. Otherwise handOver could later show it the rest.
func (t *Table) checkSharing(d *destination, c *Consumer) *limits.Error {
	if d.declared == nil || c.state.Screen != nil {
		return nil
	}
	for other, f := range d.askersFor(func(f *feed) bool { return !t.mayReadAll(c.Viewer, &f.Feed) }) {
		if other.Viewer != c.Viewer {
			return limits.Blocked.Errorf("sharing %q needs the right to read all of %q", d.Name, f.Topic)
		}
	}
	return nil
}

// askersFor yields the consumers of a declared queue who asked for one of the chosen feeds, each with that feed.
func (d *destination) askersFor(chosen func(*feed) bool) iter.Seq2[*Consumer, *feed] {
	bySource := map[[2]string]*feed{}
	for _, f := range d.declared.feeds {
		if d.Spend(5); chosen(f) {
			bySource[[2]string{f.Topic, f.Filter}] = f
		}
	}
	return func(yield func(*Consumer, *feed) bool) {
		if len(bySource) == 0 {
			return
		}
		for seated := range d.only.queue.Consumers {
			d.Spend(3)
			if c := seated.Owner.(*Consumer); c.Declaration != nil && c.Declaration.Feed != nil {
				asked := c.Declaration.Feed
				if f := bySource[[2]string{asked.Topic, asked.Filter}]; f != nil && !yield(c, f) {
					return
				}
			}
		}
	}
}

// screen returns the check of a consumer's right to each message of a queue, or nil if it
// needs none. A user may attach to its own queue with fewer rights than the queue's pattern had.
func (t *Table) screen(d *destination, c *Consumer) func(*message.Message) bool {
	have := d.declared
	if c.Viewer == nil || have == nil || !have.Private || !slices.ContainsFunc(have.feeds, func(f *feed) bool { return f.Pattern }) {
		return nil
	}
	return func(m *message.Message) bool {
		name, _ := m.Header("destination")
		topic := names.Escape(string(name), names.Wildcards) // a message shows these as its sender wrote them
		return topic == d.Name || t.mayRead(c.Viewer, topic) ||
			slices.ContainsFunc(have.feeds, func(f *feed) bool { return f.Topic == topic }) // checkFeeds has judged its filter value
	}
}

// mayDivert reports whether a queue's dead letters may go where its declaration says. They
// may not once the right to a topic that feeds it is gone. A pattern is checked on the way in.
func (t *Table) mayDivert(d *destination) bool {
	return d.declared == nil || d.declared.Arguments.DeadLetter == "" ||
		!slices.ContainsFunc(d.declared.feeds, func(f *feed) bool { return !f.Pattern && !t.mayReadAll(f.Viewer, &f.Feed) })
}

func (t *Table) checkFeeds(d *destination, viewer any, screened bool) *limits.Error {
	for _, f := range d.declared.feeds {
		if !t.mayBeFed(&f.Feed, viewer, screened) {
			return limits.Blocked.Errorf("%q has messages from %q, which this client may not read", d.Name, f.Topic)
		}
	}
	return nil
}

// mayBeFed reports whether a viewer may have what a feed brings. A part of a pattern
// is enough if the feed goes by the viewer's own rights, or if each message is screened.
func (t *Table) mayBeFed(f *Feed, viewer any, screened bool) bool {
	return f.Pattern && (screened || viewer == f.Viewer) || t.mayReadAll(viewer, f)
}

// mayReadAll reports whether a viewer may read all that a feed could bring.
func (t *Table) mayReadAll(viewer any, f *Feed) bool {
	switch {
	case viewer == nil:
		return true
	case f.Filter != "":
		return t.mayRead(Join{Viewer: viewer, Filter: f.Filter}, f.Topic)
	default:
		return t.mayRead(viewer, f.Topic)
	}
}

// feedValues gives a new feed the latest values, as a job. One that changes
// meanwhile is passed over, since the feed has had it live.
func (t *Table) feedValues(f *feed) {
	search := t.searchValues(f.join())
	if search == nil {
		return
	}
	end := t.IDs.Load()
	t.depot.Start(func() bool {
		m, more := search.Next()
		if !more || f.queue.Gone {
			search.Close()
			return false
		}
		if value := (*Message)(m); m != nil && m.ID < end && f.queue.awaits(value) {
			t.feed(f.queue, value, f.copyOf(value))
		}
		return true
	})
}

// unfed is the queues that have yet to get their copies of one message.
type unfed struct {
	fresh   fifo.Queue[*feed] // those that want the message being announced
	feeds   fifo.Queue[*feed] // those that a turn left over,
	message Message           // with a copy of theirs

	untested bool    // their selectors may not have been evaluated
	next     Message // the first one's own copy, while its queue makes room for it
}

// startFeeding gives a message to the fresh feeds, and leaves to a job what the meter does not allow.
func (t *Table) startFeeding(m *Message) {
	u := &t.unfed
	untested := t.depot.Overdrawn()
	t.finishFeeding(nil)
	u.untested = untested
	for steps := 0; u.fresh.Len() > 0 && !t.depot.Overrun(steps); steps++ {
		t.feedFirst(&u.fresh, m)
	}
	if u.fresh.Len() == 0 {
		return
	}
	u.fresh, u.feeds, u.message = fifo.Queue[*feed]{}, u.fresh, *m
	u.message.Data = bytes.Clone(m.Data)
	t.working.Add(message.Cost(u.message.inner()))
	t.depot.Add(t.feedOneMore)
}

// finishFeeding reports whether the meter allowed all left-over copies to be made.
func (t *Table) finishFeeding(meter *work.Meter) bool {
	return t.unfed.feeds.Len() == 0 || !meter.Run(t.feedOneMore)
}

func (t *Table) feedOneMore() (more bool) {
	u := &t.unfed
	if u.feeds.Len() == 0 {
		return false
	}
	if t.feedFirst(&u.feeds, &u.message); u.feeds.Len() > 0 {
		return true
	}
	t.working.Add(-message.Cost(u.message.inner()))
	u.feeds, u.message = fifo.Queue[*feed]{}, Message{}
	return false
}

// feedFirst takes a step for the first of some feeds, and removes it unless it needs another.
func (t *Table) feedFirst(feeds *fifo.Queue[*feed], m *Message) {
	f, u := *feeds.At(0), &t.unfed
	if d := f.queue; d.awaits(m) && (!u.untested || t.depot.Selects(f.Selector, m.inner())) {
		if u.next.Data == nil {
			u.next = f.copyOf(m)
		}
		if t.refresh(d); d.only.openQueue().MakeRoom(message.Cost(u.next.inner())) {
			return
		}
		t.feed(d, m, u.next)
	}
	u.next = Message{}
	feeds.Pop()
}

// awaits reports whether a fed queue has yet to get a message. It gets one copy, however many of its feeds want it.
func (d *destination) awaits(m *Message) bool { return !d.Gone && d.declared.lastFed != m.ID+1 }

// feed gives a queue its copy of a message that it awaits.
func (t *Table) feed(d *destination, original *Message, copied Message) {
	d.declared.lastFed = original.ID + 1
	t.depot.Spend(15 + message.Effort(original.inner()))
	t.refresh(d)
	m := t.numbered(copied)
	d.accepted++
	d.only.openQueue().Feed(message.Message(m))
}

func (f *feed) copyOf(original *Message) Message {
	if !f.Readdress {
		return unnumbered(original)
	}
	decoded := without(message.Decode(original.inner()), "original-destination")
	topic, _ := decoded.Get("destination")
	m := Encode([]byte(f.queue.Name), decoded.Add("original-destination", string(topic)))
	m.Expires, m.Dead, m.Grouped = original.Expires, original.Dead, original.Grouped
	return m
}
