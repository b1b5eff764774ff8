package dest

import (
	"strings"

	"xtomp/dest/internal/clues"
	"xtomp/dest/internal/list"
	"xtomp/internal/shrink"
)

// A pattern is a wildcard over topics, and those who subscribe to it.
type pattern struct {
	text    string
	viewers map[any]*viewer
	peak    shrink.Peak
	order   list.Roster[*viewer] // the same, oldest first

	// The viewers before unindexed are in index, as of so many Table.config.
	index     *clues.Index[*viewer]
	unindexed *list.Walk[*viewer]
	config    uint64
}

// A viewer is the subscribers of a pattern who may read the same topics.
type viewer struct {
	bindings
	who     any
	pattern *pattern
	node    list.Node[*viewer]    // in its pattern's order
	sibling list.Node[*viewer]    // in Table.viewers
	index   *clues.Index[*viewer] // the one that entry is in, which may be out of use
	entry   *clues.Entry[*viewer]
}

// patternCost is a pattern's memory if it shares no node of the tree with another.
func patternCost(text string) int { return len(text) + 320*(strings.Count(text, ".")+2) }

func (v *viewer) cost() int {
	const listed = 128 // in Table.viewers
	if v.entry == nil {
		return audienceCost + listed
	}
	return audienceCost + listed + v.entry.Size()
}

// openViewer returns a pattern as someone sees it. The caller must bind something to it.
func (t *Table) openViewer(text string, who any) *viewer {
	t.start()
	p := t.patterns.Get(text)
	if p == nil {
		p = &pattern{text: text, viewers: map[any]*viewer{}}
		t.patterns.Set(text, p)
		t.working.Add(patternCost(text))
	}
	v := p.viewers[who]
	if v == nil {
		v = &viewer{who: who, pattern: p}
		v.node.Value, p.viewers[who] = v, v
		p.order.PushBack(&v.node)
		t.listViewer(v)
		t.working.Add(v.cost())
		t.forgetMatches()
	}
	return v
}

// tidyViewer forgets a viewer that has no bindings left.
func (t *Table) tidyViewer(v *viewer) {
	if !v.empty() {
		return
	}
	p := v.pattern
	if v.entry != nil {
		v.index.Remove(v.entry)
	}
	p.order.Remove(&v.node)
	t.unlistViewer(v)
	p.viewers = shrink.Delete(p.viewers, v.who, &p.peak)
	t.working.Add(-v.cost())
	if len(p.viewers) == 0 {
		t.working.Add(-patternCost(p.text))
		t.patterns.Set(p.text, nil)
	}
	t.forgetMatches()
}

func (t *Table) listViewer(v *viewer) {
	if t.viewers == nil {
		t.viewers = map[any]*list.List[*viewer]{}
	}
	if t.viewers[v.who] == nil {
		t.viewers[v.who] = new(list.List[*viewer])
	}
	v.sibling.Value = v
	t.viewers[v.who].PushBack(&v.sibling)
}

func (t *Table) unlistViewer(v *viewer) {
	v.sibling.Unlink()
	if t.viewers[v.who].Empty() {
		t.viewers = shrink.Delete(t.viewers, v.who, &t.viewerPeak)
	}
}

// Review has [Table.MayRead] asked again before the next message, since one viewer's
// rights have changed. Set consumes if it may be consuming queues by a pattern.
func (t *Table) Review(who any, consumes bool) {
	if all := t.viewers[who]; all != nil {
		for v := range all.All {
			t.Work.Spend(10)
			t.unindex(v)
		}
		t.forgetMatches()
	}
	if consumes {
		t.reseatAll()
	}
}

// unindex forgets a viewer's clues. At the back of the order, it is indexed again in its turn.
func (t *Table) unindex(v *viewer) {
	if v.entry == nil {
		return
	}
	was := v.cost()
	v.index.Remove(v.entry)
	v.index, v.entry = nil, nil
	t.working.Add(v.cost() - was)
	v.pattern.order.Remove(&v.node)
	v.pattern.order.PushBack(&v.node)
}

// A matchCache has the bindings that patterns give to names. They are worked
// out on a topic's first message after a change, so a new pattern need not visit
// every topic, nor a message any pattern.
type matchCache struct {
	byName map[string]*matched
	last   *matched
	cost   int
}

type matched struct {
	name     string
	bindings []*bindings
}

func (t *Table) forgetMatches() {
	t.working.Add(-t.matches.cost)
	t.matches = matchCache{}
}

func (t *Table) matchesOf(d *destination) []*bindings {
	if t.patterns.Empty() || d.rule.FilterHeader != "" {
		return nil
	}
	return t.match(d.name)
}

func (t *Table) match(name string) []*bindings {
	c := &t.matches
	if c.last == nil || c.last.name != name {
		c.last = c.byName[name]
	}
	if c.last != nil {
		return c.last.bindings
	}
	if t.patterns.Empty() {
		return nil
	}
	if int64(c.cost) > t.Memory.Limit()/256 {
		t.forgetMatches()
	}
	if c.byName == nil {
		c.byName = map[string]*matched{}
	}
	m := &matched{name: strings.Clone(name)} // so that a caller's name need not be on the heap
	t.patterns.Match(m.name, func(p *pattern) { t.search(p, m) })
	cost := 96 + len(name) + 8*cap(m.bindings)
	c.byName[m.name], c.last, c.cost = m, m, c.cost+cost
	t.working.Add(cost)
	t.Work.Spend(30 + len(name))
	return m.bindings
}

// search adds the viewers of a pattern who may read a name that it matches.
func (t *Table) search(p *pattern, m *matched) {
	try := func(v *viewer) {
		if t.mayRead(v.who, m.name) {
			m.bindings = append(m.bindings, &v.bindings)
		}
	}
	const fewEnoughToAsk = 8
	rest := p.order.Front()
	if t.Clues != nil && len(p.viewers) > fewEnoughToAsk {
		t.indexSome(p)
		t.Work.Spend(2 * p.index.Find(m.name, try))
		rest = p.unindexed.Ahead()
	}
	for ; rest != nil; rest = rest.Next() {
		try(rest.Value)
	}
}

// indexSome files more of a pattern's viewers by their clues. After a reload it
// starts again, since the clues come from the access rules.
func (t *Table) indexSome(p *pattern) {
	if p.index == nil || p.config != t.config {
		if p.index != nil {
			p.unindexed.Close()
		}
		p.index, p.unindexed, p.config = new(clues.Index[*viewer]), p.order.Walk(), t.config
	}
	for range 1024 {
		v, ok := p.unindexed.Next()
		if !ok {
			return
		}
		was := v.cost()
		v.index, v.entry = p.index, p.index.Add(v, t.Clues(v.who))
		t.working.Add(v.cost() - was)
		t.Work.Spend(60)
	}
}

func (t *Table) mayRead(viewer any, name string) bool {
	t.Work.Spend(15)
	return t.MayRead == nil || t.MayRead(viewer, name)
}
