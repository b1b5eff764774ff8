package owner

import (
	"strconv"
	"testing"
	"time"

	"xtomp/dest"
	"xtomp/frame"
	"xtomp/internal/work"
)

func TestAgeOfAQueueWithManyFilterValuesTakesManyTurns(t *testing.T) {
	l := newCountedLoop(t)
	l.Tick(time.Second)
	for i := range 5000 {
		l.Inject("sorted", dest.Encode([]byte("sorted"), new(frame.Frame).Add("kind", strconv.Itoa(i))))
		l.settle()
		l.Tick(time.Minute + time.Second)
	}

	var found []Details
	l.Work = new(work.Meter)
	l.Work.Allow(5000)
	l.Details([]dest.Status{l.Status("sorted")}, func(all []Details) { found = all })
	turns := 1
	for ; found == nil; turns++ {
		l.Work.Allow(5000)
		l.jobs.Resume(l.Work)
	}
	if turns < 5 || found[0].Oldest.Round(time.Second) != time.Minute {
		t.Errorf("%d turns found %+v", turns, found)
	}
}
