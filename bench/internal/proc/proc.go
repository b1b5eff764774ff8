// Package proc is what the generator asks of the kernel, chiefly what processes cost.
package proc

import (
	"errors"
	"time"
)

// Usage is what some processes have cost together.
type Usage struct {
	// CPU is the time used so far, in the kernel and out of it.
	CPU time.Duration
	// Resident is the bytes of memory in use now.
	Resident int64
}

// ErrNoProc is what [Read] returns on a system where it cannot work.
var ErrNoProc = errors.New("CPU and memory are not measured, because they are read from Linux's /proc, which this system lacks")
