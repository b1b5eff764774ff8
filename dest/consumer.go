package dest

import (
	"cmp"

	"xtomp/dest/internal/queue"
	"xtomp/internal/selector"
	"xtomp/limits"
)

// An AckMode says when a consumer is done with a message.
type AckMode uint8

// The modes of the ack header.
const (
	AckAuto       AckMode = iota // once it is wholly written to the socket
	AckClient                    // on an ACK for it or for a later delivery
	AckIndividual                // on an ACK for it
)

// A Consumer is one subscription to a queue. Set the exported fields and pass
// it to [Table.Consume]. Only Window may be changed afterwards, between events.
type Consumer struct {
	// Connection is who may acknowledge its messages.
	Connection uint64
	// Ack is the subscription's ack mode.
	Ack AckMode
	// Prefetch bounds its unacknowledged messages, except under [AckAuto].
	Prefetch int
	// Window bounds the bytes of Data that it has been given and has not
	// reported as [Table.Written]. One message always fits.
	Window int
	// Local belongs to the caller. The table never looks at it.
	Local any

	// Selector, if set, picks its messages. The others keep their order.
	Selector *selector.Selector
	// NoLocal leaves out the messages that Connection sent.
	NoLocal bool
	// NackOne makes a NACK cover one message, even under [AckClient].
	NackOne bool
	// Exclusive consumers shut out the others: the oldest gets every message.
	Exclusive bool
	// Browse gives it copies of the waiting messages, and then an empty one with
	// the header browser:end. It holds none of them.
	Browse bool
	// Pattern makes the name a wildcard. It stands for every unfiltered queue of
	// this table, present or future, that [Table.MayRead] shows to Viewer.
	Pattern bool
	// Viewer and User say who it is. They must be allowed all that feeds the
	// queue, and the queue itself if that is [Declaration.Private].
	Viewer any
	User   string
	// Declaration, if set, is made first. If the consumer is refused, a queue
	// that the declaration made is deleted.
	Declaration *Declaration

	state queue.Consumer
	at    *destination // unless it has a pattern
	watch *watch       // if it has
}

// Take returns the messages that the consumer was given since the last call.
func (c *Consumer) Take() []Message { return outward(c.state.Take()) }

// Consume adds a consumer to a queue.
func (t *Table) Consume(name, filter string, c *Consumer) (err *limits.Error) {
	c.state.Owner, c.state.Options = c, queue.Options{
		Connection: c.Connection, Ack: queue.AckMode(c.Ack), Prefetch: c.Prefetch, Window: &c.Window, Selector: c.Selector,
		NoLocal: c.NoLocal, NackOne: c.NackOne, Exclusive: c.Exclusive, Browse: c.Browse, Pattern: c.Pattern,
	}
	if c.Pattern {
		return t.consumePattern(name, c)
	}
	var d *destination
	existed := t.byName[name] != nil
	if c.Declaration != nil {
		d, err = t.declare(c.Declaration)
	} else {
		d, err = t.open([]byte(name))
	}
	if err != nil {
		return err
	}
	var p *partition
	c.state.Screen = t.screen(d, c)
	if err = t.mayConsume(d, c); err == nil {
		p, err = t.addSubscriber(d, filter)
	}
	if err != nil {
		if !existed && d.declared != nil {
			t.deleteQueue(d)
		}
		d.ForgetIfUnused()
		return err
	}
	c.at = d
	p.openQueue().Consume(&c.state)
	return nil
}

func (t *Table) mayConsume(d *destination, c *Consumer) *limits.Error {
	if d.rule.Borrowed && c.state.NeedsPolicy() {
		return limits.Syntax.Errorf("%q is shared, so its consumers take its messages as they come: none can select, browse or be exclusive", d.Name)
	}
	if d.declared == nil {
		return nil
	}
	return cmp.Or(d.checkLock(c.Connection), d.checkUser(c.User), t.checkFeeds(d, c.Viewer, c.state.Screen != nil))
}

// Recheck gives a consumer a new viewer, and says why it may no longer consume, if so.
// The caller must then cancel it. A pattern's consumer only gains and loses queues.
func (t *Table) Recheck(c *Consumer, viewer any) *limits.Error {
	was := c.Viewer
	switch c.Viewer = viewer; {
	case c.state.Cancelled():
	case c.Pattern:
		if viewer != was {
			t.reseatAll()
		}
	case c.at != nil:
		t.handOver(c.at, nil)
		if err := cmp.Or(t.mayConsume(c.at, c), t.checkSharing(c.at, c)); err != nil {
			return err
		}
		c.state.Rescreen()
	}
	return nil
}

// Written reports that a consumer's socket has taken so many more messages,
// with so many bytes of Data.
func (t *Table) Written(c *Consumer, messages, bytes int) {
	t.queues.Written(&c.state, messages, bytes)
}

// Holds reports whether a connection has been given the message with this id,
// and has yet to acknowledge or refuse it.
func (t *Table) Holds(connection, id uint64) bool { return t.queues.Holds(connection, id) }

// Ack removes messages from their queues, and under [AckClient] the earlier
// deliveries too. An id that the connection does not hold is ignored.
func (t *Table) Ack(connection uint64, ids ...uint64) { t.queues.Ack(connection, ids...) }

// Nack covers the same messages as [Table.Ack] of that id, and returns them to the queue
// or, without again, makes them dead letters.
func (t *Table) Nack(connection, id uint64, again bool) { t.queues.Nack(connection, id, again) }

// Withhold takes back a message that a consumer was given and will never see,
// whatever its ack mode. That counts as a NACK, so a message that is withheld
// again and again backs off. [Table.Written] must still be told of it.
func (t *Table) Withhold(c *Consumer, id uint64) { t.queues.Withhold(&c.state, id) }

// Cancel ends a subscription and returns its messages to the front of the
// queue. Those that never reached the socket do not count as delivered.
//
// If partial is set, the first unwritten message is on its way out. It counts
// as delivered, and with finishing an [AckAuto] consumer also keeps it, until
// [Table.Written] or a second Cancel says how that went.
func (t *Table) Cancel(c *Consumer, partial, finishing bool) {
	t.start()
	if c.at != nil && !c.state.Cancelled() {
		t.handOver(c.at, c.Viewer)
	}
	var returned func()
	if c.watch != nil && !c.state.Cancelled() {
		// It keeps its seats until then, so that its groups and its claim to be
		// exclusive do not pass to others ahead of its messages.
		returned = func() { t.unwatch(c) }
	}
	t.queues.Cancel(&c.state, partial, finishing, returned)
}
