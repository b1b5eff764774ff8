//go:build !linux

package cli

import "errors"

// setDescriptorLimit leaves the limit as Go's runtime has raised it.
func setDescriptorLimit(want int) error {
	if want != 0 {
		return errors.New("worker_rlimit_nofile works only on Linux, so the limit stays as the system set it")
	}
	return nil
}
