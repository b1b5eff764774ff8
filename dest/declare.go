package dest

import (
	"cmp"
	"slices"
	"time"

	"xtomp/dest/internal/list"
	"xtomp/dest/internal/stock"
	"xtomp/internal/names"
	"xtomp/limits"
)

// A Declaration is a client's description of a queue. A declared queue exists
// even while it is empty and unused, until it is deleted or its IdleExpiry passes.
type Declaration struct {
	// Name names the queue.
	Name string
	// Like, if set, makes it a subscription queue: it takes its limits from the
	// rule for this topic or pattern. If Name has a rule too, the stricter limits hold.
	Like string
	// Arguments are fixed by the queue's first declaration. Later ones must agree,
	// unless they add no feed and their connection has lately made one that did.
	Arguments Arguments
	// Feed, if set, is added to what feeds the queue.
	Feed *Feed

	// Connection and User say who declares it.
	Connection uint64
	User       string
	// Exclusive keeps it for Connection, and ends it at [Table.Disconnect].
	Exclusive bool
	// Private lets only User consume from it, give it a feed or delete it.
	Private bool
	// AutoDelete ends it with its last consumer.
	AutoDelete bool
	// Sole allows it one consumer and one feed. Another feed starts it afresh,
	// as another selector for the same topic does with any queue.
	Sole bool
	// OnlyAgrees is for a client who may not read the queue, and so must not decide
	// what becomes of its messages. Its declaration cannot be the first.
	OnlyAgrees bool
}

// Arguments are a queue's own settings. Zero leaves each to the queue's rule,
// whose limits they can tighten and never loosen.
type Arguments struct {
	// MaxPriority delivers by the priority header, from this down to 0, which is the usual one.
	MaxPriority int
	// Expiry, which may be [Fleeting], and IdleExpiry are those of a [Rule].
	Expiry, IdleExpiry time.Duration
	// MaxLength bounds the waiting messages by giving up on the oldest. If it is
	// negative, none may wait.
	MaxLength int
	// DeadLetter replaces that of the rule.
	DeadLetter string
	// Other means nothing to the table, which only compares it.
	Other string
}

// declared is what a queue has because it was declared.
type declared struct {
	Declaration                         // the first, less its Feed
	node        list.Node[*destination] // in Table.exclusive
	doomed      bool                    // it was deleted while it had consumers, and goes with the last

	agreed [8]uint64 // the latest connections whose arguments agreed, newest first

	feeds   []*feed
	lastFed uint64 // the id, plus one, of the last message that it was fed
}

func (d *Declaration) cost() int {
	return 512 + len(d.Like) + len(d.User) + len(d.Arguments.DeadLetter) + len(d.Arguments.Other)
}

// DeclareQueue creates a queue, or checks that one is as described. The error's
// word is [limits.Locked] if the queue is another connection's, and
// [limits.Mismatch] if it has other arguments.
func (t *Table) DeclareQueue(want *Declaration) *limits.Error {
	_, err := t.declare(want)
	return err
}

func (t *Table) declare(want *Declaration) (d *destination, err *limits.Error) {
	if d = t.find([]byte(want.Name)); d != nil && d.declared != nil {
		if err := t.checkDeclaration(d, want); err != nil {
			return nil, err
		}
		if want.Feed != nil && d.declared.isReplacedBy(want.Feed) {
			if d.subscribers > 0 {
				return nil, limits.Blocked.Errorf("%q has subscribers with another selector", d.Name)
			}
			if err := t.checkFeeds(d, want.Feed.Viewer, false); err != nil && !d.declared.Private {
				return nil, err
			}
			t.deleteQueue(d)
			d = t.byName[want.Name]
		}
	}
	isNew := d == nil
	if isNew || d.declared == nil {
		if d, err = t.adopt(d, want); err != nil {
			return nil, err
		}
	}
	if want.Feed != nil {
		err = t.addFeed(d, want)
	}
	if err != nil && isNew {
		t.deleteQueue(d)
	}
	t.refresh(d)
	t.tidy(d)
	return d, err
}

func (t *Table) checkDeclaration(d *destination, want *Declaration) *limits.Error {
	have := d.declared
	if err := d.checkLock(want.Connection); err != nil {
		return err
	}
	if err := d.checkUser(want.User); err != nil && want.Feed != nil {
		return err
	}
	switch {
	case have.Sole && d.subscribers > 0:
		return limits.Blocked.Errorf("%q already has its subscriber", d.Name)
	case want.Feed == nil && want.Connection != 0 && slices.Contains(have.agreed[:], want.Connection):
	case want.Exclusive && !have.Exclusive:
		return limits.Locked.Errorf("%q exists, and is not exclusive", d.Name)
	case want.Arguments != have.Arguments:
		return limits.Mismatch.Errorf("%q exists with other arguments, which its first use fixed", d.Name)
	default:
		copy(have.agreed[1:], have.agreed[:])
		have.agreed[0] = want.Connection
	}
	return nil
}

func (d *destination) checkLock(connection uint64) *limits.Error {
	if have := d.declared; have.Exclusive && have.Connection != connection {
		return limits.Locked.Errorf("%q is exclusive to another connection", d.Name)
	}
	return nil
}

func (d *destination) checkUser(user string) *limits.Error {
	if have := d.declared; have.Private && have.User != user {
		return limits.Blocked.Errorf("%q belongs to another user", d.Name)
	}
	return nil
}

// adopt makes a first declaration, of a destination that exists or else of a new one.
func (t *Table) adopt(d *destination, want *Declaration) (_ *destination, err *limits.Error) {
	have := &declared{Declaration: *want}
	have.Feed, have.agreed[0] = nil, want.Connection
	own := t.Rule([]byte(want.Name))
	if d != nil {
		own, have.Like = d.rule, ""
	}
	rule := t.ruleFor(want.Name, have)
	switch {
	case want.OnlyAgrees:
		return nil, limits.Blocked.Errorf("declaring %q with these arguments needs the right to read it", want.Name)
	case rule == nil:
		return nil, unknown(cmp.Or(want.Like, want.Name))
	case !rule.Queue || own != nil && own.Borrowed:
		return nil, limits.Syntax.Errorf("%q is a topic or is shared, so it cannot be a queue with arguments or a feed", want.Name)
	case d != nil && want.Exclusive && d.subscribers+d.Depth > 0:
		return nil, limits.Locked.Errorf("%q exists, and is not exclusive", d.Name)
	case d != nil && d.Depth > 0 && want.Arguments != (Arguments{Other: want.Arguments.Other}):
		return nil, limits.Mismatch.Errorf("%q has messages already, and no arguments", d.Name)
	case d != nil && d.subscribers+d.Depth > 0: // what others have there is not the newcomer's to keep or delete
		have.Private, have.AutoDelete = false, false
	}
	if d == nil {
		if d, err = t.admit(want.Name, rule); err != nil {
			return nil, err
		}
	}
	if !d.Account.StoreFor(d.Account.Held(), have.cost()) {
		d.ForgetIfUnused()
		return nil, t.depot.NoMemory()
	}
	d.declared, d.watched = have, 0
	d.setRule(rule)
	if have.Exclusive {
		if t.exclusive[have.Connection] == nil {
			t.exclusive[have.Connection] = new(list.List[*destination])
		}
		have.node.Value = d
		t.exclusive[have.Connection].PushBack(&have.node)
	}
	return d, nil
}

// patternRule gives the limits of a subscription queue whose pattern no template covers.
var patternRule = Rule{MaxMessages: 100_000}

// ruleFor returns the rule of a destination, which may have been declared, or nil if it has none.
func (t *Table) ruleFor(name string, have *declared) *Rule {
	own := t.Rule([]byte(name))
	if have == nil || own == nil && have.Like == "" {
		return own
	}
	r, args := Rule{Queue: true, Template: true}, &have.Arguments
	if own != nil && (own.Queue || have.Like == "") {
		r = *own
	}
	if !r.Template {
		r.IdleExpiry = 0 // it is only for templates
	}
	if have.Like != "" {
		like := t.Rule([]byte(have.Like))
		if like == nil && names.Wildcard([]byte(have.Like)) < 0 {
			return nil
		}
		like = cmp.Or(like, &patternRule)
		r.tighten(like)
		r.DeadLetter = cmp.Or(like.DeadLetter, r.DeadLetter)
	}
	expiry := args.Expiry
	if expiry < 0 {
		expiry = stock.FleetingLife
	}
	r.tighten(&Rule{Expiry: expiry, IdleExpiry: args.IdleExpiry})
	r.DeadLetter = cmp.Or(args.DeadLetter, r.DeadLetter)
	return &r
}

// DeleteQueue deletes a declared queue with its messages, on behalf of a user.
// One that has consumers goes with the last of them, unless it is [Declaration.Sole].
func (t *Table) DeleteQueue(name, user string) *limits.Error {
	d := t.byName[name]
	if d == nil || d.declared == nil {
		return limits.DestinationUnknown.Errorf("there is no subscription or declared queue %q", name)
	}
	if err := d.checkUser(user); err != nil {
		return err
	}
	if d.declared.Sole && d.subscribers > 0 {
		return limits.Blocked.Errorf("%q cannot be removed while it has its subscriber", name)
	}
	t.doom(d)
	return nil
}

// Disconnect deletes the queues that are exclusive to a connection which has ended.
func (t *Table) Disconnect(connection uint64) {
	all := t.exclusive[connection]
	if all == nil {
		return
	}
	delete(t.exclusive, connection)
	t.depot.Start(func() bool {
		if n := all.Front(); n != nil {
			n.Unlink()
			t.doom(n.Value)
		}
		return !all.Empty()
	})
}

func (t *Table) doom(d *destination) {
	if d.declared.doomed = true; d.subscribers == 0 {
		t.deleteQueue(d)
	}
}

// deleteQueue frees a declared queue's name at once, and empties it as a job.
func (t *Table) deleteQueue(d *destination) {
	if d.Gone {
		return
	}
	t.depot.Spend(50)
	have := d.declared
	if all := have.node.In(); all != nil {
		if have.node.Unlink(); all.Empty() {
			delete(t.exclusive, have.Connection)
		}
	}
	t.unlist(d)
	for _, f := range have.feeds {
		t.depot.Spend(30)
		t.Leave(f.audience)
		t.working.Add(f.bindingCost())
	}
	have.feeds = nil
	if own := t.Rule([]byte(d.Name)); own != nil && !own.Template {
		t.Declare(d.Name) // a configured queue starts again
	}
	t.depot.Start(func() bool {
		more := t.discardSome(d) > 0
		d.ForgetIfUnused()
		return more
	})
}
