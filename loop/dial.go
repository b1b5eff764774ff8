package loop

import (
	"net"
	"os"
	"syscall"
)

// Dial connects to the broker from within its process, through no listener.
// The connection is a client like any other: it starts with CONNECT, and
// credentials, rules and limits apply.
func (b *Broker) Dial() (net.Conn, error) {
	if err := b.hold(); err != nil {
		return nil, err
	}
	defer b.running.RUnlock()
	if why := b.takeSeat(); why != nil {
		b.journal.refused(nil, why)
		return nil, why
	}
	near, far, err := socketPair()
	if err != nil {
		b.leaveSeat()
		return nil, err
	}
	b.admit(new(listener), far)
	return near, nil
}

func socketPair() (near, far net.Conn, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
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
