package load

import (
	"context"
	"testing"
	"time"
)

func TestWindowWaitsForTheSlowestSubscriber(t *testing.T) {
	ended, end := context.WithCancel(t.Context())
	end()
	w := newWindow(&Scenario{Window: 10})
	slow, fast := w.newMark(), w.newMark()
	fast.advance(10)
	slow.advance(4)
	if room := w.wait(ended, 10, nil); room != 0 {
		t.Errorf("6 ahead of a subscriber, there is room for %d", room)
	}
	go slow.advance(1)
	if room := w.wait(t.Context(), 10, nil); room != 5 {
		t.Errorf("5 ahead of a subscriber, there is room for %d", room)
	}
}

func TestWindowFitsTheBroker(t *testing.T) {
	s := &Scenario{Size: 128, Publishers: 1}
	for rate, want := range map[float64]uint64{10: smallestWindow, 1000: 500, 1e6: newWindow(s).most} {
		w := newWindow(s)
		m := w.newMark()
		var sent uint64
		clock := func() time.Duration { return time.Duration(float64(m.passed.Load()) / rate * 1e9) }
		for range 100 {
			m.advance(max(sent, w.size/2) - min(max(sent, w.size/2), w.size/2+m.passed.Load()))
			sent += w.wait(t.Context(), sent, clock)
		}
		if w.size < want*9/10 || w.size > want*11/10 {
			t.Errorf("at %g messages a second the window is %d, want about %d", rate, w.size, want)
		}
	}
}
