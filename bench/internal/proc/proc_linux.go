package proc

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Read returns the usage of the processes with these ids.
func Read(pids ...int) (Usage, error) {
	var u Usage
	for _, pid := range pids {
		var size, resident int64
		statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		if err == nil {
			_, err = fmt.Sscan(string(statm), &size, &resident)
		}
		// This is the clock that clock_getcpuclockid(3) names. It counts
		// nanoseconds, where /proc counts hundredths of a second.
		var cpu unix.Timespec
		if err == nil {
			err = unix.ClockGettime(int32(^pid<<3|2), &cpu)
		}
		if err != nil {
			if _, absent := os.Stat("/proc/self"); absent != nil {
				return Usage{}, ErrNoProc
			}
			return Usage{}, fmt.Errorf("cannot measure process %d: %w", pid, err)
		}
		u.CPU += time.Duration(cpu.Nano())
		u.Resident += resident * int64(os.Getpagesize())
	}
	return u, nil
}

// NeedDescriptors makes sure that this process, and those it starts, may open
// so many connections.
func NeedDescriptors(connections int) error {
	const spare = 100
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	if need := uint64(connections + spare); need > limit.Max {
		return fmt.Errorf("%d connections need %d file descriptors, but the limit is %d: raise it with ulimit -n, or use fewer", connections, need, limit.Max)
	}
	limit.Cur = limit.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

// Processor returns the name of the machine's CPU, if the kernel has one.
func Processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// Kernel returns the kernel's name and release.
func Kernel() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // cannot fail with a valid pointer
	return unix.ByteSliceToString(name.Sysname[:]) + " " + unix.ByteSliceToString(name.Release[:])
}

// Sleep sleeps for d, or until a signal comes. The runtime's timers can be a
// millisecond late, which is more than most latencies.
func Sleep(d time.Duration) {
	pause := unix.NsecToTimespec(int64(d))
	_ = unix.Nanosleep(&pause, nil)
}
