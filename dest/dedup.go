package dest

import (
	"time"

	"xtomp/internal/fifo"
	"xtomp/internal/shrink"
	"xtomp/internal/timers"
)

// dedup is the ids that a destination accepted within its window.
type dedup struct {
	until map[string]time.Duration
	peak  shrink.Peak
	order fifo.Queue[remembered]
	sweep timers.Timer[func()]
}

type remembered struct {
	id    string
	until time.Duration
}

// dedupCost is the memory of one id, with its places in the map and the queue.
func dedupCost(length int) int { return length + 128 }

func (s *dedup) has(id []byte, now time.Duration) bool {
	return s != nil && s.until[string(id)] > now
}

// remember notes an id that has been paid for.
func (t *Table) remember(d *destination, id string, until time.Duration) {
	if d.dedup == nil {
		d.dedup = &dedup{until: map[string]time.Duration{}}
		d.dedup.sweep.Value = func() { t.sweep(d) }
		t.timers.Set(&d.dedup.sweep, until)
	}
	d.dedup.until[id] = until
	d.dedup.order.Push(remembered{id, until})
}

// sweep frees the ids whose window has passed. Since has compares times, it
// can run late, and so wake the loop seldom.
func (t *Table) sweep(d *destination) {
	const pause = 100 * time.Millisecond
	s := d.dedup
	for s.order.Len() > 0 {
		if until := s.order.At(0).until; until > t.now {
			s.order.Shrink()
			t.timers.Set(&s.sweep, max(until, t.now+pause))
			return
		}
		if t.tired() {
			t.timers.Set(&s.sweep, t.soon())
			return
		}
		t.allowance--
		t.Work.Spend(10)
		old := s.order.Pop()
		if s.until[old.id] == old.until {
			s.until = shrink.Delete(s.until, old.id, &s.peak)
		}
		d.account.Add(-dedupCost(len(old.id)))
	}
	d.dedup = nil
	t.forgetIfUnused(d)
}
