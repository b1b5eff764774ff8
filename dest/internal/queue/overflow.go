package queue

import (
	"bytes"
	"strconv"

	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/frame"
)

// Feed stores a message that has memory of its own, and that cannot be refused. If the
// queue is full it gives up on its oldest, or on this one if that would not make room.
func (q *Queue) Feed(m message.Message) {
	q.stock.LimitLife(&m)
	displaced := q.displaced
	q.displaced = 0
	if !q.displace(message.Cost(&m), displaced, q.dropOldest) {
		q.shared.countDropped()
		lost := m // so that only this case puts it on the heap
		q.stock.Owner.GiveUp(&lost, message.Overflowed)
		return
	}
	q.stock.AddDepth(1)
	q.insert(&m, 0, q.engine.Stamp(0))
	q.serveNew(1)
}

// MakeRoom is a step toward a [Queue.Feed] of a message that costs so many bytes, which may displace
// thousands of small messages. It reports whether there are more to give up on.
func (q *Queue) MakeRoom(bytes int) (more bool) {
	const step = 256
	left := step
	evict := func() (freed int) {
		if more = left == 0; !more {
			left, freed = left-1, q.dropOldest()
			q.displaced += freed
		}
		return freed
	}
	if bytes > step*message.Overhead && q.displace(bytes, q.displaced, evict) {
		q.stock.Account.Add(-bytes)
	}
	return more
}

// displace is [stock.Stock.Displace] for one message. It evicts nothing for one that would
// not fit beside the queue's feeds and bookkeeping, which count toward max_bytes too.
func (q *Queue) displace(bytes, freed int, evict func() int) bool {
	most, fixed := q.stock.Limits.MaxBytes, q.stock.Account.Held()-q.cost
	return (most == 0 || bytes <= most-fixed) && q.stock.Displace(stock.Size{Messages: 1, Bytes: bytes}, freed, evict)
}

// shorten gives up on a message that is beyond MaxLength, and reports whether there was one.
func (q *Queue) shorten() bool {
	most := q.shared.MaxLength
	return most != 0 && q.stock.Depth-q.shared.Out > max(0, most) && q.dropOldest() > 0
}

// dropOldest gives up on the oldest waiting message, if there is one, and returns what it cost.
func (q *Queue) dropOldest() (freed int) {
	n := q.oldest()
	if n == nil {
		return 0
	}
	q.shared.countDropped()
	q.engine.abandon(n, message.Overflowed)
	return message.Cost(&n.Value.Message)
}

func (s *Shared) countDropped() {
	if s.Dropped++; s.Reports {
		s.Unreported++
	}
}

// A report is the state of a message's dropped header. If the queue gives up on a
// message whose report no consumer is known to have seen, the next one takes over its count.
type report uint8

const (
	noReport report = iota
	unseenReport
	seenReport
)

// report puts the number of dropped messages in the next one to be delivered. It
// stays there, so the count is not lost if that delivery never reaches a socket.
func (q *Queue) report(e *entry) {
	was, count := message.Cost(&e.Message), q.shared.Unreported
	if e.report != noReport {
		before := reported(&e.Message)
		e.Data = bytes.Replace(e.Data, []byte(droppedLine(before)), nil, 1)
		count += before
	}
	e.Data, e.report = message.WithLine(&e.Message, droppedLine(count)), unseenReport
	growth := message.Cost(&e.Message) - was
	q.cost += growth
	q.stock.Account.Add(growth)
	q.shared.Unreported = 0
}

func droppedLine(n uint64) string { return "dropped:" + strconv.FormatUint(n, 10) + "\n" }

// reported returns the number in a message's dropped header.
func reported(m *message.Message) uint64 {
	text, _ := m.Header("dropped")
	n, _ := frame.Number(text)
	return uint64(n)
}
