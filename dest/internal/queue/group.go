package queue

import (
	"xtomp/dest/internal/list"
	"xtomp/internal/shrink"
)

// groups say which consumer gets the messages that have the same JMSXGroupID.
type groups struct {
	byName map[string]*group
	peak   shrink.Peak
	byUse  list.List[*group] // the longest unused first
	cost   int
	// Ids mostly rise along a queue. next is above all that it has had, and
	// messages with ids below disorder may stand in any order.
	next, disorder uint64
}

// arrived notes that a message of some group was put first, or else last.
func (gs *groups) arrived(id uint64, first bool) {
	if first {
		gs.disorder = max(gs.disorder, id+1)
	} else if id < gs.next {
		gs.disorder = gs.next
	}
	gs.next = max(gs.next, id+1)
}

type group struct {
	name  string
	owner *seat
	node  list.Node[*group] // in the owner's groups
	use   list.Node[*group] // in byUse
	// passed and given are the highest ids, plus one, that other views have passed
	// over and that the owner has had.
	passed, given uint64
}

func (g *group) cost() int { return 176 + len(g.name) }

func (g *group) passOver(e *entry) { g.passed = max(g.passed, e.ID+1) }

// groupOf returns a message's group, if that has an owner and no exclusive consumer overrules it.
func (p *policy) groupOf(e *entry) *group {
	if !e.Grouped || !p.claims.Empty() {
		return nil
	}
	p.engine.Spend(8)
	name, _ := e.Header("JMSXGroupID")
	if g := p.groups.byName[string(name)]; g != nil && g.owner.node.In() != nil {
		return g
	}
	return nil
}

// assignGroup notes that a seat, which is not among the ready, was given a message of a group.
func (p *policy) assignGroup(e *entry, s *seat) {
	name, _ := e.Header("JMSXGroupID")
	if len(name) == 0 {
		return
	}
	g := p.groups.byName[string(name)]
	if g != nil && g.owner != s {
		p.deleteGroup(g)
		g = nil
	}
	if g == nil {
		g = p.newGroup(string(name), s)
	}
	g.given = max(g.given, e.ID+1)
	g.use.Unlink()
	p.groups.byUse.PushBack(&g.use)
	if sequence, _ := e.Header("JMSXGroupSeq"); string(sequence) == "-1" {
		p.closeGroup(g)
	} else {
		p.makeRoomFor(g)
	}
}

// makeRoomFor closes the groups that have been unused longest, if all together take more
// than a quarter of max_bytes or a sixteenth of max_memory. Otherwise publishers who
// never close theirs would in the end leave an empty queue no room for a message.
func (p *policy) makeRoomFor(g *group) {
	most := p.engine.Budget.Limit() / 16
	if own := p.of.stock.Limits.MaxBytes; own > 0 {
		most = min(most, int64(own/4))
	}
	// After a limit has been lowered, they shrink by a little with each message.
	for freed := 0; int64(p.groups.cost) > most && freed <= g.cost(); {
		stalest := p.groups.byUse.Front().Value
		if stalest == g {
			return
		}
		freed += stalest.cost()
		p.engine.Spend(10)
		p.closeGroup(stalest)
	}
}

func (p *policy) newGroup(name string, s *seat) *group {
	if s.special.view.sole == nil { // from now on it wants messages that others do not
		own := p.newView(s.consumer.Selector, s)
		p.leave(s)
		p.enter(s, own)
	}
	if p.groups.byName == nil {
		p.groups.byName = map[string]*group{}
	}
	g := &group{name: name, owner: s}
	g.node.Value, g.use.Value, p.groups.byName[name] = g, g, g
	s.special.groups.PushBack(&g.node)
	p.groups.cost += g.cost()
	p.charge(g.cost())
	return g
}

// closeGroup frees a group for any consumer. If some of its messages may still
// wait, the views that passed over them must look again.
func (p *policy) closeGroup(g *group) {
	p.deleteGroup(g)
	c := g.owner.consumer
	inOrder := len(p.levels) == 1 && c.Selector == nil && !c.NoLocal && c.Screen == nil && g.given > p.groups.disorder
	if g.passed > g.given || g.passed > 0 && !inOrder {
		p.rewindAll()
	}
}

func (p *policy) deleteGroup(g *group) {
	g.node.Unlink()
	g.use.Unlink()
	p.groups.cost -= g.cost()
	p.groups.byName = shrink.Delete(p.groups.byName, g.name, &p.groups.peak)
	p.charge(-g.cost())
}

// freeGroups deletes, as a job, the groups of a seat that has left. They have no owner meanwhile.
func (p *policy) freeGroups(s *seat) {
	en, owned := p.engine, &s.special.groups
	en.Start(func() bool {
		if s.queue.policy != p || owned.Empty() {
			return false
		}
		en.Spend(10)
		p.deleteGroup(owned.Front().Value)
		return true
	})
}
