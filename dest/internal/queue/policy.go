package queue

import (
	"slices"
	"strconv"
	"time"

	"xtomp/dest/internal/cursor"
	"xtomp/dest/internal/list"
	"xtomp/dest/internal/message"
	"xtomp/dest/internal/selection"
	"xtomp/internal/selector"
	"xtomp/internal/shrink"
	"xtomp/internal/timers"
)

// A policy decides which message goes to which consumer, in a queue where that
// is not simply the oldest to the next in turn. A queue gets one when it first
// meets a selector, priority, group, exclusive consumer or browser.
//
// The messages stay in one list for each priority. Consumers who want the same
// messages share a view, which remembers how far it has searched each list.
type policy struct {
	engine *Engine
	of     *Queue
	cost   int      // what it has charged to the stock
	levels []*level // the highest first
	// returning has messages that belong before all those of their levels. Offering one
	// to every view can take long, so that is left to the metered steps of serveOne.
	returning list.List[entry]

	marks   cursor.Marks[entry]
	views   list.List[*view]
	index   selection.Index[*view]
	shared  map[string]*view // by selector
	peak    shrink.Peak
	groups  groups
	claims  list.List[*seat]   // of exclusive consumers, oldest first
	turns   time.Duration      // counts the times that a seat became ready
	pending timers.Heap[*view] // those with a ready seat and maybe a message, by that seat's turn
}

// A level is the waiting messages of one priority.
type level struct {
	rank    int16
	number  int // in the order that levels were made
	waiting *list.List[entry]
}

// A view is the messages that some seats want.
type view struct {
	selector *selector.Selector
	sole     *seat // the only seat, if what it wants depends on who it is
	seats    int
	ready    list.List[*seat]       // those that have room, in turn
	cursors  []cursor.Cursor[entry] // by the number of the level
	cost     int
	browse   *browse

	node, indexed list.Node[*view]
	pending       timers.Timer[*view]
}

// special is a seat's part in a policy.
type special struct {
	view   *view
	turn   time.Duration // when it last became ready, as policy.turns counts
	claim  list.Node[*seat]
	groups list.List[*group] // those that it owns
}

// What the parts of a policy cost, with their map entries.
const (
	policyCost  = 512
	levelCost   = 64
	viewCost    = 640 // without its selector, which the consumer's connection pays for
	specialCost = 96
)

func (q *Queue) openPolicy() *policy {
	if q.policy != nil {
		return q.policy
	}
	policy := &policy{engine: q.engine, of: q, levels: []*level{{waiting: &q.waiting}}, shared: map[string]*view{}}
	q.policy = policy
	policy.charge(policyCost)
	for s := range q.seats.All {
		policy.seat(s)
	}
	for s := range q.ready.All {
		s.turn.Unlink()
		policy.ready(s)
	}
	return policy
}

func (p *policy) charge(bytes int) {
	p.cost += bytes
	if !p.of.closed {
		p.of.stock.Account.Add(bytes)
	}
}

// rankOf returns a message's priority less the usual one, which it has if it names none.
func (s *Settings) rankOf(m *message.Message) int16 {
	text, ok := m.Header("priority")
	if !ok {
		return 0
	}
	priority, err := strconv.Atoi(string(text))
	if err != nil {
		return 0
	}
	return int16(min(max(priority, 0), s.MaxPriority) - s.UsualPriority)
}

func (p *policy) openLevel(rank int16) *level {
	i, found := slices.BinarySearchFunc(p.levels, rank, func(l *level, rank int16) int { return int(rank - l.rank) })
	if !found {
		p.levels = slices.Insert(p.levels, i, &level{rank: rank, number: len(p.levels), waiting: new(list.List[entry])})
		p.charge(levelCost)
	}
	return p.levels[i]
}

// add puts a message at the back of its level, or first, and tells the views that want it.
func (p *policy) add(n *queued, first bool) {
	en, l := p.engine, p.openLevel(n.Value.rank)
	if first {
		l.waiting.PushFront(n)
	} else {
		l.waiting.PushBack(n)
	}
	tell := func(v *view) {
		en.Spend(8)
		c := p.cursor(v, l)
		was := c.Size()
		if first {
			c.PushedFront(&p.marks, n)
		} else {
			c.PushedBack(&p.marks, n)
		}
		p.chargeView(v, c.Size()-was)
		p.wake(v)
	}
	if n.Value.Grouped {
		p.groups.arrived(n.Value.ID, first)
	}
	if g := p.groupOf(&n.Value); g != nil {
		g.passOver(&n.Value)
		tell(g.owner.special.view)
	} else {
		p.index.Match(en.Headers(&n.Value.Message), en.Meter, tell)
	}
}

func (p *policy) cursor(v *view, l *level) *cursor.Cursor[entry] {
	for len(v.cursors) <= l.number {
		v.cursors = append(v.cursors, cursor.Cursor[entry]{})
		p.chargeView(v, v.cursors[len(v.cursors)-1].Size())
	}
	return &v.cursors[l.number]
}

func (p *policy) chargeView(v *view, bytes int) {
	v.cost += bytes
	p.charge(bytes)
}

// rewind makes a view look at every waiting message again.
func (p *policy) rewind(v *view) {
	for _, l := range p.levels {
		p.engine.Spend(8)
		c := p.cursor(v, l)
		was := c.Size()
		c.Rewind(&p.marks, l.waiting.Front())
		p.chargeView(v, c.Size()-was)
	}
	p.wake(v)
}

// rewindAll is for when messages that views have passed over may now be theirs.
func (p *policy) rewindAll() {
	for v := range p.views.All {
		if v.browse == nil {
			p.rewind(v)
		}
	}
}

// seat gives a new seat its view.
func (p *policy) seat(s *seat) {
	c := s.consumer
	s.special = new(special)
	p.charge(specialCost)
	p.engine.Spend(20)
	if c.needsOwnView() {
		p.enter(s, p.newView(c.Selector, s))
	} else {
		key := selection.Key(c.Selector)
		if p.shared[key] == nil {
			p.shared[key] = p.newView(c.Selector, nil)
		}
		p.enter(s, p.shared[key])
	}
	if c.Exclusive && !c.Browse {
		s.special.claim.Value = s
		p.claims.PushBack(&s.special.claim)
	}
}

func (p *policy) newView(s *selector.Selector, sole *seat) *view {
	v := &view{selector: s, sole: sole}
	v.node.Value, v.indexed.Value, v.pending.Value = v, v, v
	p.views.PushBack(&v.node)
	if sole != nil && sole.consumer.Browse {
		v.browse = new(browse)
	} else {
		p.index.Add(s, &v.indexed)
	}
	p.chargeView(v, viewCost)
	p.rewind(v)
	return v
}

func (p *policy) enter(s *seat, v *view) {
	s.special.view = v
	v.seats++
}

// leave takes a seat that is not among the ready out of its view.
func (p *policy) leave(s *seat) {
	v := s.special.view
	if v.seats--; v.seats > 0 {
		p.wake(v)
		return
	}
	p.pending.Set(&v.pending, 0)
	v.node.Unlink()
	if v.browse == nil {
		p.index.Remove(v.selector, &v.indexed)
	}
	if v.sole == nil {
		p.shared = shrink.Delete(p.shared, selection.Key(v.selector), &p.peak)
	}
	p.charge(-v.cost)
}

// unseat undoes seat.
func (p *policy) unseat(s *seat) {
	p.leave(s)
	p.charge(-specialCost)
	hadClaim := p.claims.Front() == &s.special.claim
	s.special.claim.Unlink()
	if hadClaim || !s.special.groups.Empty() {
		p.rewindAll()
		p.freeGroups(s)
	}
}

// ready gives a seat that has room the last turn.
func (p *policy) ready(s *seat) {
	p.turns++
	s.special.turn = p.turns
	s.special.view.ready.PushBack(&s.turn)
	p.wake(s.special.view)
}

// wake makes a view pending, as of the turn of its first ready seat, if it has one.
func (p *policy) wake(v *view) {
	var turn time.Duration
	if first := v.ready.Front(); first != nil && !p.shutsOut(v) {
		turn = first.Value.special.turn
	}
	p.pending.Set(&v.pending, turn)
}

// shutsOut reports whether an exclusive consumer keeps a view from being served.
func (p *policy) shutsOut(v *view) bool {
	return !p.claims.Empty() && p.claims.Front().Value != v.sole && v.browse == nil
}

// serveOne takes one step, and reports whether there was one to take.
func (p *policy) serveOne() bool {
	en := p.engine
	if n := p.returning.Back(); n != nil {
		n.Unlink()
		en.Spend(5)
		p.add(n, true)
		return true
	}
	v, ok := p.pending.Pop(p.turns)
	if !ok {
		return false
	}
	en.Spend(10)
	if v.ready.Empty() || p.shutsOut(v) {
		return true
	}
	s := v.ready.Front().Value
	if !s.consumer.hasRoom() {
		s.rest()
		p.wake(v)
		return true
	}
	if v.browse != nil {
		p.browseSome(v)
		return true
	}
	switch n, wanted := p.search(v); {
	case n == nil:
	case !wanted:
		p.wake(v)
	case message.Expired(&n.Value.Message, en.Now):
		en.abandon(n, message.Outlived)
		p.wake(v)
	default:
		s.turn.Unlink()
		en.give(s.consumer, n)
		p.wake(v)
		if n.Value.Grouped {
			p.assignGroup(&n.Value, s)
		}
		if s.consumer.hasRoom() {
			p.ready(s)
		} else {
			s.rest()
		}
	}
	return true
}

// search returns the first message that a view wants, or nil if there is none.
// If the meter runs out first, it returns the message that it has come to.
func (p *policy) search(v *view) (n *queued, wanted bool) {
	steps := 0
	for _, l := range p.levels {
		n = p.cursor(v, l).Seek(&p.marks, func(n *queued) bool {
			if p.engine.Overrun(steps) {
				return true
			}
			steps++
			wanted = p.wants(v, &n.Value)
			return wanted
		})
		if n != nil {
			break
		}
	}
	return n, wanted
}

func (p *policy) wants(v *view, e *entry) bool {
	p.engine.Spend(3)
	if s := v.sole; s != nil && s.consumer.NoLocal && e.sender == uint32(s.consumer.Connection) {
		return false
	}
	if s := v.sole; s != nil && s.consumer.Screen != nil && !s.consumer.Screen(&e.Message) {
		return false
	}
	if g := p.groupOf(e); g != nil && g.owner != v.sole && v.browse == nil {
		g.passOver(e)
		return false
	}
	return p.engine.Selects(v.selector, &e.Message)
}
