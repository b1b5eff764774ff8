package cli

import (
	"cmp"
	"fmt"
	"syscall"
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
