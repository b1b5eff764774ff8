package reactor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// A bell brings wake-ups, alarms and writable sockets into gnet's loop with no
// goroutine in between.
//
// They are events on a poller of our own, which is nested in gnet's under the
// number of a stand-in connection. When it is ready, gnet reads the stand-in
// and calls OnTraffic. That read must always succeed, so the stand-in's
// descriptor is replaced by a semaphore too large to run out.
type bell struct {
	poller, wake, alarm, semaphore int

	gnetPoller int
	err        error // from install, which runs on the loop
	stopping   atomic.Bool
	events     [256]unix.EpollEvent
}

func (b *bell) open() error {
	var errs [7]error
	b.poller, errs[0] = unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	b.wake, errs[1] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	b.alarm, errs[2] = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	b.semaphore, errs[3] = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK|unix.EFD_SEMAPHORE)
	_, errs[4] = unix.Write(b.semaphore, binary.NativeEndian.AppendUint64(nil, 1<<63))
	// Being edge-triggered, these two never have to be read.
	errs[5] = control(b.poller, unix.EPOLL_CTL_ADD, b.wake, unix.EPOLLIN|unix.EPOLLET, -1)
	errs[6] = control(b.poller, unix.EPOLL_CTL_ADD, b.alarm, unix.EPOLLIN|unix.EPOLLET, -1)
	for _, err := range errs {
		if err != nil {
			b.close()
			return fmt.Errorf("opening an event loop's descriptors: %w", err)
		}
	}
	return nil
}

func (b *bell) close() {
	for _, fd := range []int{b.poller, b.wake, b.alarm, b.semaphore} {
		_ = unix.Close(fd)
	}
}

// hang enrolls the stand-in, since gnet takes nothing but sockets.
func (b *bell) hang(client *gnet.Client) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(pair[1])
	file := os.NewFile(uintptr(pair[0]), "bell")
	standIn, err := net.FileConn(file)
	_ = file.Close()
	if err != nil {
		return err
	}
	b.err = errors.New("epoll refused the loop's own socket")
	if _, err := client.EnrollContext(standIn, b); err != nil {
		return err
	}
	return b.err
}

func (b *bell) install(standIn gnet.Conn) (err error) {
	if b.gnetPoller, err = pollerOf(standIn.EventLoop()); err != nil {
		return err
	}
	fd := standIn.Fd()
	return errors.Join(
		control(b.gnetPoller, unix.EPOLL_CTL_DEL, fd, 0, 0),
		os.NewSyscallError("dup3", unix.Dup3(b.semaphore, fd, unix.O_CLOEXEC)),
		control(b.gnetPoller, unix.EPOLL_CTL_ADD, b.poller, unix.EPOLLIN, fd),
	)
}

// pollerOf finds the epoll descriptor that gnet does not export.
func pollerOf(loop gnet.EventLoop) (fd int, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("this build of gnet has no poller.fd: xtomp needs v2.9.7 without build tags")
		}
	}()
	return int(reflect.ValueOf(loop).Elem().FieldByName("poller").Elem().FieldByName("fd").Int()), nil
}

var one = binary.NativeEndian.AppendUint64(nil, 1)

func (b *bell) ring() { _, _ = unix.Write(b.wake, one) } // only 2⁶⁴ rings could fail

func (b *bell) setAlarm(after time.Duration) {
	// A time of zero would disarm the timer.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(1, int64(after)))}
	_ = unix.TimerfdSettime(b.alarm, 0, &spec, nil) // it fails only on a bad argument
}

// poll returns the events that are ready. Any left over ring the bell again.
func (b *bell) poll() []unix.EpollEvent {
	n, _ := unix.EpollWait(b.poller, b.events[:], 0)
	return b.events[:max(n, 0)]
}

// control changes what a poller watches. Events for fd are reported under tag.
func control(poller, op, fd int, events uint32, tag int) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(poller, op, fd, &unix.EpollEvent{Events: events, Fd: int32(tag)}))
}
