package simulation

import (
	"bytes"
	"time"

	"xtomp/loop/internal/dispatch"
	"xtomp/loop/internal/statefile"
)

// stop takes the broker through its shutdown, in the thick of the storm's work.
func (w *world) stop() {
	w.tell("stopping")
	w.stopping = true
	w.repeatUntil((*dispatch.Dispatcher).StopReading)
	w.listen()
	w.repeatUntil((*dispatch.Dispatcher).Dismiss)
	for _, s := range w.subs {
		// Nobody can tell a subscriber who is closing already that it is also slow.
		if c := s.c; c.refusal == "shutdown" && s.asked > w.started && !s.leaving && !c.socket.wasFull && !w.plan.tight && !w.plan.passwords {
			s.checkCaughtUp()
		}
	}
}

func (w *world) repeatUntil(step func(*dispatch.Dispatcher) bool) {
	for range 1000 {
		answers, complete := 0, true
		for _, h := range w.hosts {
			h.d.Post(func(d *dispatch.Dispatcher) { answers, complete = answers+1, step(d) && complete })
		}
		for more := true; more && answers < len(w.hosts); {
			more = w.step()
		}
		if complete || w.fault != "" {
			return
		}
		w.rest(10 * time.Millisecond)
	}
	w.failf("the broker does not stop")
}

// restart stops the broker, with or without waiting for its clients, and starts
// one with another number of loops from its state file. The model carries on as
// if all clients had only been disconnected.
func (w *world) restart() {
	if w.oneIn(3) {
		w.abandon()
	} else {
		w.stop()
	}
	local := w.hosts[:w.plan.loops]
	for _, h := range local {
		h.stopped = true
	}
	w.group.Settle()
	w.rest(0) // the cluster's loop is the last to stop
	for _, h := range w.hosts {
		h.stopped = true
		w.discarded += h.d.Counts().Discarded
	}
	w.link.close()
	if err := w.carryState(); err != nil {
		w.failf("the state was not carried over: %v", err)
	}
	w.stopping = false
}

// abandon is a stop whose drain_timeout runs out.
func (w *world) abandon() {
	w.tell("stopping in haste")
	w.stopping = true
	w.repeatUntil((*dispatch.Dispatcher).StopReading)
	for _, c := range w.clients {
		c.abandoned = c.abandoned || !c.socket.closed
	}
	w.repeatUntil(func(d *dispatch.Dispatcher) bool {
		d.Abandon()
		return true
	})
}

func (w *world) carryState() error {
	var file bytes.Buffer
	header, records := w.group.Save()
	if err := statefile.Encode(&file, header, records); err != nil {
		return err
	}
	w.now += pick(w, time.Millisecond, time.Second)
	w.plan.loops, w.logins = pick(w, 1, 2, 3, 5), nil
	w.tell("starting again with %d loops", w.plan.loops)
	w.start(w.plan.config(w.plan.maxPending, false))
	saved, err := statefile.NewReader(&file, int64(file.Len()))
	if err == nil {
		err = w.group.Restore(saved)
	}
	for _, h := range w.hosts {
		h.Wake()
	}
	return err
}
