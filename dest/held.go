package dest

import (
	"math"

	"xtomp/internal/fifo"
	"xtomp/limits"
)

// held is the messages that a held topic still owes to future subscribers.
//
// Whoever got a message also got every older one that was still held, so the
// oldest is the first to have been delivered enough. A subscriber who resumes
// past messages that it never had can only make the newer ones stay longer.
type held struct {
	log
	floor uint64          // ids below this may have been published and not be held
	joins int             // subscribers who have been handed the log
	until fifo.Queue[int] // for each message, the number of joins that ends its stay
}

func (t *Table) hold(l *lane, msgs []Message, promised bool) (int, *limits.Error) {
	copies, err := t.keep(l.of, msgs, promised)
	for _, m := range copies {
		if l.held == nil {
			l.held = &held{floor: l.of.nextID()}
			l.held.expiry.Value = func() { t.expireHeld(l) }
			t.chores.Set(&l.held.expiry, m.Expires)
		}
		l.held.add(m, pageMessages, limits.Stored, t.Memory)
		l.held.until.Push(l.held.joins + l.of.rule.Hold - l.subscribers)
	}
	clear(copies)
	return len(copies), err
}

// handOver gives a new subscriber everything that is held, less what it says it has had.
func (t *Table) handOver(l *lane, j Join) (backlog Backlog) {
	d, h := l.of, l.held
	var from uint64
	if j.Resume {
		from = j.From
	}
	needed := h.length // of the newest in history, to have all that is held
	if d.history != nil && h.floor > h.oldest().ID {
		needed = d.history.length // some that were not held lie in between
	}
	if j.Resume && d.history != nil && d.floor <= h.oldest().ID && j.Last >= needed {
		backlog = t.recall(l, j) // history has all that is held, and may have more
	} else {
		missed := from < h.floor
		backlog.Pages = h.replay(from, math.MaxInt, func(p *page, i int) bool {
			expired := p.msgs[i].expired(t.now)
			missed = missed || expired
			return !expired
		})
		backlog.Gap = j.Resume && missed
	}
	h.joins++
	for i := range h.countBefore(from) {
		*h.until.At(i)++ // this join is no delivery of theirs
	}
	t.trimHeld(l)
	return backlog
}

// expireHeld takes several turns if many messages expire together.
func (t *Table) expireHeld(l *lane) {
	for h := l.held; h.length > 0 && h.oldest().expired(t.now); t.allowance-- {
		if t.allowance == 0 {
			t.chores.Set(&h.expiry, t.now)
			return
		}
		t.dropHeld(l)
	}
	t.trimHeld(l)
	t.tidy(l.of)
}

// trimHeld drops the messages that are delivered enough or too old.
func (t *Table) trimHeld(l *lane) {
	h := l.held
	for h.length > 0 {
		if m := h.oldest(); !m.expired(t.now) && *h.until.At(0) > h.joins {
			t.chores.Set(&h.expiry, m.Expires)
			return
		}
		t.dropHeld(l)
	}
	t.chores.Set(&h.expiry, 0)
	l.held = nil
	t.tidyLane(l)
}

// dropHeld drops the oldest message. The caller must trimHeld afterwards.
func (t *Table) dropHeld(l *lane) {
	h := l.held
	m := h.oldest()
	if m.expired(t.now) {
		t.giveUp(l.of, m, expired)
	}
	h.floor = max(h.floor, m.ID+1)
	h.dropOldest()
	h.until.Pop()
	h.until.Shrink()
	t.addDepth(l.of, -1)
}
