//go:build linux && !xtomp_plain && !poll_opt

package reactor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"
	"unsafe"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// A waker brings wake-ups, alarms and writable sockets into gnet's loop with no
// goroutine in between.
//
// They are events on a poller of our own, which is nested in gnet's under the
// number of a stand-in connection. When it is ready, gnet reads the stand-in
// and calls OnTraffic. That read must always succeed, so the stand-in's
// descriptor is replaced by a semaphore too large to run out.
type waker struct {
	poller, wake, alarm, semaphore int

	gnetPoller int
	err        error // from install, which runs on the loop
	events     [256]unix.EpollEvent
}

func (w *waker) open() error {
	var errs [7]error
	w.poller, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	w.wake, errs[1] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	w.alarm, errs[2] = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	w.semaphore, errs[3] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK|unix.EFD_SEMAPHORE)
	_, errs[4] = unix.Write(w.semaphore, binary.NativeEndian.AppendUint64(nil, 1<<63))
	// Being edge-triggered, these two never have to be read.
	errs[5] = control(w.poller, unix.EPOLL_CTL_ADD, w.wake, unix.EPOLLIN|unix.EPOLLET, -1)
	errs[6] = control(w.poller, unix.EPOLL_CTL_ADD, w.alarm, unix.EPOLLIN|unix.EPOLLET, -1)
	for _, err := range errs {
		if err != nil {
			w.close()
			return fmt.Errorf("opening an event loop's descriptors: %w", err)
		}
	}
	return nil
}

func (w *waker) close() {
	for _, fd := range []int{w.poller, w.wake, w.alarm, w.semaphore} {
		_ = unix.Close(fd)
	}
}

// register gives gnet the stand-in, since gnet takes nothing but sockets.
func (w *waker) register(client *gnet.Client) error {
	standIn, other, err := Pipe()
	if err != nil {
		return err
	}
	defer other.Close()
	w.err = errors.New("epoll refused the loop's own socket")
	if _, err := client.EnrollContext(standIn, w); err != nil {
		return err
	}
	return w.err
}

func (w *waker) install(standIn gnet.Conn) (err error) {
	if w.gnetPoller, err = pollerOf(standIn.EventLoop()); err != nil {
		return err
	}
	fd := standIn.Fd()
	return errors.Join(
		control(w.gnetPoller, unix.EPOLL_CTL_DEL, fd, 0, 0),
		os.NewSyscallError("dup3", unix.Dup3(w.semaphore, fd, unix.O_CLOEXEC)),
		control(w.gnetPoller, unix.EPOLL_CTL_ADD, w.poller, unix.EPOLLIN, fd),
	)
}

// pollerOf finds the epoll descriptor that gnet does not export.
func pollerOf(loop gnet.EventLoop) (fd int, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("this build of gnet has no poller.fd: xtomp needs v2.9.7")
		}
	}()
	return int(reflect.ValueOf(loop).Elem().FieldByName("poller").Elem().FieldByName("fd").Int()), nil
}

var one = binary.NativeEndian.AppendUint64(nil, 1)

func (w *waker) signal() { _, _ = unix.Write(w.wake, one) } // only 2⁶⁴ signals could fail

func (w *waker) setAlarm(after time.Duration) {
	// A time of zero would disarm the timer.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(1, int64(after)))}
	_ = unix.TimerfdSettime(w.alarm, 0, &spec, nil) // it fails only on a bad argument
}

// poll returns the events that are ready. Any left over wake the loop again.
func (w *waker) poll() []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(w.poller), uintptr(unsafe.Pointer(&w.events)), uintptr(len(w.events)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return w.events[:n]
}

// socketsReady reports whether gnet has events to handle, and leaves them there.
func (w *waker) socketsReady() bool {
	var now unix.Timespec
	poller := unix.PollFd{Fd: int32(w.gnetPoller), Events: unix.POLLIN}
	n, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poller)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return n != 0
}

// control changes what a poller watches. Events for fd are reported under tag.
func control(poller, op, fd int, events uint32, tag int) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(poller, op, fd, &unix.EpollEvent{Events: events, Fd: int32(tag)}))
}
