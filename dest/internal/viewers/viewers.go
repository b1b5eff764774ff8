// Package viewers finds the wildcard subscriptions that a topic reaches. A viewer
// stands for the clients who have the same access rules, and a pattern as one
// viewer sees it is a [View].
//
// A topic's views are worked out on its first message after a change, and cached.
// So a new pattern need not visit every topic, nor a message any pattern.
package viewers

import (
	"strings"

	"xtomp/dest/internal/clues"
	"xtomp/dest/internal/list"
	"xtomp/dest/internal/stock"
	"xtomp/internal/memory"
	"xtomp/internal/names"
	"xtomp/internal/shrink"
)

// Rights say what viewers may read.
type Rights interface {
	MayRead(viewer any, name string) bool
	// Clues returns strings, one of which is in every name that the viewer may read.
	Clues(viewer any) []string
}

// An Index holds a T for each view. Set its exported fields before the first [Index.Open].
type Index[T any] struct {
	Depot   *stock.Depot
	Account *memory.Account // pays for the patterns, the views and the cache
	Rights  Rights

	patterns names.Patterns[*pattern[T]]
	byViewer map[any]*list.List[*View[T]]
	peak     shrink.Peak
	reviews  uint64 // counts the calls of ReviewAll
	cache    cache[T]
}

type pattern[T any] struct {
	text  string
	views map[any]*View[T] // by viewer
	peak  shrink.Peak
	order list.Roster[*View[T]] // the same, oldest first

	// The views before unindexed are in index, as of so many reviews.
	index     *clues.Index[*View[T]]
	unindexed *list.Walk[*View[T]]
	reviews   uint64
}

// A View is a pattern as one viewer sees it.
type View[T any] struct {
	Value T

	viewer  any
	pattern *pattern[T]
	node    list.Node[*View[T]]    // in its pattern's order
	sibling list.Node[*View[T]]    // in Index.byViewer
	index   *clues.Index[*View[T]] // the one that entry is in, which may be out of use
	entry   *clues.Entry[*View[T]]
}

type cache[T any] struct {
	byName map[string]*matched[T]
	last   *matched[T]
	cost   int
}

type matched[T any] struct {
	name   string
	values []*T
}

// PatternCost returns the memory of a pattern with one view, if it shares no node of the tree with another.
func PatternCost(text string) int { return nodesCost(text) + viewCost }

func nodesCost(text string) int { return len(text) + 320*(strings.Count(text, ".")+2) }

const viewCost = 448

func (v *View[T]) cost() int {
	if v.entry == nil {
		return viewCost
	}
	return viewCost + v.entry.Size()
}

// Empty reports whether there are no views.
func (x *Index[T]) Empty() bool { return x.patterns.Empty() }

// Open returns a view, creating it if need be.
func (x *Index[T]) Open(text string, viewer any) *View[T] {
	p := x.patterns.Get(text)
	if p == nil {
		p = &pattern[T]{text: text, views: map[any]*View[T]{}}
		x.patterns.Set(text, p)
		x.Account.Add(nodesCost(text))
	}
	v := p.views[viewer]
	if v == nil {
		v = &View[T]{viewer: viewer, pattern: p}
		v.node.Value, p.views[viewer] = v, v
		p.order.PushBack(&v.node)
		x.file(v)
		x.Account.Add(v.cost())
		x.clearCache()
	}
	return v
}

func (x *Index[T]) file(v *View[T]) {
	if x.byViewer == nil {
		x.byViewer = map[any]*list.List[*View[T]]{}
	}
	if x.byViewer[v.viewer] == nil {
		x.byViewer[v.viewer] = new(list.List[*View[T]])
	}
	v.sibling.Value = v
	x.byViewer[v.viewer].PushBack(&v.sibling)
}

// Close forgets a view.
func (x *Index[T]) Close(v *View[T]) {
	p := v.pattern
	if v.entry != nil {
		v.index.Remove(v.entry)
	}
	p.order.Remove(&v.node)
	if v.sibling.Unlink(); x.byViewer[v.viewer].Empty() {
		x.byViewer = shrink.Delete(x.byViewer, v.viewer, &x.peak)
	}
	p.views = shrink.Delete(p.views, v.viewer, &p.peak)
	x.Account.Add(-v.cost())
	if len(p.views) == 0 {
		x.Account.Add(-nodesCost(p.text))
		x.patterns.Set(p.text, nil)
	}
	x.clearCache()
}

// Review forgets what was learned of one viewer's rights, since they have changed.
func (x *Index[T]) Review(viewer any) {
	if views := x.byViewer[viewer]; views != nil {
		for v := range views.All {
			x.Depot.Spend(10)
			x.unindex(v)
		}
		x.clearCache()
	}
}

// unindex forgets a view's clues. At the back of the order, it is indexed again in its turn.
func (x *Index[T]) unindex(v *View[T]) {
	if v.entry == nil {
		return
	}
	was := v.cost()
	v.index.Remove(v.entry)
	v.index, v.entry = nil, nil
	x.Account.Add(v.cost() - was)
	v.pattern.order.Remove(&v.node)
	v.pattern.order.PushBack(&v.node)
}

// ReviewAll forgets all that was learned from [Rights], since they have changed.
func (x *Index[T]) ReviewAll() {
	x.reviews++
	x.clearCache()
}

func (x *Index[T]) clearCache() {
	if x.cache.cost > 0 {
		x.Account.Add(-x.cache.cost)
		x.cache = cache[T]{}
	}
}

// Match returns the values of the views whose pattern matches a name, and whose viewer may read it.
func (x *Index[T]) Match(name string) []*T {
	c := &x.cache
	if c.last == nil || c.last.name != name {
		c.last = c.byName[name]
	}
	if c.last != nil {
		return c.last.values
	}
	if x.Empty() {
		return nil
	}
	if int64(c.cost) > x.Depot.Budget.Limit()/256 {
		x.clearCache()
	}
	if c.byName == nil {
		c.byName = map[string]*matched[T]{}
	}
	m := &matched[T]{name: strings.Clone(name)} // so that a caller's name need not be on the heap
	effort := x.patterns.Match(m.name, func(p *pattern[T]) { x.search(p, m) })
	cost := 96 + len(name) + 8*cap(m.values)
	c.byName[m.name], c.last, c.cost = m, m, c.cost+cost
	x.Account.Add(cost)
	x.Depot.Spend(30 + len(name) + effort)
	return m.values
}

// search adds the views of a pattern whose viewers may read a name that it matches.
func (x *Index[T]) search(p *pattern[T], m *matched[T]) {
	try := func(v *View[T]) {
		if x.Rights.MayRead(v.viewer, m.name) {
			m.values = append(m.values, &v.Value)
		}
	}
	const fewEnoughToAsk = 8
	rest := p.order.Front()
	if len(p.views) > fewEnoughToAsk {
		x.indexSome(p)
		x.Depot.Spend(2 * p.index.Find(m.name, try))
		rest = p.unindexed.Ahead()
	}
	for ; rest != nil; rest = rest.Next() {
		try(rest.Value)
	}
}

// indexSome files more of a pattern's views by their clues. After ReviewAll it
// starts again, since the clues come from the access rules.
func (x *Index[T]) indexSome(p *pattern[T]) {
	if p.index == nil || p.reviews != x.reviews {
		if p.index != nil {
			p.unindexed.Close()
		}
		p.index, p.unindexed, p.reviews = new(clues.Index[*View[T]]), p.order.Walk(), x.reviews
	}
	for range 1024 {
		v, ok := p.unindexed.Next()
		if !ok {
			return
		}
		was := v.cost()
		v.index, v.entry = p.index, p.index.Add(v, x.Rights.Clues(v.viewer))
		x.Account.Add(v.cost() - was)
		x.Depot.Spend(60)
	}
}
