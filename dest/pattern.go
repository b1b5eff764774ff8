package dest

import (
	"strings"

	"xtomp/limits"
)

// A pattern is a wildcard and those who subscribe to it.
type pattern struct {
	text      string
	audiences map[seat]*node[*Audience]
	order     list[*Audience] // the same, oldest first
}

// A seat tells a pattern's audiences apart. Subscribers who may read different
// topics cannot share one.
type seat struct {
	place  int
	viewer any
}

// cost is the pattern's memory if it shares no node of the tree with another.
func (p *pattern) cost() int { return len(p.text) + 320*(strings.Count(p.text, ".")+2) }

// seatCost is the memory of a pattern's audience, here and at its place.
const seatCost = 320

// JoinPattern adds a subscriber to every unfiltered topic of this table,
// present or future, that matches a wildcard and that [Table.MayRead] shows to
// the viewer. The viewer must be comparable.
func (t *Table) JoinPattern(text string, place int, viewer any) *Audience {
	p := t.patterns.Get(text)
	if p == nil {
		p = &pattern{text: text, audiences: map[seat]*node[*Audience]{}}
		t.patterns.Set(text, p)
		t.Memory.Add(limits.Working, p.cost())
	}
	n := p.audiences[seat{place, viewer}]
	if n == nil {
		n = &node[*Audience]{value: &Audience{Place: place, pattern: p, viewer: viewer}}
		p.audiences[seat{place, viewer}] = n
		p.order.pushBack(n)
		t.Memory.Add(limits.Working, seatCost)
		t.version++
	}
	n.value.members++
	return n.value
}

func (t *Table) leavePattern(a *Audience) {
	if a.members > 0 {
		return
	}
	t.version++
	a.pattern.audiences[seat{a.Place, a.viewer}].unlink()
	delete(a.pattern.audiences, seat{a.Place, a.viewer})
	t.Memory.Add(limits.Working, -seatCost)
	if len(a.pattern.audiences) == 0 {
		t.Memory.Add(limits.Working, -a.pattern.cost())
		t.patterns.Set(a.pattern.text, nil)
	}
}

// Review has [Table.MayRead] asked again before the next message, since a viewer's rights have changed.
func (t *Table) Review() { t.version++ }

// matches returns the audiences that patterns add to a topic. They are worked
// out on the first message after a change, so a new pattern need not visit
// every topic, nor a message any pattern.
func (t *Table) matches(d *destination) []*Audience {
	if d.version != t.version && d.rule.FilterHeader == "" {
		d.matches, d.version = t.match(d.name), t.version
	}
	return d.matches
}

// A matching is the audiences that patterns gave a name, as of a table's version.
type matching struct {
	name      string
	version   uint64
	audiences []*Audience
}

// match remembers its last answer, since a topic that only patterns listen to
// has no destination to keep it in.
func (t *Table) match(name string) []*Audience {
	if t.lastMatch.version != t.version || t.lastMatch.name != name {
		own := strings.Clone(name) // so that a caller's name need not be on the heap
		t.lastMatch = matching{own, t.version, t.search(own)}
	}
	return t.lastMatch.audiences
}

func (t *Table) search(name string) (found []*Audience) {
	t.patterns.Match(name, func(p *pattern) {
		for n := p.order.front; n != nil; n = n.next {
			if a := n.value; t.MayRead == nil || t.MayRead(a.viewer, name) {
				found = append(found, a)
			}
		}
	})
	return found
}
