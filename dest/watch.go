package dest

import (
	"cmp"

	"xtomp/dest/internal/list"
	"xtomp/internal/names"
	"xtomp/limits"
)

// watchers are the consumers that name their queues by a pattern. Each has a
// seat at every such queue, but is no subscriber and does not keep it from being forgotten.
type watchers struct {
	byPattern names.Patterns[*list.List[*Consumer]]
	version   uint64 // changes whenever a queue's seats may have to
}

type watch struct {
	pattern string
	node    list.Node[*Consumer]
}

// seatCost is the memory of a seat that is not part of its consumer.
const seatCost = 128

func (t *Table) consumePattern(pattern string, c *Consumer) *limits.Error {
	if c.Browse || c.Declaration != nil {
		return limits.Syntax.Errorf("%q is a wildcard, which can be neither browsed nor declared", pattern)
	}
	t.start()
	all := t.watchers.byPattern.Get(pattern)
	if all == nil {
		all = new(list.List[*Consumer])
		t.watchers.byPattern.Set(pattern, all)
		t.working.Add(patternCost(pattern))
	}
	c.watch = &watch{pattern: pattern}
	c.watch.node.Value = c
	all.PushBack(&c.watch.node)
	t.enlist(c)
	t.reseatAll()
	return nil
}

func (t *Table) unwatch(c *Consumer) {
	all := c.watch.node.In()
	if c.watch.node.Unlink(); all.Empty() {
		t.watchers.byPattern.Set(c.watch.pattern, nil)
		t.working.Add(-patternCost(c.watch.pattern))
	}
	t.reseatAll()
}

// reseatAll follows a change in which queues the patterns' consumers may have.
func (t *Table) reseatAll() {
	t.watchers.version++
	t.refreshAll()
}

// reseat gives a queue a seat for each pattern's consumer that should have one, and no other.
func (t *Table) reseat(d *destination) {
	d.watched = t.watchers.version
	p := &d.only
	if t.watchers.byPattern.Empty() && !p.queue.isWatched() ||
		!d.rule.Queue || d.rule.FilterHeader != "" || d.rule.Borrowed || d.gone {
		return
	}
	q, seated := p.openQueue(), map[*Consumer]bool{}
	d.pins++ // the caller is still using it
	q.pauses++
	for s := range q.seats.All {
		switch c := s.consumer; {
		case !c.Pattern:
		case t.mayWatch(d, c):
			seated[c] = true
		default:
			s.unseat()
			q.watchers--
			d.account.Add(-seatCost)
		}
	}
	var newcomers []*Consumer
	t.watchers.byPattern.Match(d.name, func(all *list.List[*Consumer]) {
		for c := range all.All {
			if !seated[c] && t.mayWatch(d, c) {
				newcomers = append(newcomers, c)
			}
		}
		// A queue that is forgotten after each message would always serve the same one.
		first := all.Front()
		first.Unlink()
		all.PushBack(first)
	})
	for _, c := range newcomers {
		t.seatWatcher(p, c)
	}
	q.pauses--
	t.serve(p)
	t.tidyPartition(p)
	d.pins--
}

// mayWatch leaves out the subscription queues that no consumer could name as a queue.
func (t *Table) mayWatch(d *destination, c *Consumer) bool {
	nameless := d.declared != nil && d.declared.Like != "" && !cmp.Or(t.Rule([]byte(d.name)), &Rule{}).Queue
	return !c.cancelled && !nameless && t.mayRead(c.Viewer, d.name) && t.mayConsume(d, c) == nil
}

// seatWatcher adds a seat if there is memory for it. A full broker must still be
// drained, so a queue's first is never refused. Others are tried again at its next use.
func (t *Table) seatWatcher(p *partition, c *Consumer) {
	d := p.of
	if p.queue.watchers == 0 {
		d.account.Add(seatCost)
	} else if !d.account.StoreFor(0, seatCost) {
		d.watched = 0
		return
	}
	t.Work.Spend(20)
	p.queue.watchers++
	t.sit(new(seat), c, p)
	t.offer(c)
}
