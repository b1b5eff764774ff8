package queue

import (
	"xtomp/dest/internal/list"
	"xtomp/internal/shrink"
)

// groups say which consumer gets the messages that have the same JMSXGroupID.
type groups struct {
	byName map[string]*group
	peak   shrink.Peak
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
	// passed and given are the highest ids, plus one, that other views have passed
	// over and that the owner has had.
	passed, given uint64
}

// mostGroups bounds the groups of one consumer. Beyond it the longest unused is
// closed, so that publishers who never close theirs cannot fill the queue.
const mostGroups = 100_000

func (g *group) cost() int { return 128 + len(g.name) }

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
	g.node.Unlink()
	s.special.groups.PushBack(&g.node)
	if sequence, _ := e.Header("JMSXGroupSeq"); string(sequence) == "-1" {
		p.closeGroup(g)
	} else if s.special.owns > mostGroups {
		p.closeGroup(s.special.groups.Front().Value)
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
	g.node.Value, p.groups.byName[name] = g, g
	s.special.owns++
	p.charge(g.cost())
	return g
}

// closeGroup frees a group for any consumer. If some of its messages may still
// wait, the views that passed over them must look again.
func (p *policy) closeGroup(g *group) {
	p.deleteGroup(g)
	c := g.owner.consumer
	inOrder := len(p.levels) == 1 && c.Selector == nil && !c.NoLocal && g.given > p.groups.disorder
	if g.passed > g.given || g.passed > 0 && !inOrder {
		p.rewindAll()
	}
}

func (p *policy) deleteGroup(g *group) {
	g.node.Unlink()
	g.owner.special.owns--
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
