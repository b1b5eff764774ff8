package dest

import "iter"

// A Status describes one destination at one moment.
type Status struct {
	Name string
	Rule *Rule
	// Subscribers does not count patterns.
	Subscribers int
	// Depth counts waiting, unacknowledged and held messages.
	Depth int
	// History counts the messages kept for replay.
	History int
	// Accepted counts the messages since the destination was created.
	Accepted uint64
	// Bytes is the memory that is charged to it.
	Bytes int
}

// All yields the status of every destination, in no order. The table may
// change between yields, so that a caller can walk it a little at a time;
// destinations that come or go meanwhile may be left out.
func (t *Table) All() iter.Seq[Status] {
	return func(yield func(Status) bool) {
		for _, d := range t.byName {
			if !yield(d.status()) {
				return
			}
		}
	}
}

// Status describes a destination, if it exists.
func (t *Table) Status(name string) (Status, bool) {
	if d := t.byName[name]; d != nil {
		return d.status(), true
	}
	return Status{}, false
}

func (d *destination) status() Status {
	s := Status{Name: d.name, Rule: d.rule, Subscribers: d.subscribers, Depth: d.depth, Accepted: d.accepted}
	if d.history != nil {
		s.History = d.history.length
	}
	return s
}

// Peek returns up to n of the messages that wait in a queue or a held topic,
// next first, and leaves them there.
func (t *Table) Peek(name string, n int) (msgs []Message) {
	d := t.byName[name]
	if d == nil {
		return nil
	}
	for l := range d.allLanes {
		if q := l.queue; q != nil {
			for _, from := range []*list[entry]{&q.waiting, &q.delayed} {
				for e := from.front; e != nil && len(msgs) < n; e = e.next {
					msgs = append(msgs, e.value.Message)
				}
			}
		}
		for i := 0; l.held != nil && i < l.held.pages.Len() && len(msgs) < n; i++ {
			page := (*l.held.pages.At(i)).msgs
			if i == 0 {
				page = page[l.held.gone:]
			}
			msgs = append(msgs, page[:min(len(page), n-len(msgs))]...)
		}
		if len(msgs) >= n {
			break
		}
	}
	return msgs
}

// Purge deletes up to most of the messages that wait in a queue or a held topic,
// next first, and returns how many it deleted. Consumers keep what they hold.
func (t *Table) Purge(name string, most int) int {
	d := t.byName[name]
	if d == nil {
		return 0
	}
	defer t.tidy(d)
	return t.purge(d, most)
}

func (t *Table) purge(d *destination, most int) int {
	before := d.depth
	more := func() bool { return before-d.depth < most }
	for l := range d.allLanes {
		if q := l.queue; q != nil {
			for _, from := range []*list[entry]{&q.waiting, &q.delayed} {
				for from.front != nil && more() {
					t.remove(from.front)
				}
			}
		}
		if h := l.held; h != nil {
			for h.length > 0 && more() {
				t.dropHeld(l)
			}
			t.trimHeld(l)
		}
		if t.tidyLane(l); !more() {
			break
		}
	}
	return before - d.depth
}
