package dest

import (
	"slices"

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
// it to [Table.Consume]; they must not change afterwards.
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

	lane      *lane
	turn      node[*Consumer] // in the queue's ready list while it has room
	held      list[entry]     // in delivery order
	holds     int
	given     uint32 // deliveries ever; it may wrap
	written   uint32 // how many of those reached the socket
	unwritten int    // the bytes of the rest
	orphaned  int    // how many of those bytes it no longer holds
	lastTaken int    // a guess at how large the next outbox will be
	outbox    []Message
	cancelled bool
}

// Take returns the messages that the consumer was given since the last call.
func (c *Consumer) Take() []Message {
	msgs := c.outbox
	if msgs != nil {
		c.outbox, c.lastTaken = nil, len(msgs)
	}
	return msgs
}

// Consume adds a consumer to a queue.
func (t *Table) Consume(name, filter string, c *Consumer) *limits.Error {
	l, err := t.addSubscriber(name, filter)
	if err != nil {
		return err
	}
	l.openQueue()
	c.lane, c.turn.value = l, c
	t.offer(c)
	return nil
}

// Written reports that a consumer's socket has taken so many more messages,
// with so many bytes of Data.
func (t *Table) Written(c *Consumer, messages, bytes int) {
	c.written += uint32(messages)
	if c.unwritten -= bytes; c.orphaned > c.unwritten {
		t.setOrphaned(c, c.unwritten)
	}
	freed := 0
	for c.Ack == AckAuto && c.held.front != nil && c.saw(c.held.front) {
		freed += t.complete(c.held.front)
	}
	t.Memory.Add(limits.Stored, -freed)
	t.offer(c)
}

// Ack removes messages from their queues, and under [AckClient] the earlier
// deliveries too. An id that the connection does not hold is ignored.
func (t *Table) Ack(connection uint64, ids ...uint64) {
	freed := 0
	for _, id := range ids {
		c, first, last := t.covered(connection, id)
		if c == nil {
			continue
		}
		for first != last {
			first = first.next
			freed += t.complete(first.prev)
		}
		freed += t.complete(last)
		t.offer(c)
	}
	t.Memory.Add(limits.Stored, -freed)
}

// Nack covers the same messages as [Table.Ack] of that id, and returns them to the queue
// or, without requeue, makes them dead letters.
func (t *Table) Nack(connection, id uint64, requeue bool) {
	c, first, last := t.covered(connection, id)
	if c == nil {
		return
	}
	refused := span(first, last)
	if requeue {
		t.takeBack(refused, true)
	}
	for _, n := range refused {
		if requeue {
			t.backOff(n)
		} else {
			t.abandon(n, rejected)
		}
	}
	t.offer(c)
}

// Cancel ends a subscription and returns its messages to the front of the
// queue. Those that never reached the socket do not count as delivered.
//
// If partial is set, the first unwritten message is on its way out. It counts
// as delivered, and with finishing an [AckAuto] consumer also keeps it, until
// [Table.Written] or a second Cancel says how that went.
func (t *Table) Cancel(c *Consumer, partial, finishing bool) {
	l, wasActive := c.lane, !c.cancelled
	c.cancelled, c.outbox = true, nil
	c.turn.unlink()
	t.setOrphaned(c, 0)

	returned := slices.DeleteFunc(span(c.held.front, c.held.back), func(n *queued) bool {
		started := partial && n.value.ordinal == c.written
		if !started && !c.saw(n) {
			n.value.Deliveries--
		}
		return started && finishing && c.Ack == AckAuto
	})
	t.takeBack(returned, false)
	if wasActive {
		t.removeSubscriber(l)
	}
	t.offer(c)
}

// covered returns the holder of a message and the range that an ACK for it covers.
func (t *Table) covered(connection, id uint64) (c *Consumer, first, last *queued) {
	last = t.unacked.find(id)
	if last == nil || last.value.holder.Connection != connection {
		return nil, nil, nil
	}
	if c = last.value.holder; c.Ack == AckClient {
		return c, c.held.front, last
	}
	return c, last, last
}

func span(first, last *queued) (all []*queued) {
	for n := first; n != nil && n.prev != last; n = n.next {
		all = append(all, n)
	}
	return all
}

// offer ends every event that may have made room at a consumer.
func (t *Table) offer(c *Consumer) {
	l := c.lane
	if c.turn.in == nil && c.hasRoom() {
		l.queue.ready.pushBack(&c.turn)
	}
	t.serve(l.queue)
	if c.cancelled {
		t.tidyLane(l)
		t.tidy(l.of)
	}
}

func (t *Table) give(c *Consumer, n *queued) {
	t.detach(n)
	e, q := &n.value, c.lane.queue
	e.holder, e.ordinal = c, c.given
	e.Deliveries++
	c.held.pushBack(n)
	c.holds++
	c.given++
	c.unwritten += len(e.Data)
	q.out++
	if c.Ack != AckAuto {
		t.unacked.add(n)
	}

	if c.outbox == nil {
		t.Effects.Served = append(t.Effects.Served, c)
		c.outbox = make([]Message, 0, c.lastTaken)
	}
	c.outbox = append(c.outbox, e.Message)
	if c.turn.unlink(); c.hasRoom() {
		q.ready.pushBack(&c.turn)
	}
}

// setOrphaned counts messages that were acknowledged or refused before they were
// written. They have left the consumer, but its output still keeps them alive.
func (t *Table) setOrphaned(c *Consumer, bytes int) {
	t.Memory.Add(limits.Stored, bytes-c.orphaned)
	c.orphaned = bytes
}

func (c *Consumer) hasRoom() bool {
	return !c.cancelled && c.unwritten < c.Window && (c.Ack == AckAuto || c.holds < c.Prefetch)
}

// saw reports whether a message that the consumer holds has been wholly written.
func (c *Consumer) saw(n *queued) bool { return int32(c.written-n.value.ordinal) > 0 }
