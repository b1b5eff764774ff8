//go:build linux && !xtomp_plain && !poll_opt

package reactor

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// When gnet finds no event it yields to Go's scheduler, which wakes a second thread
// only to put it back to sleep. That costs more than a lone message does. So the
// loop waits inside its last event, and returns to gnet once there is another.

// briefWait is about what it costs to put a thread to sleep and wake it again. A loop whose
// last wait was shorter than that expects the same, and polls for so long before it sleeps.
const briefWait = 40 * time.Microsecond

// polling is set while any loop of the process waits without sleeping.
var polling atomic.Bool

// awaitEvent returns when gnet has something to do. The baton must be free.
func (r *Reactor) awaitEvent() {
	if r.tasks.Load() > 0 {
		return
	}
	began := time.Now()
	ready := r.lastWait < briefWait && r.pollBriefly(began)
	if !ready {
		poller := unix.PollFd{Fd: int32(r.waker.gnetPoller), Events: unix.POLLIN}
		_, _, _ = unix.Syscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poller)), 1, 0, 0, 0, 0) // after a signal, gnet waits
	}
	r.lastWait = time.Since(began)
}

// pollBriefly waits without sleeping, and reports whether an event came. It gives
// way to any thread that wants the core, and only one loop at a time does it.
func (r *Reactor) pollBriefly(began time.Time) (ready bool) {
	first := polling.CompareAndSwap(false, true)
	if !first {
		return false
	}
	defer polling.Store(false)
	for !r.waker.socketsReady() {
		if time.Since(began) >= briefWait {
			return false
		}
		_, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
	}
	return true
}

// beginTask must come before any call that gives gnet a task, and the function that
// it returns must follow. The poller cannot show a task once gnet has heard of it.
func (r *Reactor) beginTask() (end func()) {
	r.tasks.Add(1)
	r.signal()
	return func() { r.tasks.Add(-1) }
}
