//go:build linux && !xtomp_plain && !poll_opt

package reactor

import (
	"net"
	"net/netip"
	"os"
	"reflect"
	"unsafe"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// A Socket is one connection on a loop. It never buffers: what the kernel does
// not take stays with the caller, who can share it among sockets.
type Socket struct {
	r    *Reactor
	peer Peer
	conn gnet.Conn // nil once gnet has let go
	// fd is -1 once closed. The number may be another client's by then, so
	// nothing may remember it.
	fd     int32
	paused bool
	armed  bool // the peer is waiting for Writable

	port uint16 // of the other end; 0 for a unix socket
	ip   [16]byte
}

func (r *Reactor) newSocket(c gnet.Conn) *Socket {
	s := &Socket{r: r, conn: c, fd: int32(c.Fd())}
	if addr, ok := c.RemoteAddr().(*net.TCPAddr); ok {
		s.ip, s.port = addr.AddrPort().Addr().As16(), uint16(addr.Port)
	}
	// gnet keeps three addresses in five allocations, a quarter of what an idle
	// connection costs. It has no use for them on a stream, and no way to drop them.
	fields := reflect.ValueOf(c).Elem()
	for _, name := range [...]string{"localAddr", "remoteAddr", "remote"} {
		if field := fields.FieldByName(name); field.IsValid() {
			reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem().SetZero()
		}
	}
	return s
}

// Write offers the kernel up to 1,024 pieces, none empty, and returns how many
// bytes it took. If that is not all, [Peer.Writable] will follow.
func (s *Socket) Write(pieces [][]byte) (int, error) { return s.write(pieces, false) }

// write is [Socket.Write]. With more, another follows at once, so the kernel
// keeps the end of this one to fill a packet with.
func (s *Socket) write(pieces [][]byte, more bool) (int, error) {
	flags := uintptr(unix.MSG_NOSIGNAL)
	if more {
		flags |= unix.MSG_MORE
	}
	iovecs, size := s.r.iovecs[:0], 0
	for _, p := range pieces {
		iovecs = append(iovecs, unix.Iovec{Base: &p[0]})
		iovecs[len(iovecs)-1].SetLen(len(p))
		size += len(p)
	}
	s.r.iovecs = iovecs

	// These calls cannot block, so the scheduler need not hear of them. Unlike
	// write, they skip the file layer and can decline SIGPIPE.
	var n uintptr
	var errno unix.Errno
	if len(pieces) == 1 {
		n, _, errno = unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd),
			uintptr(unsafe.Pointer(&pieces[0][0])), uintptr(size), flags, 0, 0)
	} else {
		header := unix.Msghdr{Iov: &iovecs[0]}
		header.SetIovlen(len(iovecs))
		n, _, errno = unix.RawSyscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&header)), flags)
	}
	clear(iovecs)

	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, s.watch()
	case errno != 0:
		return 0, errno
	case int(n) < size:
		return int(n), s.watch()
	}
	return size, nil
}

// Pause stops input, or starts it again. One read may still arrive after a pause.
//
// The socket leaves gnet's poller altogether. Were it left there with no
// events, a reset would still make gnet close it with its input unread.
func (s *Socket) Pause(paused bool) error {
	if s.conn == nil || s.paused == paused {
		return nil
	}
	s.paused = paused
	op := unix.EPOLL_CTL_ADD
	if paused {
		op = unix.EPOLL_CTL_DEL
	}
	return control(s.r.waker.gnetPoller, op, int(s.fd), unix.EPOLLIN, int(s.fd))
}

// CloseWrite ends the output, and reports that it has.
func (s *Socket) CloseWrite() bool {
	_ = unix.Shutdown(int(s.fd), unix.SHUT_WR) // it fails only if the peer has gone
	return true
}

// Unsent returns the bytes that the kernel has taken and the other end has not.
// A unix socket has none: its output goes straight to the reader's queue.
func (s *Socket) Unsent() int {
	if s.port == 0 {
		return 0
	}
	n, _ := unix.IoctlGetInt(int(s.fd), unix.SIOCOUTQ)
	return n
}

// Unread returns the bytes of input that have arrived and that the peer has not been handed.
func (s *Socket) Unread() int {
	n, _ := unix.IoctlGetInt(int(s.fd), unix.SIOCINQ)
	return n
}

// LimitUnsent keeps the kernel from taking more output once it has about so many
// bytes that it could not send yet. A unix socket has no such setting.
func (s *Socket) LimitUnsent(bytes int) {
	_ = unix.SetsockoptInt(int(s.fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes)
}

// RemoteAddr returns the other end's address.
func (s *Socket) RemoteAddr() net.Addr {
	if s.port == 0 {
		return &net.UnixAddr{Name: "@", Net: "unix"}
	}
	return net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom16(s.ip).Unmap(), s.port))
}

// Close closes the socket, after which its peer hears nothing.
func (s *Socket) Close() {
	s.unwatch()
	switch r := s.r; {
	case s.conn != nil && r.baton.home:
		closeNow(s.conn)
	case s.conn != nil:
		r.closing = append(r.closing, s.conn)
	case s.fd >= 0:
		_ = unix.Close(int(s.fd))
	}
	delete(s.r.detached, s)
	s.conn, s.fd = nil, -1
}

// closeNow must be called on gnet's thread, and not from the connection's own event.
func closeNow(conn gnet.Conn) {
	conn.SetContext(nil)
	_ = conn.EventLoop().Close(conn) // it complains of a paused socket, and closes it
}

// Reset is [Socket.Close] with a TCP reset, which throws away what is unsent.
func (s *Socket) Reset() {
	_ = unix.SetsockoptLinger(int(s.fd), unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // or it is an ordinary close
	s.Close()
}

// detach keeps the socket open past the end of its input, at which gnet closes
// its own descriptor. Without a spare one, the remaining output is lost.
func (s *Socket) detach() {
	armed := s.armed
	s.unwatch()
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		fd = -1
	}
	s.conn, s.fd, s.r.detached[s] = nil, int32(fd), true
	if armed && s.watch() != nil {
		s.peer.Writable() // its next write will tell it what is wrong
	}
}

func (s *Socket) watch() error {
	if s.armed {
		return nil
	}
	op := unix.EPOLL_CTL_MOD
	if s.r.watched[s.fd] == nil {
		op = unix.EPOLL_CTL_ADD
	}
	err := control(s.r.waker.poller, op, int(s.fd), unix.EPOLLOUT|unix.EPOLLONESHOT, int(s.fd))
	if err == nil {
		s.armed, s.r.watched[s.fd] = true, s
	}
	return err
}

func (s *Socket) unwatch() {
	if s.r.watched[s.fd] == s {
		_ = control(s.r.waker.poller, unix.EPOLL_CTL_DEL, int(s.fd), 0, 0)
		delete(s.r.watched, s.fd)
	}
	s.armed = false
}

// Pipe returns the two ends of a connection within the process. Either can be enrolled.
func Pipe() (near, far net.Conn, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	first, second := os.NewFile(uintptr(fds[0]), ""), os.NewFile(uintptr(fds[1]), "")
	defer first.Close() // FileConn makes copies
	defer second.Close()
	if near, err = net.FileConn(first); err != nil {
		return nil, nil, err
	}
	if far, err = net.FileConn(second); err != nil {
		_ = near.Close()
		return nil, nil, err
	}
	return near, far, nil
}
