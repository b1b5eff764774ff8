package dispatch

import (
	"cmp"
	"iter"
	"slices"
)

// A roster is a loop's connections, in the order of their ids. Unlike a map, it
// has the same order every time, and a walk can leave it and come back later.
type roster struct {
	seats []seat
	empty int // seats whose connections have gone
}

type seat struct {
	id   uint64
	conn *Conn
}

func (r *roster) len() int { return len(r.seats) - r.empty }

// add takes a connection whose id is higher than any before.
func (r *roster) add(c *Conn) { r.seats = append(r.seats, seat{c.id, c}) }

func (r *roster) find(id uint64) (i int, found bool) {
	return slices.BinarySearchFunc(r.seats, id, func(s seat, id uint64) int { return cmp.Compare(s.id, id) })
}

// get returns the connection with an id, or nil.
func (r *roster) get(id uint64) *Conn {
	if i, found := r.find(id); found {
		return r.seats[i].conn
	}
	return nil
}

func (r *roster) remove(c *Conn) {
	i, _ := r.find(c.id)
	r.seats[i].conn = nil
	r.empty++
	if r.empty > len(r.seats)/2 {
		r.seats, r.empty = slices.Clone(slices.DeleteFunc(r.seats, func(s seat) bool { return s.conn == nil })), 0
	}
}

// from returns the first connection whose id is at least this one, or nil.
func (r *roster) from(id uint64) *Conn {
	for i, _ := r.find(id); i < len(r.seats); i++ {
		if c := r.seats[i].conn; c != nil {
			return c
		}
	}
	return nil
}

// all allows connections to come and go meanwhile.
func (r *roster) all() iter.Seq[*Conn] {
	return func(yield func(*Conn) bool) {
		for c := r.from(0); c != nil && yield(c); {
			c = r.from(c.id + 1)
		}
	}
}

// eachConn starts the job of visiting the loop's connections, oldest first. It
// calls done at its end, even if a visit has panicked.
func (d *Dispatcher) eachConn(visit func(*Conn), done func()) {
	next, last := uint64(0), d.group.layout.Session(d.group.connectionIDs.Load(), d.index)
	d.jobs.Start(&d.meter, func() (more bool) {
		defer d.contain()
		c := d.conns.from(next)
		if c == nil || c.id > last {
			done()
			return false
		}
		next, more = c.id+1, true
		d.meter.Spend(stepEffort / 5)
		visit(c)
		return true
	})
}
