package backlog

import (
	"slices"
	"sort"
	"sync/atomic"
	"unsafe"

	"xtomp/dest/internal/message"
	"xtomp/dest/internal/stock"
	"xtomp/internal/fifo"
	"xtomp/internal/memory"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A log keeps a topic's messages in order, for history or for holding. It
// grows at the back and shrinks at the front, and a message never changes in
// between, so subscribers on other loops replay it in place.
type log struct {
	pages  fifo.Queue[*page]
	gone   int // messages at the start of the first page that were dropped
	length int
	expiry timers.Timer[func()] // for the oldest message
}

// A page is part of a log.
type page struct {
	msgs    []message.Message
	filters []string // each message's filter value, in a filtered history
	cost    int
	lease   lease
}

// A page is freed only as a whole, so it is kept small.
const (
	pageMessages = 256
	pageBytes    = 128 << 10
)

// add appends a message that has been paid for, and returns its page.
func (l *log) add(m message.Message, most stock.Size) *page {
	var p *page
	if n := l.pages.Len(); n > 0 {
		p = *l.pages.At(n - 1)
	}
	if p == nil || len(p.msgs) >= most.Messages || p.cost >= most.Bytes {
		p = new(page)
		l.pages.Push(p)
	}
	p.msgs = append(p.msgs, m)
	p.cost += message.Cost(&m)
	l.length++
	return p
}

func (l *log) oldest() *message.Message { return &(*l.pages.At(0)).msgs[l.gone] }

func (l *log) newest() *message.Message {
	msgs := (*l.pages.At(l.pages.Len() - 1)).msgs
	return &msgs[len(msgs)-1]
}

// all yields the messages, oldest first.
func (l *log) all(yield func(*message.Message) bool) {
	for n, first := 0, l.gone; n < l.pages.Len(); n, first = n+1, 0 {
		for msgs, i := (*l.pages.At(n)).msgs, first; i < len(msgs); i++ {
			if !yield(&msgs[i]) {
				return
			}
		}
	}
}

// countBefore returns how many messages have a lower id.
func (l *log) countBefore(id uint64) int {
	count := 0
	for n := range l.pages.Len() {
		p := *l.pages.At(n)
		i := p.countBefore(id)
		if count += i; i < len(p.msgs) {
			break
		}
	}
	return max(0, count-l.gone)
}

func (p *page) countBefore(id uint64) int {
	return sort.Search(len(p.msgs), func(i int) bool { return p.msgs[i].ID >= id })
}

// dropOldest returns the page that it let go of, if any, which is no longer on the account.
func (st *Store) dropOldest(l *log, account *memory.Account) *page {
	l.length--
	if l.gone++; l.gone < len((*l.pages.At(0)).msgs) {
		return nil
	}
	p := l.pages.Pop()
	l.pages.Shrink()
	l.gone = 0
	account.Add(-p.cost)
	p.lease.drop(&st.replayed, p.cost)
	return p
}

// share lends out the messages of a page at these indexes, which are in descending order.
func (st *Store) share(p *page, picked []int) Page {
	p.lease.take()
	msgs := p.msgs[picked[len(picked)-1] : picked[0]+1]
	if len(msgs) == len(picked) {
		return Page{Messages: msgs, Release: func() { p.lease.release(&st.replayed) }}
	}
	msgs = make([]message.Message, 0, len(picked))
	for _, i := range slices.Backward(picked) {
		msgs = append(msgs, p.msgs[i])
	}
	return st.pageOf(msgs, []*lease{&p.lease})
}

// pageOf makes a page of its own for one subscriber, whose messages are under these leases.
func (st *Store) pageOf(msgs []message.Message, leases []*lease) Page {
	cost := cap(msgs)*int(unsafe.Sizeof(message.Message{})) + 8*cap(leases)
	st.replayed.add(cost)
	return Page{Messages: msgs, Release: func() {
		st.replayed.add(-cost)
		for _, l := range leases {
			l.release(&st.replayed)
		}
	}}
}

// replayed is the account of what only replays keep alive. They end on other
// loops, so unlike a [memory.Account] it is safe for concurrent use.
type replayed struct {
	budget *limits.Budget
	bytes  atomic.Int64
}

func (r *replayed) add(bytes int) {
	r.bytes.Add(int64(bytes))
	r.budget.Add(limits.Replay, bytes)
}

// A lease counts the replays that use some of a destination's memory. If any is
// left when the destination drops that memory, it counts as replayed until the last ends.
type lease struct {
	replays atomic.Int32 // one less once it has been dropped
	cost    int
}

func (l *lease) take() { l.replays.Add(1) }

func (l *lease) release(r *replayed) {
	if l.replays.Add(-1) < 0 {
		r.add(-l.cost)
	}
}

func (l *lease) drop(r *replayed, cost int) {
	if l.replays.Load() > 0 {
		l.cost = cost
		r.add(cost)
		l.release(r)
	}
}
