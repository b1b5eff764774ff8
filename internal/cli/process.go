package cli

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// setDescriptorLimit sets the soft limit to want, or for 0 to the hard limit.
// Where want is out of reach it settles for the hard limit, and says so.
func setDescriptorLimit(want int) error {
	var have syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &have); err != nil {
		return fmt.Errorf("worker_rlimit_nofile: %w", err)
	}
	soft := cmp.Or(uint64(want), have.Max)
	err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: soft, Max: max(soft, have.Max)})
	if err == nil {
		return nil
	}
	if syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: have.Max, Max: have.Max}) == nil {
		have.Cur = have.Max
	}
	return fmt.Errorf("worker_rlimit_nofile: cannot have %d descriptors (%w), so the limit is %d", soft, err, have.Cur)
}

// setMemoryLimit makes the collector work harder rather than let the heap
// grow to twice max_memory. The margin is for garbage, and for the runtime itself.
func setMemoryLimit(maxMemory int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	limit := maxMemory + maxMemory/2 + 64<<20
	if cgroup, err := memlimit.FromCgroup(); err == nil {
		limit = int64(min(uint64(limit), cgroup/10*9))
	}
	debug.SetMemoryLimit(limit)
}

func pidText() string { return strconv.Itoa(os.Getpid()) + "\n" }

// writePID writes the process id to file, if one is named.
func writePID(file string) error {
	if file == "" {
		return nil
	}
	if err := os.WriteFile(file, []byte(pidText()), 0o644); err != nil {
		return fmt.Errorf("pid: %w", err)
	}
	return nil
}

// removePID removes file, unless a successor has taken it over during the drain.
func removePID(file string) {
	if text, err := os.ReadFile(file); err == nil && string(text) == pidText() {
		os.Remove(file)
	}
}
