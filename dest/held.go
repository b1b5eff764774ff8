package dest

import (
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
	floor uint64           // ids below this may have been published and not be held
	joins int              // subscribers who have been handed the log
	stays fifo.Queue[stay] // one for each message
}

type stay struct {
	until   int // the number of joins that ends it
	arrived tick
}

func (t *Table) hold(p *partition, msgs []Message, promised bool) (int, *limits.Error) {
	copies, err := t.keep(p.of, msgs, promised)
	for _, m := range copies {
		t.addHeld(p, m, p.of.rule.Hold-p.subscribers, tickAt(t.now))
	}
	clear(copies)
	return len(copies), err
}

// addHeld holds a message that has been paid for, until so many more subscribers have had it.
func (t *Table) addHeld(p *partition, m Message, owed int, arrived tick) {
	if p.held == nil {
		p.held = &held{floor: p.of.nextID()}
		p.held.expiry.Value = func() { t.trimHeld(p); t.forgetIfUnused(p.of) }
		t.timers.Set(&p.held.expiry, m.Expires)
	}
	p.held.add(m, size{pageMessages, pageBytes})
	p.held.stays.Push(stay{p.held.joins + owed, arrived})
}

// handOver gives a new subscriber everything that is held, less what it says it has had.
func (t *Table) handOver(p *partition, j *Join) (backlog Backlog) {
	d, h := p.of, p.held
	var from uint64
	if j.Resume {
		from = j.From
	}
	needed := h.length // of the newest in history, to have all that is held
	if d.history != nil && h.floor > h.oldest().ID {
		needed = d.history.length // some that were not held lie in between
	}
	if j.Resume && d.history != nil && d.floor <= h.oldest().ID && j.Last >= needed {
		backlog = t.recall(d, j).finish() // history has all that is held, and may have more
	} else {
		backlog = t.replayOf(&h.log, from).finish()
		backlog.Gap = j.Resume && (backlog.Gap || from < h.floor)
	}
	h.joins++
	for i := range h.countBefore(from) {
		h.stays.At(i).until++ // this join is no delivery of theirs
	}
	t.trimHeld(p)
	return backlog
}

// trimHeld drops the messages that are delivered enough or too old. It takes
// several turns if many expire together.
func (t *Table) trimHeld(p *partition) {
	h := p.held
	for steps := 0; h.length > 0; t.dropHeld(p) {
		if h.stays.At(0).until <= h.joins {
			continue
		}
		if m := h.oldest(); !m.expired(t.now) || steps == mostSteps || t.overrun(steps) {
			t.timers.Set(&h.expiry, m.Expires)
			return
		}
		steps++
		t.allowance--
	}
	t.timers.Set(&h.expiry, 0)
	p.held = nil
	t.tidyPartition(p)
}

// dropHeld drops the oldest message. The caller must trimHeld afterwards.
func (t *Table) dropHeld(p *partition) {
	h := p.held
	m := h.oldest()
	if m.expired(t.now) {
		t.giveUp(p.of, m, expired)
	}
	t.Work.Spend(1)
	h.floor = max(h.floor, m.ID+1)
	t.dropOldest(&h.log, &p.of.account)
	h.stays.Pop()
	h.stays.Shrink()
	t.addDepth(p.of, -1)
}
