package link

import (
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// readSize is large enough to make the system call cheap, and small enough
	// that the bytes are still in the cache when they are checked.
	readSize = 256 << 10
	// streamReadSize is the largest TLS record.
	streamReadSize = 16 << 10
	// maxUnsent bounds the replies kept for a broker that has stopped reading.
	maxUnsent = 256 << 20
)

// A Loop reads connections and calls their handlers.
type Loop struct {
	epoll, wake int
	running     sync.WaitGroup

	mu      sync.Mutex // held while handlers run
	conns   []*Conn    // by descriptor
	streams []*Conn
	closed  bool
}

// NewLoop starts a loop.
func NewLoop() (*Loop, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create: %w", err)
	}
	l := &Loop{epoll: epoll}
	if l.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err == nil {
		err = l.control(unix.EPOLL_CTL_ADD, l.wake, unix.EPOLLIN)
	}
	if err != nil {
		unix.Close(epoll)
		return nil, fmt.Errorf("eventfd: %w", err)
	}
	l.running.Go(l.run)
	return l, nil
}

// Add gives c to the loop, to be read on its thread if the transport allows.
func (l *Loop) Add(c *Conn) error {
	var raw syscall.Conn
	switch s := c.stream.(type) {
	case *net.TCPConn:
		raw = s
	case *net.UnixConn:
		raw = s
	default:
		l.Watch(c)
		return nil
	}
	// The descriptor must leave the runtime's poller, or each arrival would wake that too.
	fd, err := duplicate(raw)
	c.stream.Close()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.conns) <= fd {
		l.conns = append(l.conns, nil)
	}
	c.stream, c.loop, c.fd, l.conns[fd] = nil, l, fd, c
	return l.control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN)
}

func duplicate(c syscall.Conn) (fd int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return -1, err
	}
	failure := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(failure, err)
}

// Watch gives c to the loop, to be read by a goroutine of its own.
func (l *Loop) Watch(c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams = append(l.streams, c)
	l.running.Go(func() {
		err := l.follow(c)
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.closed {
			c.handler.Ended(plain(err))
		}
	})
}

func (l *Loop) follow(c *Conn) error {
	buf := make([]byte, streamReadSize)
	for {
		n, err := c.stream.Read(buf)
		if n > 0 {
			l.mu.Lock()
			err = c.feed(buf[:n])
			l.mu.Unlock()
		}
		if err == nil && len(c.unsent) > 0 {
			_, err = c.stream.Write(c.unsent)
			c.unsent = c.unsent[:0]
		}
		if err != nil {
			return err
		}
	}
}

// Close ends the loop and its connections. No handler runs after it returns.
func (l *Loop) Close() {
	l.mu.Lock()
	again := l.closed
	l.closed = true
	l.mu.Unlock()
	if again {
		return
	}
	_, _ = unix.Write(l.wake, []byte{1, 7: 0})
	for _, c := range l.streams {
		socket(c.stream).Close()
	}
	l.running.Wait()
	for _, c := range l.conns {
		if c != nil {
			l.drop(c)
		}
	}
	unix.Close(l.wake)
	unix.Close(l.epoll)
}

// run gives each ready connection one read per turn, so none is starved.
func (l *Loop) run() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	buf := make([]byte, readSize)
	events := make([]unix.EpollEvent, 128)
	for {
		n, _ := unix.EpollWait(l.epoll, events, -1) // only a signal can make it fail
		l.mu.Lock()
		if l.closed {
			l.mu.Unlock()
			return
		}
		for _, e := range events[:max(n, 0)] {
			if c := l.conns[e.Fd]; c != nil {
				l.serve(c, buf)
			}
		}
		l.mu.Unlock()
	}
}

func (l *Loop) serve(c *Conn, buf []byte) {
	// The socket never blocks, so the scheduler need not hear of the call.
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(c.fd), uintptr(unsafe.Pointer(&buf[0])), uintptr(len(buf)), 0, 0, 0)
	var err error
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0:
		err = errno
	case n == 0:
		err = io.EOF
	default:
		err = c.feed(buf[:n])
	}
	if err != nil {
		l.drop(c)
		c.handler.Ended(plain(err))
	} else if len(c.unsent) > 0 {
		l.flush(c)
	}
}

func (c *Conn) feed(in []byte) error {
	c.handler.Reading()
	err := c.Session.Feed(in)
	c.handler.Read()
	if c.unsent = c.Session.TakeReplies(c.unsent); len(c.unsent) > maxUnsent {
		return errors.New("the broker has stopped reading replies")
	}
	return err
}

// flush writes what the socket will take. A failure is left for the next read
// to find, since the broker's last words may still be waiting there.
func (l *Loop) flush(c *Conn) {
	n, err := unix.Write(c.fd, c.unsent)
	if err != nil && err != unix.EAGAIN && err != unix.EINTR {
		n = len(c.unsent)
	}
	if n > 0 {
		c.unsent = c.unsent[:copy(c.unsent, c.unsent[n:])]
	}
	if c.hangingUp && len(c.unsent) == 0 {
		_ = unix.Shutdown(c.fd, unix.SHUT_WR) // fails only if it has ended already
	}
	if blocked := len(c.unsent) > 0; blocked != c.blocked {
		events := uint32(unix.EPOLLIN)
		if c.blocked = blocked; blocked {
			events |= unix.EPOLLOUT
		}
		_ = l.control(unix.EPOLL_CTL_MOD, c.fd, events) // the descriptor is open and registered
	}
}

func (l *Loop) drop(c *Conn) {
	// A child process between fork and exec would keep a closed descriptor in the set.
	_ = l.control(unix.EPOLL_CTL_DEL, c.fd, 0)
	unix.Close(c.fd)
	l.conns[c.fd], c.fd = nil, -1
}

func (l *Loop) control(op, fd int, events uint32) error {
	return unix.EpollCtl(l.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}
