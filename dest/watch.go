package dest

import (
	"cmp"

	"xtomp/dest/internal/list"
	"xtomp/dest/internal/queue"
	"xtomp/dest/internal/viewers"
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

func (t *Table) consumePattern(pattern string, c *Consumer) *limits.Error {
	if c.Browse || c.Declaration != nil {
		return limits.Syntax.Errorf("%q is a wildcard, which can be neither browsed nor declared", pattern)
	}
	t.start()
	all := t.watchers.byPattern.Get(pattern)
	if all == nil {
		all = new(list.List[*Consumer])
		t.watchers.byPattern.Set(pattern, all)
		t.working.Add(viewers.PatternCost(pattern))
	}
	c.watch = &watch{pattern: pattern}
	c.watch.node.Value = c
	all.PushBack(&c.watch.node)
	t.queues.Enlist(&c.state)
	t.reseatAll()
	return nil
}

func (t *Table) unwatch(c *Consumer) {
	all := c.watch.node.In()
	if c.watch.node.Unlink(); all.Empty() {
		t.watchers.byPattern.Set(c.watch.pattern, nil)
		t.working.Add(-viewers.PatternCost(c.watch.pattern))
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
	if t.watchers.byPattern.Empty() && !p.queue.IsWatched() ||
		!d.rule.Queue || d.rule.FilterHeader != "" || d.rule.Borrowed || d.Gone {
		return
	}
	var allowed []*queue.Consumer
	effort := t.watchers.byPattern.Match(d.Name, func(all *list.List[*Consumer]) {
		for c := range all.All {
			if t.mayWatch(d, c) {
				allowed = append(allowed, &c.state)
			}
		}
		// A queue that is forgotten after each message would always serve the same one.
		first := all.Front()
		first.Unlink()
		all.PushBack(first)
	})
	t.depot.Spend(effort)
	d.Pins++ // the caller is still using it
	attended := d.isAttended()
	if !p.openQueue().Reseat(allowed) {
		d.watched = 0 // the others are tried again at its next use
	}
	if d.isAttended() != attended {
		t.restartIdle(d)
	}
	t.tidyPartition(p)
	d.Pins--
}

// mayWatch leaves out the subscription queues that no consumer could name as a queue.
func (t *Table) mayWatch(d *destination, c *Consumer) bool {
	nameless := d.declared != nil && d.declared.Like != "" && !cmp.Or(t.Rule([]byte(d.Name)), &Rule{}).Queue
	return !nameless && t.mayRead(c.Viewer, d.Name) && t.mayConsume(d, c) == nil
}
