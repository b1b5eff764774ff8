package cli

import (
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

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
