package owner

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"xtomp/dest"
	"xtomp/internal/work"
	"xtomp/loop/internal/route"
)

// What is here serves operators. Work that grows with the broker is a job, so
// clients are served in between, and it calls done at its end.

func walk[T any](o *Owner, all iter.Seq[T], visit func(T), done func()) {
	const effort = 100
	o.jobs.Start(o.Work, work.Each(o.Work, all, effort, visit, done))
}

// Walk visits the owner's destinations.
func (o *Owner) Walk(visit func(dest.Status), done func()) { walk(o, o.all, visit, done) }

// Status describes a destination, even if a template has yet to make it.
func (o *Owner) Status(name string) dest.Status {
	status, ok := o.Table.Status(name)
	if !ok {
		status = dest.Status{Name: name, Rule: o.Settings.Rule([]byte(name))}
	}
	return o.withRemote(status)
}

// Charged returns the memory on the owner's accounts. It visits every destination.
func (o *Owner) Charged() int {
	bytes := o.Table.Charged()
	for _, r := range o.rooms.byName {
		bytes += r.account.Held()
	}
	return bytes
}

// Details are the figures of a destination that cost too much for a walk, or
// that another owner may have: a topic's members are with its presence name.
type Details struct {
	// Oldest is the age of the oldest stored message.
	Oldest  time.Duration
	Members int
}

// Details returns what this owner knows of each destination, in their order.
func (o *Owner) Details(of []dest.Status, done func([]Details)) {
	all := make([]Details, len(of))
	steps := func(step func(struct{}) bool) {
		for i, s := range of {
			if r := o.rooms.byName[route.PresencePrefix+s.Name]; r != nil {
				all[i].Members = len(r.members)
			}
			for age := range o.ages(s.Name) {
				if all[i].Oldest = max(all[i].Oldest, age); !step(struct{}{}) {
					return
				}
			}
		}
	}
	o.jobs.Start(o.Work, work.Each(o.Work, steps, 10, func(struct{}) {}, func() { done(all) }))
}

// Purge deletes what waits at a destination, but no more messages than it has
// now, so that publishers cannot keep it going.
func (o *Owner) Purge(name string, done func(purged int)) {
	const step = 256
	status := o.Status(name)
	most, purged := status.Waiting+status.Scheduled+status.Values, 0
	steps := func(yield func(int) bool) {
		for purged < most {
			n := o.Table.Purge(name, min(step, most-purged))
			o.CarryOut()
			if n == 0 || !yield(n) {
				return
			}
		}
	}
	o.jobs.Start(o.Work, work.Each(o.Work, steps, 20*step, func(n int) { purged += n }, func() { done(purged) }))
}

// DeleteQueue deletes a durable queue that nobody is using, whoever it belongs to.
func (o *Owner) DeleteQueue(name string) error {
	status, _ := o.Table.Status(name)
	switch {
	case !status.Durable:
		return fmt.Errorf("%q is not a durable queue that a client declared: %w", name, errors.ErrUnsupported)
	case status.Subscribers > 0:
		return fmt.Errorf("%q has subscribers, so close them first: %w", name, errors.ErrUnsupported)
	}
	defer o.CarryOut()
	if err := o.Table.DeleteQueue(name, status.User); err != nil {
		return err
	}
	return nil
}
