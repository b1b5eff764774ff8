package dest

import (
	"slices"
	"sort"
	"sync/atomic"
	"unsafe"

	"xtomp/internal/fifo"
	"xtomp/internal/timers"
	"xtomp/limits"
)

// A log keeps a topic's messages in order, for history or for holding. It
// grows at the back and shrinks at the front, and a message never changes in
// between, so subscribers on other loops replay it in place.
type log struct {
	of     *destination
	pages  fifo.Queue[*page]
	gone   int // messages at the start of the first page that were dropped
	length int
	expiry timers.Timer[func()] // for the oldest message
	turn   node[*log]           // in Table.histories
}

// A page is part of a log. Its memory counts until the log and every replay
// have released it.
type page struct {
	msgs    []Message
	filters []string // each message's filter value, in a filtered history
	cost    int
	use     limits.Use
	memory  *limits.Budget
	users   atomic.Int32
}

// A page is freed only as a whole, so it is kept small.
const (
	pageMessages = 256
	pageBytes    = 128 << 10
)

func (p *page) release() {
	if p.users.Add(-1) == 0 {
		p.memory.Add(p.use, -p.cost)
	}
}

// add appends a message that has been paid for, and returns its page.
func (l *log) add(m Message, perPage int, use limits.Use, memory *limits.Budget) *page {
	var p *page
	if n := l.pages.Len(); n > 0 {
		p = *l.pages.At(n - 1)
	}
	if p == nil || len(p.msgs) >= perPage || p.cost >= pageBytes {
		p = &page{use: use, memory: memory}
		p.users.Store(1)
		l.pages.Push(p)
	}
	p.msgs = append(p.msgs, m)
	p.cost += m.cost()
	l.length++
	return p
}

func (l *log) oldest() *Message { return &(*l.pages.At(0)).msgs[l.gone] }

func (l *log) newest() *Message {
	msgs := (*l.pages.At(l.pages.Len() - 1)).msgs
	return &msgs[len(msgs)-1]
}

// countBefore returns how many messages have a lower id.
func (l *log) countBefore(id uint64) int {
	count := 0
	for n := range l.pages.Len() {
		msgs := (*l.pages.At(n)).msgs
		i := sort.Search(len(msgs), func(i int) bool { return msgs[i].ID >= id })
		if count += i; i < len(msgs) {
			break
		}
	}
	return max(0, count-l.gone)
}

// dropOldest returns the cost of the page that it let go of, if any.
func (l *log) dropOldest() (freed int) {
	l.length--
	if l.gone++; l.gone < len((*l.pages.At(0)).msgs) {
		return 0
	}
	p := l.pages.Pop()
	l.gone, freed = 0, p.cost
	p.release()
	return freed
}

// replay returns, oldest first, the newest last of the messages from the given
// id on that pass the test.
func (l *log) replay(from uint64, last int, test func(p *page, i int) bool) (pages []Page) {
	var picked []int
	for n := l.pages.Len() - 1; n >= 0 && last > 0; n-- {
		p, first := *l.pages.At(n), 0
		if n == 0 {
			first = l.gone
		}
		i := len(p.msgs) - 1
		for picked = picked[:0]; i >= first && p.msgs[i].ID >= from && last > 0; i-- {
			if test(p, i) {
				picked = append(picked, i)
				last--
			}
		}
		if len(picked) > 0 {
			pages = append(pages, p.share(picked))
		}
		if i >= first {
			break
		}
	}
	slices.Reverse(pages)
	return pages
}

// share lends out the messages at these indexes, which are in descending order.
func (p *page) share(picked []int) Page {
	p.users.Add(1)
	msgs := p.msgs[picked[len(picked)-1] : picked[0]+1]
	if len(msgs) == len(picked) {
		return Page{Messages: msgs, Release: p.release}
	}
	msgs = make([]Message, 0, len(picked))
	for _, i := range slices.Backward(picked) {
		msgs = append(msgs, p.msgs[i])
	}
	cost := len(msgs) * int(unsafe.Sizeof(Message{}))
	p.memory.Add(limits.Working, cost)
	return Page{Messages: msgs, Release: func() {
		p.memory.Add(limits.Working, -cost)
		p.release()
	}}
}
