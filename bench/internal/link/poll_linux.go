package link

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readSize is large enough to make the system call cheap, and small enough
// that the bytes are still in the cache when they are checked.
const readSize = 256 << 10

// A poller is a loop's thread and its epoll set. The loop's lock guards it.
type poller struct {
	loop        *Loop
	epoll, wake int
	conns       []*polled // by descriptor
	raw, plain  [readSize]byte
}

// A polled connection has given its descriptor to a poller.
type polled struct {
	*Conn
	fd      int  // -1 once closed
	blocked bool // waiting for room to write
}

// Add gives c to the loop, to be read on its thread.
func (l *Loop) Add(c *Conn) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	// The descriptor must leave the runtime's poller, or each arrival would wake that too.
	defer c.socket.Close()
	if err := l.startPoller(); err != nil {
		return err
	}
	fd, err := duplicate(c.socket.Conn.(syscall.Conn))
	if err != nil {
		return err
	}
	p, taken := l.poller, &polled{Conn: c, fd: fd}
	for len(p.conns) <= fd {
		p.conns = append(p.conns, nil)
	}
	p.conns[fd], c.loop, c.socket.flush = taken, l, func() { p.flush(taken) }
	if err := p.control(unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN); err != nil {
		return err
	}
	return p.receive(taken, nil) // TLS may have read ahead
}

func duplicate(c syscall.Conn) (fd int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return -1, err
	}
	failure := raw.Control(func(original uintptr) { fd, err = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0) })
	return fd, errors.Join(failure, err)
}

func (l *Loop) startPoller() error {
	if l.poller != nil {
		return nil
	}
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return fmt.Errorf("epoll_create: %w", err)
	}
	p := &poller{loop: l, epoll: epoll}
	if p.wake, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err == nil {
		err = p.control(unix.EPOLL_CTL_ADD, p.wake, unix.EPOLLIN)
	}
	if err != nil {
		unix.Close(epoll)
		return fmt.Errorf("eventfd: %w", err)
	}
	l.poller = p
	l.running.Go(p.run)
	return nil
}

// stop waits for the thread of a closed loop to end, and closes the descriptors.
func (p *poller) stop() {
	_, _ = unix.Write(p.wake, []byte{1, 7: 0})
	p.loop.running.Wait()
	p.loop.mu.Lock()
	defer p.loop.mu.Unlock()
	for _, c := range p.conns {
		if c != nil {
			p.drop(c)
		}
	}
	unix.Close(p.wake)
	unix.Close(p.epoll)
}

// run gives each ready connection one read per turn, so none is starved.
func (p *poller) run() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	events := make([]unix.EpollEvent, 128)
	for {
		n, _ := unix.EpollWait(p.epoll, events, -1) // only a signal can make it fail
		p.loop.mu.Lock()
		if p.loop.closed {
			p.loop.mu.Unlock()
			return
		}
		for _, e := range events[:max(n, 0)] {
			if c := p.conns[e.Fd]; c != nil {
				p.serve(c)
			}
		}
		p.loop.mu.Unlock()
	}
}

func (p *poller) serve(c *polled) {
	// The socket never blocks, so the scheduler need not hear of the call.
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(c.fd), uintptr(unsafe.Pointer(&p.raw)), readSize, 0, 0, 0)
	var err error
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
	case errno != 0:
		err = errno
	case n == 0:
		err = io.EOF
	default:
		p.loop.Received.Add(uint64(n))
		err = p.receive(c, p.raw[:n])
	}
	if err != nil {
		p.drop(c)
		c.handler.Ended(plain(err))
	} else if len(c.socket.unsent) > 0 {
		p.flush(c)
	}
}

// receive takes bytes from the socket through any TLS to the handler.
func (p *poller) receive(c *polled, in []byte) error {
	if _, bare := c.stream.(*socket); bare {
		if err := c.feed(in); err != nil {
			return err
		}
		return c.reply()
	}
	c.socket.in = in
	var err error
	for err == nil {
		filled := 0
		for n := 0; err == nil && filled < readSize; filled += n {
			n, err = c.stream.Read(p.plain[filled:])
		}
		if fault := c.feed(p.plain[:filled]); fault != nil {
			return fault
		}
	}
	if !errors.Is(err, errDrained) {
		return err
	}
	return c.reply()
}

// flush writes what the socket will take. A failure is left for the next read
// to find, since the broker's last words may still be waiting there.
func (p *poller) flush(c *polled) {
	s := &c.socket
	if c.fd < 0 {
		s.unsent = nil
		return
	}
	n, err := unix.Write(c.fd, s.unsent)
	if err != nil && err != unix.EAGAIN && err != unix.EINTR {
		n = len(s.unsent)
	}
	if n > 0 {
		s.unsent = s.unsent[:copy(s.unsent, s.unsent[n:])]
	}
	if s.hangingUp && len(s.unsent) == 0 {
		_ = unix.Shutdown(c.fd, unix.SHUT_WR) // fails only if it has ended already
	}
	if blocked := len(s.unsent) > 0; blocked != c.blocked {
		events := uint32(unix.EPOLLIN)
		if c.blocked = blocked; blocked {
			events |= unix.EPOLLOUT
		}
		_ = p.control(unix.EPOLL_CTL_MOD, c.fd, events) // the descriptor is open and registered
	}
}

func (p *poller) drop(c *polled) {
	// A child process between fork and exec would keep a closed descriptor in the set.
	_ = p.control(unix.EPOLL_CTL_DEL, c.fd, 0)
	unix.Close(c.fd)
	p.conns[c.fd], c.fd = nil, -1
}

func (p *poller) control(op, fd int, events uint32) error {
	return unix.EpollCtl(p.epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}
