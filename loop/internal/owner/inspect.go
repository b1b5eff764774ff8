package owner

import (
	"iter"

	"xtomp/dest"
	"xtomp/internal/work"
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

// Purge deletes what waits at a destination, but no more messages than it has
// now, so that publishers cannot keep it going.
func (o *Owner) Purge(name string, done func(purged int)) {
	const step = 256
	depth, purged := o.Status(name).Depth, 0
	steps := func(yield func(int) bool) {
		for purged < depth {
			n := o.Table.Purge(name, min(step, depth-purged))
			o.CarryOut()
			if n == 0 || !yield(n) {
				return
			}
		}
	}
	o.jobs.Start(o.Work, work.Each(o.Work, steps, 20*step, func(n int) { purged += n }, func() { done(purged) }))
}
