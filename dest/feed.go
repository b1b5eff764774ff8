package dest

import (
	"bytes"
	"slices"

	"xtomp/dest/internal/message"
	"xtomp/dest/internal/selection"
	"xtomp/internal/fifo"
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
	queue    *destination
	audience *Audience
}

// mostFeeds bounds the feeds of one queue.
const mostFeeds = 1024

func (f *Feed) cost() int { return 128 + len(f.Topic) + len(f.Filter) }

func (f *Feed) join() *Join {
	return &Join{Name: f.Topic, Filter: f.Filter, Pattern: f.Pattern, Viewer: f.Viewer, Selector: f.Selector}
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

// bindFeed binds a queue to a topic, in place of an equal feed, whose viewer and connection may be past.
func (t *Table) bindFeed(d *destination, want *Declaration) *limits.Error {
	if d.rule.FilterHeader != "" {
		return limits.Syntax.Errorf("%q has a filter, so no topic can feed it", d.Name)
	}
	have, f := d.declared, &feed{Feed: *want.Feed, queue: d}
	i := have.find(&f.Feed)
	if i < 0 && len(have.feeds) >= mostFeeds {
		return limits.SubscriptionsFull.Errorf("%q has the %d feeds that one queue may have", d.Name, mostFeeds)
	}
	if i < 0 && !d.Account.StoreFor(d.Account.Held(), f.cost()) {
		return t.depot.NoMemory()
	}
	if i >= 0 {
		t.Leave(have.feeds[i].audience)
		have.feeds = slices.Delete(have.feeds, i, i+1)
	}
	j := f.join()
	if f.NoLocal {
		j.Except = want.Connection
	}
	var err *limits.Error
	if f.audience, err = t.join(j, f); err != nil {
		d.Account.Add(-f.cost())
		return err
	}
	have.feeds = append(have.feeds, f)
	d.queues.Reports = true
	d.watched = 0 // patterns' consumers must be checked against it
	return nil
}

// addFeed is bindFeed for a client. It keeps a shared queue from being a way round the
// access rules: the newcomer must be allowed its feeds, and its consumers the new one.
func (t *Table) addFeed(d *destination, want *Declaration) *limits.Error {
	f, i := want.Feed, d.declared.find(want.Feed)
	if err := t.checkFeeds(d, f.Viewer, f); err != nil {
		return err
	}
	if i >= 0 && !f.NoLocal && !t.replacesViewer(f, d.declared.feeds[i]) {
		return nil
	}
	for seated := range d.only.queue.Consumers {
		if c := seated.Owner.(*Consumer); !c.Pattern && !t.mayBeFed(d, f, c.Viewer, c.feed()) {
			return limits.Blocked.Errorf("%q has a consumer who may not read %q", d.Name, f.Topic)
		}
	}
	err := t.bindFeed(d, want)
	if err == nil && i < 0 {
		t.feedValues(d.declared.feeds[len(d.declared.feeds)-1])
	}
	return err
}

// replacesViewer reports whether a feed is to show its queue what a newcomer may
// read: if that could be more than before, or if the queue's owner has come back.
func (t *Table) replacesViewer(f *Feed, old *feed) bool {
	returned := old.queue.declared.Private && old.queue.subscribers == 0
	return f.Viewer != old.Viewer && (returned || !t.mayRead(old.Viewer, old.Topic))
}

// screen returns the check of a consumer's right to each message of a queue, or nil if it
// needs none. A user may attach to its own queue with fewer rights than the queue's pattern had.
func (t *Table) screen(queue string, c *Consumer) func(*message.Message) bool {
	if c.Viewer == nil || c.feed() == nil || !c.feed().Pattern || !c.Declaration.Private {
		return nil
	}
	return func(m *message.Message) bool {
		name, _ := m.Header("destination")
		return string(name) == queue || t.mayRead(c.Viewer, string(name))
	}
}

// mayDivert reports whether a queue's dead letters may go where its declaration says. They
// may not once the right to a topic that feeds it is gone. A pattern is checked on the way in.
func (t *Table) mayDivert(d *destination) bool {
	return d.declared == nil || d.declared.Arguments.DeadLetter == "" ||
		!slices.ContainsFunc(d.declared.feeds, func(f *feed) bool { return !f.Pattern && f.Viewer != nil && !t.mayRead(f.Viewer, f.Topic) })
}

// feed returns the feed that the consumer asked for, or nil.
func (c *Consumer) feed() *Feed {
	if c.Declaration == nil {
		return nil
	}
	return c.Declaration.Feed
}

func (t *Table) checkFeeds(d *destination, viewer any, asked *Feed) *limits.Error {
	for _, f := range d.declared.feeds {
		if !t.mayBeFed(d, &f.Feed, viewer, asked) {
			return limits.Blocked.Errorf("%q has messages from %q, which this client may not read", d.Name, f.Topic)
		}
	}
	return nil
}

// mayBeFed reports whether a viewer may have what a feed brings. The table cannot
// judge the right to a filter value, so it relies on the feed that the viewer asked for.
func (t *Table) mayBeFed(d *destination, f *Feed, viewer any, asked *Feed) bool {
	own := viewer == f.Viewer || d.declared.Private
	switch {
	case viewer == nil || t.MayRead == nil || f.Pattern && own:
		return true
	case f.Filter != "" && !own && (asked == nil || asked.Topic != f.Topic || asked.Filter != f.Filter):
		return false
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
		if m != nil && m.ID < end {
			t.feed(f, (*Message)(m))
		}
		return true
	})
}

// unfed is the queues that have yet to get their copies of one message.
type unfed struct {
	fresh   fifo.Queue[*feed] // those that want the message being announced
	feeds   fifo.Queue[*feed] // those that a turn left over,
	message Message           // with a copy of theirs
}

// startFeeding gives a message to the fresh feeds, and leaves to a job what the meter does not allow.
func (t *Table) startFeeding(m *Message) {
	u := &t.unfed
	t.finishFeeding(nil)
	for steps := 0; u.fresh.Len() > 0 && !t.depot.Overrun(steps); steps++ {
		t.feed(u.fresh.Pop(), m)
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
	if t.feed(u.feeds.Pop(), &u.message); u.feeds.Len() > 0 {
		return true
	}
	t.working.Add(-message.Cost(u.message.inner()))
	u.feeds, u.message = fifo.Queue[*feed]{}, Message{}
	return false
}

// feed gives a queue one copy of a message, however many of its feeds want it.
func (t *Table) feed(f *feed, original *Message) {
	d := f.queue
	if d.Gone || d.declared.lastFed == original.ID+1 {
		return
	}
	d.declared.lastFed = original.ID + 1
	t.depot.Spend(15 + message.Effort(original.inner()))
	t.refresh(d)
	m := t.numbered(f.copyOf(original))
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
