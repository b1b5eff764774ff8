package loop

import (
	"cmp"
	"math"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// freeDescriptors returns how many more files the process may open.
func freeDescriptors() int {
	limit := syscall.Rlimit{Cur: math.MaxInt32}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // accept copes if this is wrong
	inUse, _ := os.ReadDir("/proc/self/fd")
	return int(min(limit.Cur, math.MaxInt32)) - len(inUse)
}

// limitUnsent keeps a slow reader's backlog out of the kernel, where each socket
// would hold megabytes of its own copy, uncounted. Accepted sockets inherit it.
func limitUnsent(network, _ string, c syscall.RawConn) error {
	if network == "unix" {
		return nil
	}
	return c.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 256<<10) // all still works without it
	})
}

// setBacklog listens again, which changes nothing else. Go has no option for it.
func setBacklog(listener syscall.Conn, backlog int) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.Listen(int(fd), backlog) })
	return cmp.Or(closed, err)
}
