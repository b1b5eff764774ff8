package load

import (
	"context"
	"sync/atomic"
	"time"
)

// A mark is how many of a publisher's messages a subscriber is past.
type mark struct {
	passed atomic.Uint64
	wanted atomic.Uint64 // if not 0, the publisher sleeps until passed gets here
	wake   chan<- struct{}
	refill atomic.Pointer[func(n uint64)] // if set, it sends in place of the publisher
}

func (m *mark) advance(n uint64) {
	passed := m.passed.Add(n)
	if refill := m.refill.Load(); refill != nil {
		(*refill)(n)
	} else if wanted := m.wanted.Load(); wanted != 0 && passed >= wanted {
		select {
		case m.wake <- struct{}{}:
		default:
		}
	}
}

// A window keeps a publisher within some messages of its slowest subscriber.
//
// No one size suits every broker. A fast one needs thousands of messages in
// flight to fill its writes, and a slow one would take minutes to deliver
// those. So unless a size is given, the window holds what the broker delivers
// in the time of horizon, and never so much that a broker would take a
// subscriber for a slow consumer.
type window struct {
	size  uint64
	most  uint64 // the largest fitted size, or 0 if the size is fixed
	marks []*mark
	wake  chan struct{}

	since   time.Duration // when the size was last fitted
	reached uint64        // where all subscribers were then
}

const (
	horizon        = 500 * time.Millisecond
	smallestWindow = 16
	// windowBytes bounds a fitted window, for all publishers together.
	windowBytes = 1 << 20
)

func newWindow(s *Scenario) *window {
	w := &window{size: uint64(s.Window), wake: make(chan struct{}, 1)}
	if w.size == 0 {
		const headSize = 100
		w.most = uint64(max(2, windowBytes/(s.Size+headSize)/max(1, s.Publishers/4)))
		w.size = min(smallestWindow, w.most)
	}
	return w
}

func (w *window) newMark() *mark {
	m := &mark{wake: w.wake}
	w.marks = append(w.marks, m)
	return m
}

// wait returns how many messages may follow those sent, as soon as that is
// half the window. It returns 0 if ctx ends first.
func (w *window) wait(ctx context.Context, sent uint64, now func() time.Duration) uint64 {
	room := (w.size + 1) / 2
	if sent+room <= w.size {
		return room
	}
	wanted := sent + room - w.size
	// Brokers tend to serve subscribers in order, so the last is waited for first.
	for i := len(w.marks) - 1; i >= 0; i-- {
		m := w.marks[i]
		if m.passed.Load() >= wanted {
			continue
		}
		m.wanted.Store(wanted)
		for m.passed.Load() < wanted {
			select {
			case <-w.wake:
			case <-ctx.Done():
				return 0
			}
		}
		m.wanted.Store(0)
	}
	if w.most > 0 {
		w.fit(wanted, now())
	}
	return room
}

func (w *window) fit(reached uint64, now time.Duration) {
	if w.reached == 0 {
		w.since, w.reached = now, reached
	}
	elapsed := now - w.since
	if reached <= w.reached || elapsed < horizon/5 && reached-w.reached < 2*w.size {
		return
	}
	ideal := uint64(float64(reached-w.reached) * horizon.Seconds() / max(elapsed, time.Microsecond).Seconds())
	w.size = min(max(ideal, w.size/2, smallestWindow), 4*w.size, w.most)
	w.since, w.reached = now, reached
}
